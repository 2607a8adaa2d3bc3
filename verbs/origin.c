#include "verbs/origin.h"

#include "memory/apply.h"
#include "verbs/completion.h"
#include "verbs/outbound.h"
#include "verbs/registration.h"

#define TOTAL_BACKLOG (32 * MIB)

/* Up to these sizes, copying through batches costs less than RDMA that need not wait. */
#define COPIED_PUT (endpoint.facts.rdma_device ? 16 * KIB : 128 * KIB)
#define COPIED_GET (endpoint.facts.rdma_device ? 4 * KIB : 32 * KIB)
#define COPIED_FOR_REUSE (128 * KIB)
#define BYTES_COPIED_PER_NS 4

/*
 * Commands closer together than this share batches. It is longer than the progress thread takes
 * to interrupt a caller, or a stream whose every send wakes the thread would never form a batch.
 */
#define STREAM_GAP (60 * MICROSECOND)
#define LONG_STREAM (8 * KIB)

/* A call's hold on its peer */

/* Whatever other peers hold, one that keeps up gets enough to go on. */
ALWAYS_INLINE bool is_backed_up(const struct peer *peer)
{
    return peer->backlog > PEER_BACKLOG / 16 &&
           (peer->backlog > PEER_BACKLOG || pools.bytes_in_use > TOTAL_BACKLOG);
}

static NOINLINE void wait_for_backlog(struct peer *peer)
{
    unsigned turn = peer->callers_arrived++;

    post_queued(peer);
    WAIT_UNLOCKED_UNTIL(peer->callers_admitted == turn && !is_backed_up(peer));
    if (++peer->callers_admitted != peer->callers_arrived)
        event_notify(job.event);
}

/* May let go of the lock. */
ALWAYS_INLINE void heed_backlog(struct peer *peer)
{
    if (unlikely(is_backed_up(peer) || peer->callers_admitted != peer->callers_arrived))
        wait_for_backlog(peer);
}

ALWAYS_INLINE struct peer *lock_peer(unsigned pe)
{
    lock_take(&net.lock);
    return peer_of(pe);
}

/* Whether the program has done anything since the last send but issue this command. */
static bool is_lone(const struct peer *peer)
{
    return peer->polls_when_sent != net.polls || now() - peer->sent_at > STREAM_GAP;
}

/* A lone command leaves at once; a stream waits for a full batch, a poll, or the thread. */
static NOINLINE void send_if_due(struct peer *peer)
{
    bool lone = peer->batch && STAILQ_EMPTY(&peer->sealed_batches) && is_lone(peer);

    if (lone && peer->awaited)
        ask_for_ack(peer);
    if (lone)
        seal_batch(peer);
    post_queued(peer);
    if (lone) {
        peer->awaited = false;
        peer->polls_when_sent = net.polls;
        peer->sent_at = now();
    }
    peer->holding = peer->batch;
    progress_soon();
}

/* @begun is the serial number from before the call's own operations. */
ALWAYS_INLINE void unlock_peer(struct peer *peer, unsigned flags, uint64_t begun)
{
    if (flags & OP_BLOCKS)
        complete_peer(peer, begun);
    else if (!peer->holding && !(flags & OP_MORE))
        send_if_due(peer);
    lock_drop(&net.lock);
}

/* Commands */

static NOINLINE void next_batch(struct peer *peer)
{
    bool streaming = peer->holding;

    if (peer->batch) {
        seal_batch(peer);
        post_queued(peer);
        progress_as_caller(now()); /* a long stream gets its requests back while they are cached */
    } else if (net.streamed >= LONG_STREAM) {
        progress_for_stream();
    }
    peer->batch = batch_new(peer);
    if ((peer->holding = streaming))
        peer_activate(peer);
}

/* Returns where the command's @payload bytes go. */
ALWAYS_INLINE char *add_command(struct peer *peer, struct command command, size_t payload)
{
    if (unlikely(!peer->batch || batch_space(peer->batch) < command_size(payload)))
        next_batch(peer);
    return batch_append(peer->batch, command, payload);
}

