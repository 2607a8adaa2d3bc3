#include "core/message.h"

#include "base/wait.h"
#include "core/channel.h"

#define UNRECEIVED_LIMIT (64 * MIB)
#define ALLOWANCE (64 * KIB) /* for each destination, outside the limit */
/* A send that may not wait is copied whole into the network's buffers, which can be pinned. */
#define LONGEST_COPIED (4 * MIB)

/* The way to one PE, made by the first send. */
struct destination {
    struct lock lock;          /* keeps the segments of one message together */
    _Atomic bool holder_waits; /* the lock's holder may be waiting for the network */
    struct channel *channel;
    _Atomic uint64_t sent; /* the channel's count, for threads without the lock */
    uint64_t counted;      /* how much of that has been added to outbox.unreceived */
    struct destination *next_used;
};

static struct {
    struct lock lock; /* threads may make their first send at once */
    struct destination *_Atomic *to;
    struct destination *_Atomic used;
    _Atomic size_t unreceived; /* an overestimate, corrected when it passes the limit */
} outbox;

static struct {
    OWN_CACHE_LINE struct lock lock; /* one reader at a time; never held while waiting */
    struct channel *first;           /* where the search for the next message begins */
} inbox;

void messages_start(void)
{
    outbox.to = must_allocate(job.npes * sizeof(*outbox.to));
}

void messages_stop(void)
{
    for (struct destination *used; (used = outbox.used); free(used))
        outbox.used = used->next_used;
    free(outbox.to);
    outbox.to = NULL;
}

/* Never more than the truth, so that no sender waits sooner than promised. */
static size_t held_by(struct destination *destination)
{
    uint64_t sent = load_acquire(&destination->sent);
    uint64_t read =
        load_relaxed(destination->channel->outlet.consumed) + destination->channel->credit_step;

    return sent > read ? sent - read : 0;
}

static NOINLINE bool has_room(struct destination *destination, size_t size)
{
    size_t estimate = load_relaxed(&outbox.unreceived), total = 0;

    if (held_by(destination) + size <= ALLOWANCE)
        return true;
    for (struct destination *other = load_acquire(&outbox.used); other; other = other->next_used) {
        size_t held = held_by(other);

        total += held - MIN(held, ALLOWANCE);
    }
    if (total > UNRECEIVED_LIMIT)
        return false;
    atomic_compare_exchange_strong(&outbox.unreceived, &estimate, total);
    return true;
}

static COLD struct destination *open_destination(unsigned pe)
{
    lock_take(&outbox.lock);

    struct destination *destination = outbox.to[pe];
    if (!destination) {
        destination = must_allocate(sizeof(*destination));
        destination->channel = channel_get(pe, MESSAGE_TAG);
        destination->next_used = outbox.used;
        outbox.to[pe] = outbox.used = destination;
    }
    lock_drop(&outbox.lock);
    return destination;
}

/* Waits only for a holder that is copying. */
static bool lock_unless_held_up(struct destination *destination)
{
    struct wait wait = wait_for(job.event, FOREVER);

    for (wait.must_poll = true; !lock_try(&destination->lock); wait_step(&wait)) {
        if (load_relaxed(&destination->holder_waits))
            return false;
    }
    return true;
}

ALWAYS_INLINE bool send_locked(struct destination *destination, const struct segment *message,
                               bool may_wait)
{
    struct channel *channel = destination->channel;

    if (likely(may_wait) || message->size > LONGEST_COPIED) {
        store_relaxed(&destination->holder_waits, !channel_is_local(channel));
        channel_send(channel, message);
        store_relaxed(&destination->holder_waits, false);
    } else if (!channel_try_send(channel, message)) {
        return false;
    }
    store_release(&destination->sent, channel->sent);
    if (channel->sent - destination->counted >= channel->credit_step) {
        atomic_fetch_add(&outbox.unreceived, channel->sent - destination->counted);
        destination->counted = channel->sent;
    }
    return true;
}

static COLD int would_wait(unsigned pe)
{
    return FAIL(EAGAIN, "a message to PE %u would have to wait; receive, then send it again", pe);
}

