/* Starting operations. */
#include "core/wait.h"
#include "verbs/command.h"

#include <rdma/fi_domain.h>

#define COMMAND_PUT_LIMIT (128 * KIB) /* without RDMA hardware; above it, copying costs more */
#define COMMAND_GET_LIMIT (32 * KIB)
#define STREAM_GAP (2 * MICROSECOND) /* commands closer together than this share batches */
#define INTERRUPTED_GAP (60 * MICROSECOND)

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
static NOINLINE void wait_for_room(struct peer *peer)
{
    for (struct wait wait = wait_for(&own_control()->bell, FOREVER); is_backed_up(peer);) {
        progress_soon();
        lock_drop(&net.lock);
        wait_step(&wait);
        lock_take(&net.lock);
    }
    progress_soon(); /* the batch that was being held may have left meanwhile */
}

ALWAYS_INLINE void make_room(struct peer *peer)
{
    if (unlikely(is_backed_up(peer)))
        wait_for_room(peer);
}

ALWAYS_INLINE struct visit arrive(unsigned pe)
{
    struct peer *peer = net.peers[pe];

    lock_take(&net.lock);
    return (struct visit){peer, peer->batch != NULL};
}

/* Whether the program has done anything since the last send but issue this command. */
static bool is_lone(const struct peer *peer)
{
    bool interrupted = peer->events_when_sent != fabric_events(); /* by the progress thread */

    return peer->turns_when_sent != net.turns ||
           now() - peer->sent_at > (interrupted ? INTERRUPTED_GAP : STREAM_GAP);
}

