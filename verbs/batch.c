#include "verbs/batch.h"

struct request *batch_new(struct peer *peer)
{
    struct request *batch = request_take(&pools.large, SEND, peer);

    peer->backlog += pools.large.capacity;
    batch->size = sizeof(struct batch_header);
    batch->after_write = 0;
    *header_of(batch) = (struct batch_header){.secret = job.secret, .from = (uint16_t)job.pe};
    return batch;
}

void batch_free(struct request *batch)
{
    struct peer *peer = batch->peer;

    peer->backlog -= pools.large.capacity;
    /* An injected batch has no completion that would wake those who wait for the backlog. */
    if (unlikely(peer->callers_admitted != peer->callers_arrived))
        event_notify(job.event);
    request_give_back(batch);
}

void seal_batch(struct peer *peer)
{
    struct request *batch = peer->batch;

    if (!batch)
        return;
    if (peer->holding) {
        int64_t time = now();

        net.streamed = streamed_lately(time) + batch->size;
        net.streamed_at = time;
    }
    /* A number of its own, so that only this batch can have caused its acknowledgement. */
    header_of(batch)->serial = ++net.serial;
    if (header_of(batch)->wants_ack)
        peer->ack_asked = net.serial;
    batch->after_write = peer->last_write; /* a new write seals first, so none is later than it */
    STAILQ_INSERT_TAIL(&peer->sealed_batches, batch, link);
    peer->batch = NULL;
    peer->holding = false;
}

void seal_replies(struct peer *peer)
{
    if (peer->replies)
        STAILQ_INSERT_TAIL(&peer->sealed_replies, peer->replies, link);
    peer->replies = NULL;
}

void ask_in_batch(struct peer *peer)
{
    if (!peer->batch)
        peer->batch = batch_new(peer);
    header_of(peer->batch)->wants_ack = true;
}

void demand_ack(struct peer *peer)
{
    ask_in_batch(peer);
    seal_batch(peer);
}

void ask_for_ack(struct peer *peer)
{
    if (MAX(peer->ack_asked, peer->acked) < peer->last_needing_ack)
        demand_ack(peer);
}
