/* How a call adds commands for a peer: it begins a visit, heeds the backlog, and ends it. */
#pragma once

#include "verbs/command.h"

/* One call's hold on the lock. */
struct visit {
    struct peer *peer;
    bool streaming; /* a batch was already being held */
};

/* Whatever other peers hold, one that keeps up gets enough to go on. */
ALWAYS_INLINE bool is_backed_up(const struct peer *peer)
{
    return peer->backlog > PEER_BACKLOG / 16 &&
           (peer->backlog > PEER_BACKLOG || net.parcel_bytes > TOTAL_BACKLOG);
}

/* Lets go of the lock until the peer has taken some of what is queued for it. */
void wait_for_backlog(struct peer *peer);

/* A lone command leaves at once; a stream waits for a full batch, a poll, or the thread. */
void send_if_due(struct peer *peer);

ALWAYS_INLINE void heed_backlog(struct peer *peer)
{
    if (unlikely(is_backed_up(peer)))
        wait_for_backlog(peer);
}

ALWAYS_INLINE struct visit visit_begin(unsigned pe)
{
    struct peer *peer = net.peers[pe];

    lock_take(&net.lock);
    return (struct visit){peer, peer->batch != NULL};
}

ALWAYS_INLINE void visit_end(struct visit visit, bool blocks)
{
    if (blocks)
        complete_peer(visit.peer);
    else if (!visit.streaming || visit.peer->ordered.first)
        send_if_due(visit.peer);
    lock_drop(&net.lock);
}

/* How much of @size goes in the next command: what fills the batch, unless that is very little. */
ALWAYS_INLINE size_t next_part(const struct peer *peer, size_t size, size_t overhead)
{
    size_t room = peer->batch ? batch_room(peer->batch) : 0;

    if (size <= UNSPLIT_SIZE)
        return size;
    room = room > 2 * UNSPLIT_SIZE ? room - sizeof(struct command) : largest_payload();
    return MIN(size, (room - overhead) & ~(size_t)(LARGEST_ELEMENT - 1));
}
