/*
 * A queue of segments in linked chunks of the writer's heap, so that writing never waits. It has
 * one writer, and one reader that may be in a neighbouring process.
 */
#pragma once

#include "memory/chunk.h"

/* So that the reader starts while the writer goes on. */
#define LARGEST_SEGMENT (32 * KIB - 2 * CACHE_LINE)
#define RECORD_ALIGNMENT 32
#define SHORT_SEGMENT 256

struct record {
    _Atomic uint64_t header; /* 0 until written; then remaining << 16 | (size + 1) */
    uint64_t label;
};

/* In place of size + 1. */
#define NEXT_CHUNK 0xffff /* remaining is then the chunk's offset */
#define IN_PLACE 0xfffe   /* the size follows, and no data */

/* Longer data starts on a cache line, where it is copied fastest. */
static inline char *data_of(struct record *record, size_t size)
{
    char *after = (char *)(record + 1);

    return size < SHORT_SEGMENT ? after : after + (-(uintptr_t)after & (CACHE_LINE - 1));
}

static inline struct record *record_after(const char *data, size_t size)
{
    return (struct record *)(data + size + (-(uintptr_t)(data + size) & (RECORD_ALIGNMENT - 1)));
}

/* Returns where the first record will be: the head and the tail of an empty queue. */
struct record *queue_start(void);

/* Returns the new tail. */
struct record *queue_append(struct record *tail, const struct segment *segment);

/* Gives the chunk of the record @last back to @writer. */
void queue_end(struct record *last, unsigned writer);

/* The same, and returns the first record of the chunk at offset @next. */
struct record *queue_leave_chunk(unsigned writer, struct record *last, size_t next);

/* Finds the next segment without removing it. Inline, since a waiter spins on it. */
ALWAYS_INLINE bool queue_peek(struct record *_Atomic *head, unsigned writer,
                              struct segment *segment)
{
    struct record *record = load_acquire(head);
    uint64_t header = record ? load_acquire(&record->header) : 0; /* pairs with add_record() */

    if (unlikely((uint16_t)header == NEXT_CHUNK)) {
        store_relaxed(head, record = queue_leave_chunk(writer, record, header >> 16));
        header = load_acquire(&record->header);
    }
    if (!header)
        return false;

    size_t size = (uint16_t)header - 1u;
    *segment = (struct segment){record->label, header >> 16, data_of(record, size), size};
    if (unlikely((uint16_t)header == IN_PLACE))
        *segment =
            (struct segment){segment->label, segment->remaining, NULL, *(size_t *)(record + 1)};
    return true;
}

/* Removes what queue_peek() found. */
ALWAYS_INLINE void queue_pop(struct record *_Atomic *head, const struct segment *segment)
{
    store_relaxed(head, likely(segment->data)
                            ? record_after(segment->data, segment->size)
                            : record_after((char *)(load_relaxed(head) + 1), sizeof(size_t)));
}
