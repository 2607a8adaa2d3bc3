/*
 * The protocol's state. An operation travels to its peer in one of two ways:
 *
 * - as commands, packed into batches that the target's CPU applies;
 * - as a transfer, which is an RDMA write or read in one or more parts.
 *
 * Each write command, fetch and transfer gets the next serial number. The fabric is trusted with no
 * order at all, so five invariants make it. docs/architecture.md walks through them.
 *
 * 1. Batches are numbered as they are posted, and the target applies them in that order.
 * 2. A batch is posted only once the RDMA writes that were started before it are cleared. That
 *    means completed, or merely posted where the facts say that the batch cannot pass them.
 * 3. An ordered transfer is posted only once the writes that were started before it are visible:
 *    the commands acknowledged, and the RDMA writes cleared.
 * 4. Where a cleared write may not be visible yet (needs_proof), it counts as a command too.
 *    By 2, the acknowledgement of a later batch then proves that it is visible.
 * 5. The tail of an ordered put is a command, so by 2 it follows the body. Only a put that is
 *    nothing but its tail may be a transfer.
 *
 * Whatever waits, waits only for lower serial numbers, and replies wait only for room to be sent.
 * So there is no deadlock. Everything here is under net.lock.
 */
#pragma once

#include "verbs/request.h"

/* What one peer's operations may hold before callers wait; and what is in flight each way. */
#define PEER_BACKLOG (4 * MIB)
#define FETCH_COST 64 /* what a fetch adds to the backlog, beside its data */

/* A region's key on one peer. It is fetched on first use. */
struct fetched_key {
    unsigned pe;
    size_t fetch; /* valid once peer->fetches_done is past this */
    struct remote_key key;
};

struct transfer {
    TAILQ_ENTRY(transfer) unfinished;
    STAILQ_ENTRY(transfer) waiting;
    bool writes;
    uint64_t serial;
    uint64_t after_ack, after_write;   /* invariant 3; both 0 if it is unordered */
    const struct fetched_key *fetched; /* null if the key is given */
    struct remote_key key;
    size_t at, size, posted, done;
    char *buffer;           /* the caller's */
    struct request *bounce; /* holds the data in its place, or is null */
    void *descriptor;
    struct registration temporary; /* of the caller's buffer */
};

TAILQ_HEAD(transfer_list, transfer);
STAILQ_HEAD(transfer_queue, transfer);

/* The transfers in one direction. */
struct direction {
    struct transfer_list unfinished; /* by serial number */
    struct transfer_queue ready;     /* they take turns, a part each */
    size_t bytes_in_flight;
    unsigned parts_in_flight;
    int64_t busy_since; /* of reads: when none was last in flight */
};

/* Where the reply to a command goes. */
struct fetch {
    char *to;
    size_t size;
    uint64_t serial;
    bool to_device;
};

struct peer {
    unsigned pe;
    struct peer *next_known, *next_active, *next_busy;
    bool connected, active, busy;

    /* Commands. Replies have their own queue, or two PEs could wait for each other. */
    struct request *batch, *replies;                     /* being filled */
    struct request_queue sealed_batches, sealed_replies; /* not yet posted */
    unsigned batches_in_flight, replies_in_flight;       /* apart, so that neither starves */
    uint32_t batches_posted;
    uint64_t last_needing_ack; /* a command that writes, or by invariant 4, an RDMA write */
    uint64_t first_unacked;    /* no earlier one is unacknowledged */
    uint64_t ack_asked, acked;
    uint64_t last_started; /* of all operations, commands or not */
    struct fetch *fetches; /* a ring; replies come in order */
    size_t fetch_capacity, fetches_started, fetches_done;

    /* Transfers */
    struct transfer_queue blocked; /* by invariant 3 or for a key, in order of serial number */
    struct direction writes, reads;
    struct transfer *first_uncleared; /* among the writes */
    uint64_t last_write, writes_posted;

    /* Flow control. Callers that find the backlog full go on in the order in which they came. */
    size_t backlog;
    unsigned callers_arrived, callers_admitted, admitted_when_passed;

    /* For choosing between ways; none of it matters to order. */
    bool holding; /* the batch is part of a stream, and waits to fill up */
    bool awaited; /* the program waited for its last write, so it may well wait for the next */
    int64_t sent_at;
    uint64_t polls_when_sent;
    int64_t round_trip, timed_at; /* the shortest so far, or 0; and one that is being measured */
    uint64_t timed_serial;

    /* As a target */
    uint32_t batches_applied;
    uint64_t writes_landed;
    uint64_t applied;           /* the peer's commands up to this serial have been applied */
    struct request_queue early; /* batches that came before their turn */

    /* For audits */
    uint64_t last_untracked; /* segments that nobody waits for can be lost too */
    uint64_t audit_serial; /* of a batch that went after a read, none of which has finished since */
    uint32_t parts_read, audited_parts, audited_batches, audits_with_gap, silent_audits;
};

INTERNAL struct network {
    struct lock lock;    /* also keeps calls to the provider apart */
    struct peer **peers; /* by PE; null until first contact */
    struct peer *known;
    struct peer *active; /* those with something to post that no completion will prompt */
    struct peer *busy;   /* those that may have operations under way */
    size_t receives_missing;
    uint64_t serial, last_mark;
    uint64_t polls;  /* and arrivals: a command after either is not part of a stream */
    size_t streamed; /* the bytes in held batches since a caller last polled, or streams paused */
    int64_t streamed_at;
} net;

struct peer *peer_create(unsigned pe);
void peers_destroy(void);

static inline struct peer *peer_of(unsigned pe)
{
    return likely(net.peers[pe]) ? net.peers[pe] : peer_create(pe);
}

static inline uint64_t next_serial(struct peer *peer)
{
    if (unlikely(!peer->busy)) {
        peer->busy = true;
        peer->next_busy = net.busy;
        net.busy = peer;
    }
    return peer->last_started = ++net.serial;
}

static inline void expect_ack(struct peer *peer, uint64_t serial)
{
    if (peer->acked >= peer->last_needing_ack)
        peer->first_unacked = serial;
    peer->last_needing_ack = serial;
}

static inline void peer_activate(struct peer *peer)
{
    if (peer->active)
        return;
    peer->active = true;
    peer->next_active = net.active;
    net.active = peer;
}

/* The ring's capacity is a power of two. */
static inline struct fetch *fetch_at(const struct peer *peer, size_t index)
{
    return &peer->fetches[index & (peer->fetch_capacity - 1)];
}

static inline bool key_is_known(const struct peer *peer, const struct fetched_key *key)
{
    return peer->fetches_done > key->fetch;
}

static inline bool writes_cleared(const struct peer *peer, uint64_t serial)
{
    return !peer->first_uncleared || peer->first_uncleared->serial > serial;
}

/* Whether a transfer could be posted at once, by invariant 3. */
static inline bool all_writes_visible(const struct peer *peer)
{
    return peer->acked >= peer->last_needing_ack && !peer->first_uncleared;
}
