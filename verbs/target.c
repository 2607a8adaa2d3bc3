/* Applying received batches. Nothing in one is trusted until it has been checked. */
#include "core/release.h"
#include "verbs/command.h"

/* A region that @from shares with this PE. It serves peers even after this PE has released it. */
static const struct region *shared_region(const struct peer *from, uint64_t offset)
{
    const struct region *region = region_at_offset(offset);

    return region && region->window[from->pe].address ? region : NULL;
}

static char *own_memory(const struct peer *from, const struct command *command, bool *on_device)
{
    const struct region *region = shared_region(from, command->where);

    if (!region ||
        !fits(command->where - region->offset, command->size, region->window[job.pe].size))
        return NULL;
    *on_device = region->device;
    return region->base + (command->where - region->offset);
}

static char *add_reply(struct peer *peer, uint32_t size)
{
    return command_add(peer, REPLIES, (struct command){COMMAND_REPLY, .size = size}, size);
}

static size_t payload_size(const struct command *command)
{
    switch (command->kind) {
    case COMMAND_PUT:
    case COMMAND_REPLY:
        return command->size;
    case COMMAND_ATOMIC:
        return command->op < OP_COUNT ? (size_t)command->size * operand_count(command->op) : 0;
    case COMMAND_PIECE:
        return sizeof(struct piece_header) + command->size;
    case COMMAND_OFFER:
        return sizeof(struct offer);
    case COMMAND_CREDIT:
        return sizeof(uint64_t);
    default:
        return 0;
    }
}

static bool run_transfer(struct peer *peer, const struct command *command, const char *payload)
{
    bool on_device, put = command->kind == COMMAND_PUT;
    char *memory = own_memory(peer, command, &on_device);

    if (!memory)
        return false;

    char *to = put ? memory : add_reply(peer, command->size);
    if (unlikely(on_device))
        copy_via_device(to, put ? payload : memory, command->size);
    else if (put)
        apply_put(to, payload, command->size);
    else
        apply_get(to, memory, command->size);
    return true;
}

static bool run_atomic(struct peer *peer, const struct command *command, const char *payload)
{
    bool on_device;
    char *target = own_memory(peer, command, &on_device);

    if (!target || on_device || !op_applies(command->type, command->op, ALL_OPS))
        return false;

    unsigned unit = datatypes[command->type].size, operands = operand_count(command->op);
    if ((command->where | command->size) & (unit - 1))
        return false;
    apply_atomic(target, &(struct atomic){
                             .type = command->type,
                             .op = command->op,
                             .count = command->size >> __builtin_ctz(unit),
                             .value = operands > 0 ? payload : NULL,
                             .compare = operands > 1 ? payload + command->size : NULL,
                             .result = command->fetches ? add_reply(peer, command->size) : NULL,
                         });
    return true;
}

static bool run_reply(struct peer *peer, const struct command *command, const char *payload)
{
    if (peer->fetches_done == peer->fetches_started ||
        fetch_at(peer, peer->fetches_done)->size != command->size)
        return false;

    const struct fetch *fetch = fetch_at(peer, peer->fetches_done++);
    (fetch->to_device ? copy_via_device : copy_bytes)(fetch->to, payload, fetch->size);
    peer->backlog -= command->size + FETCH_COST;
    return true;
}

static bool run_piece(struct peer *peer, const struct command *command, const char *payload)
{
    struct piece_header header;

    memcpy(&header, payload, sizeof(header));
    if (header.remaining < header.size || header.remaining > LONGEST_MESSAGE ||
        (command->size && header.size != command->size))
        return false;

    const char *data = header.size == command->size ? payload + sizeof(header) : NULL;
    pipe_deliver(peer->pe, command->where,
                 &(struct piece){header.label, header.remaining, data, header.size});
    return true;
}

static bool run_release(const struct peer *peer, const struct command *command)
{
    const struct region *region = shared_region(peer, command->where);

    if (!region || region->offset != command->where)
        return false;
    release_count(job.pe, region->offset, region->team->size);
    return true;
}

static bool run(struct peer *peer, const struct command *command, const char *payload)
{
    switch (command->kind) {
    case COMMAND_PUT:
    case COMMAND_GET:
        return run_transfer(peer, command, payload);
    case COMMAND_ATOMIC:
        return run_atomic(peer, command, payload);
    case COMMAND_REPLY:
        return run_reply(peer, command, payload);
    case COMMAND_PIECE:
        return run_piece(peer, command, payload);
    case COMMAND_OFFER:
        memcpy(&pipe_get(peer->pe, command->where)->offer, payload, sizeof(struct offer));
        return true;
    case COMMAND_CREDIT:
        store_relaxed(&pipe_get(peer->pe, command->where)->network_credit, *(uint64_t *)payload);
        return true;
    case COMMAND_RELEASE:
        return run_release(peer, command);
    default:
        return false;
    }
}

bool batch_apply(struct peer *peer, const char *batch, size_t size)
{
    const struct batch_header *header = (const struct batch_header *)batch;

    for (size_t at = sizeof(*header); at < size;) {
        const struct command *command = (const struct command *)(batch + at);

        if (size - at < sizeof(*command) || command->size > largest_payload())
            return false;

        size_t payload = align_up(payload_size(command), 8);
        at += sizeof(*command);
        if (payload > size - at || !run(peer, command, batch + at))
            return false;
        at += payload;
    }
    peer->batches_applied++;
    net.turns++;
    peer->applied = MAX(peer->applied, header->serial);
    peer->acked = MAX(peer->acked, header->acked);
    if (header->wants_ack && !peer->replies)
        batch_open(peer, REPLIES); /* every header acknowledges, so an empty batch will do */
    seal_replies(peer);
    return true;
}

/* Removes the batch whose turn it is from those that came early. */
static struct parcel *take_next(struct peer *peer)
{
    for (struct parcel **link = &peer->early, *parcel; (parcel = *link); link = &parcel->next) {
        const struct batch_header *header = header_of(parcel);

        if (header->sequence == peer->batches_applied && header->writes <= peer->writes_landed) {
            *link = parcel->next;
            return parcel;
        }
    }
    return NULL;
}

static void apply_in_turn(struct peer *peer)
{
    for (struct parcel *parcel; (parcel = take_next(peer));) {
        if (!batch_apply(peer, parcel->data, parcel->use.size))
            job_fail("PE %u sent a command that is malformed or out of bounds", peer->pe);
        queue_push(&net.idle_receives, parcel);
    }
    post_queued(peer);
}

void write_arrived(uint64_t from)
{
    if (from < job.npes && net.peers[from]) {
        net.peers[from]->writes_landed++;
        apply_in_turn(net.peers[from]);
    }
}

void batch_arrived(struct parcel *parcel)
{
    const struct batch_header *header = header_of(parcel);

    if (parcel->use.size < sizeof(*header) || header->secret != job.secret ||
        header->from >= job.npes || !net.peers[header->from]) {
        queue_push(&net.idle_receives, parcel); /* a stranger's */
        return;
    }

    struct peer *peer = net.peers[header->from];
    parcel->next = peer->early;
    peer->early = parcel;
    apply_in_turn(peer);
}