int message_send(unsigned pe, const void *data, size_t size, bool may_wait)
{
    struct destination *destination = load_acquire(&outbox.to[pe]) ?: open_destination(pe);

    if (unlikely(size > MIB && !chunks_can_hold(size)))
        return FAIL(ENOMEM,
                    "a message of %zu bytes is more than the host's memory or the heap can hold; "
                    "send it in parts",
                    size);
    if (unlikely(load_relaxed(&outbox.unreceived) > UNRECEIVED_LIMIT)) {
        if (may_wait)
            WAIT_UNTIL(has_room(destination, size));
        else if (!has_room(destination, size))
            return would_wait(pe);
    }

    if (likely(may_wait))
        lock_take(&destination->lock);
    else if (!lock_unless_held_up(destination))
        return would_wait(pe);

    bool sent = send_locked(
        destination, &(struct segment){.remaining = size, .data = data, .size = size}, may_wait);
    lock_drop(&destination->lock);
    return sent ? 0 : would_wait(pe);
}

/* The senders form a ring. Null while there are none. */
static struct channel *sender_after(const struct channel *channel)
{
    return channel && channel->next_with_messages ? channel->next_with_messages
                                                  : load_acquire(&channels_with_messages);
}

/* Looks at each sender in turn, and stays with the one that has a message. */
ALWAYS_INLINE struct channel *find_message(struct segment *segment)
{
    shm_accept();

    struct channel *start = inbox.first ? inbox.first : sender_after(NULL), *channel = start;
    while (channel) {
        if (likely(!channel->mid_message) && channel_peek(channel, segment))
            return inbox.first = channel;
        if ((channel = sender_after(channel)) == start)
            break;
    }
    return NULL;
}

/* Keeps the inbox locked if there is one. */
ALWAYS_INLINE struct channel *claim_message(struct segment *segment)
{
    lock_take(&inbox.lock);

    struct channel *channel = find_message(segment);
    if (!channel)
        lock_drop(&inbox.lock);
    return channel;
}

/* Returns with the inbox locked, unless the patience ran out. */
ALWAYS_INLINE struct channel *await_message(struct segment *segment, int64_t patience)
{
    struct wait wait = wait_for(job.event, patience);
    struct channel *channel;

    WAIT_FOR(&wait, channel = claim_message(segment));
    return channel;
}

static int none_came(void)
{
    return FAIL(ETIMEDOUT, "no message came in time");
}

int message_probe(unsigned *pe, size_t *size, int64_t patience)
{
    struct segment segment;
    struct channel *channel = await_message(&segment, patience);

    if (!channel)
        return none_came();
    lock_drop(&inbox.lock);
    if (pe)
        *pe = channel->outlet.pe;
    if (size)
        *size = segment.remaining;
    return 0;
}

/* Without the lock, so that a slow sender stalls no other thread. */
static NOINLINE void receive_rest(struct channel *channel, char *end, struct segment segment)
{
    size_t rest = segment.remaining - segment.size;

    channel_offer(channel, end - rest, rest);
    while (segment.size < segment.remaining) {
        WAIT_UNTIL(channel_peek(channel, &segment));
        if (segment.data)
            memcpy(end - segment.remaining, segment.data, segment.size);
        channel_consume(channel, &segment);
    }
    lock_take(&inbox.lock);
    channel->mid_message = false;
    lock_drop(&inbox.lock);
    event_notify(job.event); /* others may be waiting for this sender's next message */
}

ssize_t message_receive(unsigned *pe, void *buffer, size_t capacity, int64_t patience)
{
    struct segment segment;

    if (routes.prefers_rdma)
        atomic_fetch_add(&waiting_receivers, 1);
    struct channel *channel = await_message(&segment, patience);
    if (routes.prefers_rdma)
        atomic_fetch_sub(&waiting_receivers, 1);
    if (!channel)
        return none_came();

    size_t size = segment.remaining;
    if (unlikely(size > capacity)) {
        lock_drop(&inbox.lock);
        return FAIL(EMSGSIZE,
                    "the message from PE %u has %zu bytes and the buffer only %zu; "
                    "receive it again with a larger one",
                    channel->outlet.pe, size, capacity);
    }
    if (likely(segment.data))
        copy_bytes(buffer, segment.data, segment.size);
    channel_consume(channel, &segment);
    /* The next search starts at the next sender, so that none can starve the others. */
    inbox.first = sender_after(channel);
    channel->mid_message = segment.size < size;
    lock_drop(&inbox.lock);
    if (unlikely(segment.size < size))
        receive_rest(channel, (char *)buffer + size, segment);
    if (pe)
        *pe = channel->outlet.pe;
    return (ssize_t)size;
}
