/* The format of batches. All hosts of a job are little-endian and 64-bit. */
#pragma once

#include "verbs/network.h"

struct batch_header {
    uint64_t secret;
    uint64_t serial;   /* the sender's commands up to this number are here or in earlier batches */
    uint64_t acked;    /* the receiver's up to this number have been applied */
    uint64_t writes;   /* on tcp, the RDMA writes that went before this batch */
    uint32_t sequence; /* completions can come out of order */
    uint16_t from;
    uint16_t wants_ack;
};

enum command_kind {
    COMMAND_PUT,     /* the data follows */
    COMMAND_GET,     /* answered by a reply */
    COMMAND_ATOMIC,  /* the values follow, then the compare operands */
    COMMAND_REPLY,   /* the data for the oldest command that fetches */
    COMMAND_PIECE,   /* a piece_header follows, then any data that did not go to an offer */
    COMMAND_OFFER,   /* for the message that is on its way through a pipe; struct offer follows */
    COMMAND_CREDIT,  /* how much of a pipe has been read follows */
    COMMAND_RELEASE, /* of the region at the offset */
};

/* What follows it is padded to a multiple of 8 bytes. */
struct command {
    uint8_t kind;
    uint8_t type, op, fetches; /* of an atomic */
    uint32_t size;             /* of the data, or of the range */
    uint64_t where;            /* a heap offset, or a pipe's tag */
};

struct piece_header {
    uint64_t label, remaining, size;
};

static inline struct batch_header *header_of(struct parcel *batch)
{
    return (struct batch_header *)batch->data;
}

/* The most that can follow one command. */
static inline size_t largest_payload(void)
{
    return net.large.capacity - sizeof(struct batch_header) - sizeof(struct command);
}

static inline unsigned operand_count(rofi_atomic_op_t op)
{
    return op == ROFI_ATOMIC_OP_READ ? 0 : COMPARE_OPS >> op & 1 ? 2 : 1;
}

struct parcel *batch_open(struct peer *peer, enum parcel_kind kind);

static inline size_t batch_room(const struct parcel *batch)
{
    return net.large.capacity - batch->use.size;
}

/* Adds @command to the batch or the replies for @peer. Returns where its @payload bytes go. */
ALWAYS_INLINE char *command_add(struct peer *peer, enum parcel_kind kind, struct command command,
                                size_t payload)
{
    struct parcel *batch = kind == BATCH ? peer->batch : peer->replies;
    size_t size = sizeof(command) + align_up(payload, 8);

    if (unlikely(!batch || batch_room(batch) < size))
        batch = batch_open(peer, kind);

    char *at = batch->data + batch->use.size;
    batch->use.size += size;
    memcpy(at, &command, sizeof(command));
    return at + sizeof(command);
}