ALWAYS_INLINE char *add_write(struct peer *peer, struct command command, size_t payload)
{
    char *at = add_command(peer, command, payload);

    expect_ack(peer, next_serial(peer));
    return at;
}

/* How much of @size goes in the next command: what fills the batch, unless that is very little. */
ALWAYS_INLINE size_t next_part(const struct peer *peer, size_t size, size_t overhead)
{
    size_t space = batch_space(peer->batch);

    if (size <= UNSPLIT_SIZE)
        return size;
    space = space > 2 * UNSPLIT_SIZE ? space - sizeof(struct command) : largest_payload();
    return MIN(size, (space - overhead) & ~(size_t)(LARGEST_ELEMENT - 1));
}

static NOINLINE void grow_fetches(struct peer *peer)
{
    size_t capacity = MAX(2 * peer->fetch_capacity, 16);
    struct fetch *ring = must_allocate(capacity * sizeof(*ring));

    for (size_t i = peer->fetches_done; i < peer->fetches_started; i++)
        ring[i % capacity] = *fetch_at(peer, i);
    free(peer->fetches);
    peer->fetches = ring;
    peer->fetch_capacity = capacity;
}

/* For the command just added. Its reply will carry an acknowledgement anyway. */
ALWAYS_INLINE void expect_reply(struct peer *peer, void *to, size_t size, bool to_device)
{
    if (unlikely(peer->fetches_started - peer->fetches_done == peer->fetch_capacity))
        grow_fetches(peer);
    *fetch_at(peer, peer->fetches_started++) =
        (struct fetch){to, size, next_serial(peer), to_device};
    peer->backlog += size + FETCH_COST;
    header_of(peer->batch)->wants_ack = true;
}

ALWAYS_INLINE uint64_t offset_of(struct target target)
{
    return target.region->offset + target.at;
}

/* Transfers */

/* Asks the peer for the key, unless that has been done. */
static const struct fetched_key *key_for(struct peer *peer, struct region *region)
{
    struct fetched_key *key = region_remote_key(region, peer->pe);

    if (key->fetch == SIZE_MAX) {
        add_command(peer, (struct command){COMMAND_KEY, .where = region->offset}, 0);
        key->fetch = peer->fetches_started;
        expect_reply(peer, &key->key, sizeof(key->key), false);
    }
    return key;
}

/* Returns null if the caller's memory cannot be used. May let go of the lock. */
static struct transfer *prepare_transfer(struct peer *peer, bool writes, char *buffer, size_t size)
{
    struct transfer transfer = {.writes = writes, .size = size, .buffer = buffer};
    bool copied = size <= SMALL_REQUEST;

    if (!copied && !buffer_takes_rdma(buffer))
        return NULL;

    bool unregistered = !copied && !buffer_descriptor(buffer, size, &transfer.descriptor) &&
                        endpoint.needs_descriptors;
    if (unregistered && size <= pools.large.capacity) {
        copied = true; /* cheaper than pinning */
    } else if (unregistered) {
        lock_drop(&net.lock);
        int err = buffer_register(&transfer.temporary, buffer, size,
                                  writes ? FOR_SENDING : FOR_RECEIVING);
        lock_take(&net.lock);
        if (err)
            return NULL;
        transfer.descriptor = transfer.temporary.descriptor;
    }
    heed_backlog(peer);
    if (copied) {
        transfer.bounce =
            request_take(size <= SMALL_REQUEST ? &pools.small : &pools.large, TRANSFER_PART, peer);
        transfer.descriptor = transfer.bounce->descriptor;
        if (writes)
            memcpy(transfer.bounce->data, buffer, size);
    }
    return memcpy(must_allocate(sizeof(transfer)), &transfer, sizeof(transfer));
}

