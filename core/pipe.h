/*
 * A pipe carries bytes in order between two PEs, for one purpose that its tag names. Messages,
 * allocation and collectives are built on it, and do not know the route.
 *
 * Each direction is a queue of records in linked chunks, so writing never waits for the reader. On
 * shared memory the sender writes the queue, in its own heap; over the network the receiver's
 * progress does. One thread at a time may send on a pipe, and one may read.
 */
#pragma once

#include "core/chunk.h"
#include "core/table.h"

#define MESSAGE_TAG 0
#define LONGEST_MESSAGE ((UINT64_C(1) << 48) - 1) /* what a record's header can say */
/* Data up to this size arrives in one piece; other pieces end at multiples of LARGEST_ELEMENT. */
#define UNSPLIT_SIZE (4 * KIB)
/* A reader tells the sender of its progress in steps of this size. */
#define CREDIT_STEP (512 * KIB)
/* From this size on, the network may write the rest of a message straight to where it belongs. */
#define OFFER_MINIMUM (128 * KIB)

/* Part of a message. */
struct piece {
    uint64_t label;   /* the sender's; not looked at */
    size_t remaining; /* in the message, counting this piece */
    const char *data; /* null on arrival if it is in place already; see pipe_offer() */
    size_t size;
};

struct record {
    _Atomic uint64_t header; /* 0 until written; then remaining << 16 | (size + 1) */
    uint64_t label;
};

#define SHORT_PIECE 256

/* Longer data starts on a cache line, where it is copied fastest. */
static inline char *data_of(struct record *record, size_t size)
{
    char *after = (char *)(record + 1);

    return size < SHORT_PIECE ? after : after + (-(uintptr_t)after & (CACHE_LINE - 1));
}

/* In place of size + 1. */
#define NEXT_CHUNK 0xffff /* remaining is then the chunk's offset */
#define IN_PLACE 0xfffe   /* the size follows, and no data */

/* Where the rest of a message belongs. It ends with the message. */
struct offer {
    uint64_t message; /* counted from 1 */
    uint64_t size, key;
};

struct pipe {
    struct entry entry;
    unsigned pe;
    uint64_t tag;

    struct record *tail; /* where the next record is written */
    uint64_t sent, messages_sent;
    _Atomic uint64_t *credit;        /* how much of that the peer has read */
    _Atomic uint64_t network_credit; /* where that is kept, until a neighbour has a place for it */
    struct offer offer;              /* the peer's latest; under the network's lock */

    struct record *_Atomic head; /* the next record to read; null until the sender has begun */
    uint64_t read, credited, messages_read;
    struct fid_mr *landing;        /* of this PE's offer */
    _Atomic uint64_t *peer_credit; /* on shared memory */
    struct pipe *next_with_messages;
    bool mid_message; /* a thread is receiving from it outside the inbox's lock */
};

/* The pipes on which messages have arrived, newest first. */
INTERNAL struct pipe *_Atomic pipes_with_messages;

__attribute__((returns_nonnull)) struct pipe *pipe_get(unsigned pe, uint64_t tag);
void pipes_destroy(void);

void pipe_send(struct pipe *pipe, const struct piece *piece);

/* What has been sent and not read, overstated by less than CREDIT_STEP. */
static inline uint64_t pipe_backlog(struct pipe *pipe)
{
    return pipe->sent - load_relaxed(pipe->credit);
}

/* Takes note of the pipes that neighbours have opened to this PE. */
void pipes_accept(void);

/* Gives back the chunk of the record @last, and returns the first record of the @next. */
struct record *pipe_leave_chunk(struct pipe *pipe, struct record *last, size_t next);

/* Finds the next piece without removing it. Inline, since a waiter spins on it. */
ALWAYS_INLINE bool pipe_peek(struct pipe *pipe, struct piece *piece)
{
    if (unlikely(!load_relaxed(&pipe->head)))
        pipes_accept();

    struct record *record = load_acquire(&pipe->head);
    uint64_t header = record ? load_acquire(&record->header) : 0; /* pairs with add_record() */

    if (unlikely((uint16_t)header == NEXT_CHUNK)) {
        record = pipe_leave_chunk(pipe, record, header >> 16);
        header = load_acquire(&record->header);
    }
    if (!header)
        return false;

    size_t size = (uint16_t)header - 1u;
    *piece = (struct piece){record->label, header >> 16, data_of(record, size), size};
    if (unlikely((uint16_t)header == IN_PLACE))
        *piece = (struct piece){piece->label, piece->remaining, NULL, *(size_t *)(record + 1)};
    return true;
}

void pipe_consume(struct pipe *pipe, const struct piece *piece);

/* After a message's first piece: says that its other @size bytes belong at @to. */
void pipe_offer(struct pipe *pipe, char *to, size_t size);

/* What the network's progress calls at the target. */
void pipe_deliver(unsigned from, uint64_t tag, const struct piece *piece);