/* A lone command leaves at once; a stream waits for a full batch, a poll, or the thread. */
static NOINLINE void send_if_due(struct peer *peer, bool large)
{
    post_queued(peer);
    if (peer->batch && !peer->ordered.first && (large || is_lone(peer))) {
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

ALWAYS_INLINE void leave(struct visit visit, size_t size, bool blocks)
{
    bool large = size > net.large.capacity / 2;

    if (blocks)
        complete_peer(visit.peer);
    else if (!visit.streaming || large || visit.peer->ordered.first)
        send_if_due(visit.peer, large);
    lock_drop(&net.lock);
}

ALWAYS_INLINE uint64_t offset_of(struct target target)
{
    return target.region->offset + target.at;
}

ALWAYS_INLINE char *add_write(struct peer *peer, struct command command, size_t payload)
{
    char *at = command_add(peer, BATCH, command, payload);

    peer->last_command = next_serial(peer);
    return at;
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
ALWAYS_INLINE void expect_reply(struct peer *peer, char *to, size_t size, bool to_device)
{
    if (unlikely(peer->fetches_started - peer->fetches_done == peer->fetch_capacity))
        grow_fetches(peer);
    *fetch_at(peer, peer->fetches_started++) =
        (struct fetch){to, size, next_serial(peer), to_device};
    peer->backlog += size + FETCH_COST;
    ((struct batch_header *)peer->batch->data)->wants_ack = true;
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

ALWAYS_INLINE void put_by_commands(struct peer *peer, size_t offset, const char *from, size_t size,
                                   bool from_device)
{
    for (size_t done = 0, part; done < size; done += part) {
        make_room(peer);
        part = next_part(peer, size - done, 0);
        /* The last command must hold the whole tail. */
        if (part < size - done && size - done - part < 8)
            part -= 8;

        struct command put = {COMMAND_PUT, .size = (uint32_t)part, .where = offset + done};
        (from_device ? stage : copy_bytes)(add_write(peer, put, part), from + done, part);
    }
}

/* No provider orders the bytes of a write, so the tail goes alone. Returns how much it put. */
static NOINLINE size_t put_by_rdma(struct peer *peer, const struct window *window, size_t at,
                                   char *from, size_t size)
{
    size_t tail = tail_size(at, size), body = size - tail;

    make_room(peer);
    if (body && !transfer_start(RDMA_WRITE, window, at, from, body, peer))
        return 0;
    if (net.hardware && transfer_start(RDMA_WRITE, window, at + body, from + body, tail, peer))
        return size;
    return body;
}

ALWAYS_INLINE void add_put(struct peer *peer, struct target target, char *from, size_t size,
                           bool from_device)
{
    const struct region *region = target.region;
    size_t done = 0;

    if ((net.hardware || size > COMMAND_PUT_LIMIT) && !from_device && !region->device)
        done = put_by_rdma(peer, &region->window[peer->pe], target.at, from, size);
    put_by_commands(peer, offset_of(target) + done, from + done, size - done, from_device);
}

void fabric_put(struct target target, char *from, size_t size, unsigned pe, bool blocks)
{
    bool from_device = is_device_memory(from);
    struct visit visit = arrive(pe);

    add_put(visit.peer, target, from, size, from_device);
    leave(visit, size, blocks);
}

static void get_by_commands(struct peer *peer, size_t offset, char *to, size_t size, bool to_device)
{
    for (size_t done = 0, part; done < size; done += part) {
        make_room(peer);
        part = MIN(size - done, largest_payload());

        struct command get = {COMMAND_GET, .size = (uint32_t)part, .where = offset + done};
        command_add(peer, BATCH, get, 0);
        expect_reply(peer, to + done, part, to_device);
    }
}

void fabric_get(struct target target, char *to, size_t size, unsigned pe, bool blocks)
{
    bool to_device = is_device_memory(to);

    if (to_device) /* so that the stream is made on the caller's device, not by the thread */
        device_finish();

    struct visit visit = arrive(pe);
    make_room(visit.peer);
    if ((!net.hardware && size <= COMMAND_GET_LIMIT) || to_device || target.region->device ||
        !transfer_start(RDMA_READ, &target.region->window[pe], target.at, to, size, visit.peer))
        get_by_commands(visit.peer, offset_of(target), to, size, to_device);
    leave(visit, size, blocks);
}

/* Returns how many bytes it covers. */
static size_t add_atomic(struct peer *peer, struct target target, const struct atomic *atomic)
{
    size_t size = atomic->count * datatypes[atomic->type].size;
    unsigned operands = operand_count(atomic->op);

    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, UNSPLIT_SIZE);
        make_room(peer);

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
    return size;
}

void fabric_atomic(struct target target, struct atomic atomic, unsigned pe)
{
    struct visit visit = arrive(pe);

    leave(visit, add_atomic(visit.peer, target, &atomic), false);
}

void fabric_put_signal(struct target data, char *from, size_t size, struct target word,
                       struct atomic update, unsigned pe)
{
    bool from_device = is_device_memory(from);
    struct visit visit = arrive(pe);

    if (size)
        add_put(visit.peer, data, from, size, from_device);
    add_atomic(visit.peer, word, &update);
    leave(visit, size, false);
}

void fabric_flush_peer(unsigned pe)
{
    leave(arrive(pe), 0, true);
}

static void add_piece(struct peer *peer, const struct pipe *pipe, const struct piece *piece)
{
    struct piece_header header = {piece->label, piece->remaining, piece->size};
    size_t size = piece->data ? piece->size : 0;
    struct command command = {size == piece->size ? COMMAND_PIECE : COMMAND_LANDED,
                              .size = (uint32_t)size, .where = pipe->tag};
    char *payload = command_add(peer, BATCH, command, sizeof(header) + size);

    memcpy(payload, &header, sizeof(header));
    copy_bytes(payload + sizeof(header), piece->data, size);
}

/* Writes @piece to the place that the receiver has offered, if it has by now. */
static NOINLINE bool land(struct peer *peer, struct pipe *pipe, struct piece piece)
{
    if (!pipe_has_offer(pipe))
        progress_as_caller(now());
    if (!pipe_has_offer(pipe) || piece.remaining > pipe->offer.size ||
        !transfer_start(RDMA_WRITE, &(struct window){.key = pipe->offer.key},
                        pipe->offer.size - piece.remaining, (char *)piece.data, piece.size, peer))
        return false;
    piece.data = NULL;
    add_piece(peer, pipe, &piece);
    seal_batch(peer);
    complete_peer(peer); /* the caller may reuse its buffer */
    return true;
}

void fabric_send(struct pipe *pipe, const struct piece *piece)
{
    struct visit visit = arrive(pipe->pe);
    struct piece rest = *piece;

    do {
        make_room(visit.peer);
        if (rest.size > net.large.capacity / 2 && piece->remaining > net.large.capacity &&
            land(visit.peer, pipe, rest))
            break;

        struct piece part = rest;
        part.size = next_part(visit.peer, rest.size, sizeof(struct piece_header));
        add_piece(visit.peer, pipe, &part);
        rest.data += part.size;
        rest.size -= part.size;
        rest.remaining -= part.size;
    } while (rest.size);
    /* rofi_wait() covers messages. A collective is complete when its own answer comes. */
    if (pipe->tag == MESSAGE_TAG)
        visit.peer->last_command = next_serial(visit.peer);
    else
        visit.peer->last_piece = ++net.serial;
    leave(visit, piece->remaining, false);
}

/* Not where registering means pinning, which costs as much as the copies that it would save. */
void fabric_offer(struct pipe *pipe, char *to, size_t size)
{
    struct visit visit = arrive(pipe->pe);

    if (!(net.info->domain_attr->mr_mode & (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED)) &&
        memory_register(&pipe->landing, to, size, FI_REMOTE_WRITE) == 0) {
        struct offer offer = {pipe->messages_read + 1, size, fi_mr_key(pipe->landing->mr)};
        struct command command = {COMMAND_OFFER, .where = pipe->tag};

        memcpy(command_add(visit.peer, BATCH, command, sizeof(offer)), &offer, sizeof(offer));
    }
    leave(visit, size, false);
}

void fabric_grant(unsigned pe, uint64_t tag, uint64_t read)
{
    struct visit visit = arrive(pe);
    struct command credit = {COMMAND_CREDIT, .where = tag};

    memcpy(command_add(visit.peer, BATCH, credit, sizeof(read)), &read, sizeof(read));
    visit.peer->last_piece = ++net.serial;
    leave(visit, 0, false);
}

void fabric_announce_release(unsigned pe, size_t offset)
{
    struct visit visit = arrive(pe);

    add_write(visit.peer, (struct command){COMMAND_RELEASE, .where = offset}, 0);
    leave(visit, 0, false);
}
