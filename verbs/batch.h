/* The format of batches, and filling them. All hosts of a job are little-endian and 64-bit. */
#pragma once

#include "memory/element.h"
#include "verbs/peer.h"

#define STREAM_PAUSE (250 * MICROSECOND) /* longer than the progress thread holds up a caller */

struct batch_header {
    uint64_t secret;
    uint64_t serial;   /* the sender's commands up to this number are here or in earlier batches */
    uint64_t acked;    /* the receiver's up to this number have been applied */
    uint64_t writes;   /* with TARGET_COUNTS, the RDMA writes that went before this batch */
    uint32_t sequence; /* invariant 1 */
    uint16_t from;
    uint16_t wants_ack;
};

enum command_kind {
    COMMAND_PUT,     /* the data follows */
    COMMAND_GET,     /* answered by a reply */
    COMMAND_ATOMIC,  /* the values follow, then the compare operands */
    COMMAND_KEY,     /* answered by a reply with the region's remote_key */
    COMMAND_REPLY,   /* the data for the oldest command that fetches */
    COMMAND_SEGMENT, /* a segment_header follows, then the data unless that is in place */
};

/* What follows it is padded to a multiple of 8 bytes. */
struct command {
    uint8_t kind;
    uint8_t type, op, fetches; /* of an atomic */
    uint32_t size;             /* of the data, or of the range */
    uint64_t where;            /* a heap offset, or a segment's tag */
};

struct segment_header {
    uint64_t label, remaining, size;
};

/* With TARGET_COUNTS, what a write tells its target: whose it is, and how many went before it. */
static inline uint32_t write_label(unsigned from, uint64_t earlier)
{
    return (uint32_t)earlier << 16 | from;
}

static inline struct batch_header *header_of(struct request *batch)
{
    return (struct batch_header *)batch->data;
}

/* The most that can follow one command. */
static inline size_t largest_payload(void)
{
    return pools.large.capacity - sizeof(struct batch_header) - sizeof(struct command);
}

static inline unsigned operand_count(rofi_atomic_op_t op)
{
    return op == ROFI_ATOMIC_OP_READ ? 0 : COMPARE_OPS >> op & 1 ? 2 : 1;
}

/* 0 for null. */
static inline size_t batch_space(const struct request *batch)
{
    return batch ? pools.large.capacity - batch->size : 0;
}

static inline size_t command_size(size_t payload)
{
    return sizeof(struct command) + align_up(payload, 8);
}

/* Returns where the command's @payload bytes go. The batch has the space. */
ALWAYS_INLINE char *batch_append(struct request *batch, struct command command, size_t payload)
{
    char *at = batch->data + batch->size;

    batch->size += command_size(payload);
    memcpy(at, &command, sizeof(command));
    return at + sizeof(command);
}

static inline size_t streamed_lately(int64_t time)
{
    return time - net.streamed_at < STREAM_PAUSE ? net.streamed : 0;
}

/* An empty batch, which counts against @peer's backlog until it is freed. */
struct request *batch_new(struct peer *peer);
void batch_free(struct request *batch);

/* Each queues the batch that is being filled, if there is one. */
void seal_batch(struct peer *peer);
void seal_replies(struct peer *peer);

/* Sees to it that the commands so far will be acknowledged. */
void ask_for_ack(struct peer *peer);
/* The same, even if that has been asked already. */
void demand_ack(struct peer *peer);
/* The same, but only once the batch that is being filled leaves. */
void ask_in_batch(struct peer *peer);
