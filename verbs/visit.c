#include "verbs/visit.h"

#include "core/wait.h"

#define STREAM_GAP (2 * MICROSECOND) /* commands closer together than this share batches */
#define INTERRUPTED_GAP (60 * MICROSECOND)

void wait_for_backlog(struct peer *peer)
{
    for (struct wait wait = wait_for(&own_control()->bell, FOREVER); is_backed_up(peer);) {
        progress_soon();
        lock_drop(&net.lock);
        wait_step(&wait);
        lock_take(&net.lock);
    }
    progress_soon(); /* the batch that was being held may have left meanwhile */
}

/* Whether the program has done anything since the last send but issue this command. */
static bool is_lone(const struct peer *peer)
{
    bool interrupted = peer->events_when_sent != fabric_events(); /* by the progress thread */

    return peer->turns_when_sent != net.turns ||
           now() - peer->sent_at > (interrupted ? INTERRUPTED_GAP : STREAM_GAP);
}

void send_if_due(struct peer *peer)
{
    post_queued(peer);
    if (peer->batch && !peer->ordered.first && is_lone(peer)) {
        if (peer->awaited)
            ask_for_ack(peer);
        seal_batch(peer);
        post_queued(peer);
        peer->awaited = false;
        peer->turns_when_sent = net.turns;
        peer->events_when_sent = fabric_events();
        peer->sent_at = now();
    }
    if (peer->batch || peer->ordered.first)
        progress_soon();
}
