/* Judging when operations are complete. */
#include "core/wait.h"
#include "verbs/network.h"

static bool commands_acked(const struct peer *peer, uint64_t mark)
{
    return peer->acked >= MIN(mark, peer->last_command);
}

static bool replies_in(const struct peer *peer, uint64_t mark)
{
    return peer->fetches_done == peer->fetches_started ||
           fetch_at(peer, peer->fetches_done)->serial > mark;
}

static bool writes_proven(const struct peer *peer, uint64_t mark)
{
    return peer->proven >= MIN(mark, peer->last_write);
}

static bool complete_up_to(const struct peer *peer, uint64_t mark)
{
    return commands_acked(peer, mark) && replies_in(peer, mark) && writes_proven(peer, mark) &&
           (!peer->transfers.first || peer->transfers.first->use.serial > mark);
}

static bool complete_or_ask(struct peer *peer, uint64_t mark)
{
    if (complete_up_to(peer, mark))
        return true;
    if (!commands_acked(peer, mark) && peer->ack_asked < mark)
        ask_for_ack(peer);
    if (!writes_proven(peer, mark) && peer->last_read < mark)
        transfer_prove_writes(peer);
    if (!replies_in(peer, mark) && !peer->ordered.first)
        seal_batch(peer);
    post_queued(peer);
    if (peer->ordered.first || peer->batch)
        progress_soon();
    return false;
}

void complete_peer(struct peer *peer)
{
    uint64_t mark = net.serial;

    for (struct wait wait = wait_for(&own_control()->bell, FOREVER);
         !complete_or_ask(peer, mark);) {
        lock_drop(&net.lock);
        wait_step(&wait);
        lock_take(&net.lock);
    }
}

uint64_t fabric_mark(void)
{
    lock_take(&net.lock);
    uint64_t mark = net.serial;
    lock_drop(&net.lock);
    return mark;
}

bool fabric_passed(uint64_t mark)
{
    bool all = true;

    lock_take(&net.lock);
    for (unsigned i = net.busy.count; i--;) {
        struct peer *peer = net.busy.peer[i];

        if (!complete_or_ask(peer, mark)) {
            peer->awaited = true;
            all = false;
        } else if (complete_up_to(peer, net.serial)) {
            peer->listed_busy = false;
            net.busy.peer[i] = net.busy.peer[--net.busy.count];
        }
    }
    lock_drop(&net.lock);
    return all;
}

void fabric_wait(void)
{
    uint64_t mark = fabric_mark();

    WAIT_UNTIL(fabric_passed(mark));
}