static bool start_on_region(struct peer *peer, bool writes, struct target target, char *buffer,
                            size_t size, unsigned flags)
{
    struct transfer *transfer = prepare_transfer(peer, writes, buffer, size);

    if (!transfer)
        return false;
    transfer->fetched = key_for(peer, target.region);
    transfer->at = target.at;
    transfer_start(peer, transfer, !(flags & OP_UNORDERED));
    post_queued(peer);
    return true;
}

/* What can be copied in the time that RDMA would wait for an acknowledgement. */
static size_t copied_in_round_trip(const struct peer *peer)
{
    return MIN((size_t)peer->round_trip * BYTES_COPIED_PER_NS, PEER_BACKLOG);
}

static bool rdma_pays(const struct peer *peer, size_t size, size_t copied, unsigned flags)
{
    if (flags & OP_UNORDERED)
        return endpoint.facts.rdma_device || size > copied;
    return size > copied && (all_writes_visible(peer) || size > copied_in_round_trip(peer));
}

/* Whether a small operation has nothing to wait for, and no stream to join. */
static bool may_go_alone(struct peer *peer, struct region *region)
{
    return !peer->batch && all_writes_visible(peer) && TAILQ_EMPTY(&peer->reads.unfinished) &&
           peer->fetches_done == peer->fetches_started && key_is_known(peer, key_for(peer, region));
}

/* Returns how many of the first bytes it has put. */
static NOINLINE size_t put_by_rdma(struct peer *peer, struct target to, char *from, size_t size,
                                   unsigned flags)
{
    size_t body = flags & OP_UNORDERED ? size : size - tail_size(to.at, size); /* invariant 5 */
    bool waits = flags & OP_REUSE && size > SMALL_REQUEST;

    if (flags & OP_DEVICE || to.region->device ||
        (waits && size <= MAX(COPIED_FOR_REUSE, copied_in_round_trip(peer))))
        return 0;
    if (!body) {
        /* A proof or a signal would have to follow it, and a command carries those along. */
        bool followed = flags & OP_MORE || (flags & OP_BLOCKS && endpoint.facts.needs_proof);

        body = endpoint.facts.stores_once && !followed && may_go_alone(peer, to.region) ? size : 0;
    } else if (!rdma_pays(peer, size, COPIED_PUT, flags)) {
        body = 0;
    }
    return body && start_on_region(peer, true, to, from, body, flags) ? body : 0;
}

ALWAYS_INLINE void put_by_commands(struct peer *peer, struct target to, const char *from,
                                   size_t done, size_t size, bool from_device)
{
    for (size_t part; done < size; done += part) {
        heed_backlog(peer);
        part = next_part(peer, size - done, 0);
        /* The last command must hold the whole tail. */
        if (part < size - done && size - done - part < 8)
            part -= 8;

        struct command put = {COMMAND_PUT, .size = (uint32_t)part, .where = offset_of(to) + done};
        (from_device ? copy_via_device : copy_bytes)(add_write(peer, put, part), from + done, part);
    }
}

/* The transport's calls */

void origin_put(struct target to, char *from, size_t size, unsigned pe, unsigned flags)
{
    struct peer *peer = lock_peer(pe);
    uint64_t begun = net.serial;
    size_t done = 0;

    if (size && (endpoint.facts.rdma_device || size > COPIED_PUT))
        done = put_by_rdma(peer, to, from, size, flags);
    put_by_commands(peer, to, from, done, size, flags & OP_DEVICE);
    if (unlikely(flags & OP_REUSE && done > SMALL_REQUEST)) {
        send_if_due(peer);
        complete_sources(peer);
    }
    unlock_peer(peer, flags, begun);
}

static NOINLINE bool get_by_rdma(struct peer *peer, struct target from, char *to, size_t size,
                                 unsigned flags)
{
    return !(flags & OP_DEVICE) && !from.region->device &&
           (rdma_pays(peer, size, COPIED_GET, flags) ||
            (endpoint.facts.rdma_device && may_go_alone(peer, from.region))) &&
           start_on_region(peer, false, from, to, size, flags);
}

void origin_get(struct target from, char *to, size_t size, unsigned pe, unsigned flags)
{
    struct peer *peer = lock_peer(pe);
    uint64_t begun = net.serial;
    bool started = size && (endpoint.facts.rdma_device || size > COPIED_GET) &&
                   get_by_rdma(peer, from, to, size, flags);

    for (size_t done = 0, part; done < size && !started; done += part) {
        heed_backlog(peer);
        part = MIN(size - done, largest_payload());
        add_command(
            peer,
            (struct command){COMMAND_GET, .size = (uint32_t)part, .where = offset_of(from) + done},
            0);
        expect_reply(peer, to + done, part, flags & OP_DEVICE);
    }
    unlock_peer(peer, flags, begun);
}

void origin_atomic(struct target target, const struct atomic *atomic, unsigned pe)
{
    struct peer *peer = lock_peer(pe);
    size_t size = atomic->count * datatypes[atomic->type].size;
    unsigned operands = operand_count(atomic->op);

    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, UNSPLIT_SIZE);
        heed_backlog(peer);

        struct command command = {COMMAND_ATOMIC,         (uint8_t)atomic->type,
                                  (uint8_t)atomic->op,    atomic->result != NULL,
                                  .size = (uint32_t)part, .where = offset_of(target) + done};
        char *payload = add_write(peer, command, operands * part);
        if (operands > 0)
            copy_bytes(payload, atomic->value + done, part);
        if (operands > 1)
            copy_bytes(payload + part, atomic->compare + done, part);
        if (atomic->result)
            expect_reply(peer, atomic->result + done, part, false);
    }
    unlock_peer(peer, 0, 0);
}

ALWAYS_INLINE void add_segment(struct peer *peer, uint64_t tag, const struct segment *segment,
                               unsigned flags)
{
    size_t done = 0;

    do {
        if (!(flags & OP_NOTICE))
            heed_backlog(peer);

        size_t copied = segment->data
                            ? next_part(peer, segment->size - done, sizeof(struct segment_header))
                            : 0;
        struct segment_header header = {segment->label, segment->remaining - done,
                                        segment->data ? copied : segment->size};
        struct command command = {COMMAND_SEGMENT, .size = (uint32_t)copied, .where = tag};
        char *payload = add_command(peer, command, sizeof(header) + copied);

        memcpy(payload, &header, sizeof(header));
        if (copied)
            copy_bytes(payload + sizeof(header), segment->data + done, copied);
        done += header.size;
    } while (done < segment->size);
    if (flags & OP_TRACKED)
        expect_ack(peer, next_serial(peer));
    else
        peer->last_untracked = ++net.serial;
}

void origin_send(struct outlet *outlet, const struct segment *segment, unsigned flags)
{
    struct peer *peer = lock_peer(outlet->pe);

    add_segment(peer, outlet->tag, segment, flags);
    unlock_peer(peer, 0, 0);
}

/* It passes callers that wait for the backlog once for each admitted, so that neither starves. */
bool origin_try_send(struct outlet *outlet, const struct segment *segment)
{
    struct peer *peer = lock_peer(outlet->pe);
    bool passes = peer->callers_admitted == peer->callers_arrived ||
                  peer->callers_admitted != peer->admitted_when_passed;

    if (passes) {
        peer->admitted_when_passed = peer->callers_admitted;
        add_segment(peer, outlet->tag, segment, OP_TRACKED | OP_NOTICE);
    }
    unlock_peer(peer, 0, 0);
    return passes;
}

bool origin_write(struct remote_key key, size_t at, const char *from, size_t size, unsigned pe)
{
    struct peer *peer = lock_peer(pe);
    struct transfer *transfer = prepare_transfer(peer, true, (char *)from, size);

    if (transfer) {
        transfer->key = key;
        transfer->at = at;
        transfer_start(peer, transfer, false);
    }
    unlock_peer(peer, 0, 0);
    return transfer;
}
