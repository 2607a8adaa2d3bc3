/* Pipes over the network: pieces one way, and offers and credit the other. */
#include "verbs/visit.h"

static void add_piece(struct peer *peer, const struct pipe *pipe, const struct piece *piece)
{
    struct piece_header header = {piece->label, piece->remaining, piece->size};
    size_t size = piece->data ? piece->size : 0;
    struct command command = {COMMAND_PIECE, .size = (uint32_t)size, .where = pipe->tag};
    char *payload = command_add(peer, BATCH, command, sizeof(header) + size);

    memcpy(payload, &header, sizeof(header));
    copy_bytes(payload + sizeof(header), piece->data, size);
}

static bool has_offer(const struct pipe *pipe)
{
    return pipe->offer.message == pipe->messages_sent + 1;
}

/* Writes @piece to the place that the receiver has offered, if it has by now. */
static NOINLINE bool land(struct peer *peer, struct pipe *pipe, struct piece piece)
{
    if (!has_offer(pipe))
        progress_as_caller(now());
    if (!has_offer(pipe) || piece.remaining > pipe->offer.size ||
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
    struct visit visit = visit_begin(pipe->pe);
    struct piece rest = *piece;

    do {
        heed_backlog(visit.peer);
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
    visit_end(visit, false);
}

/* Not where registering means pinning, which costs as much as the copies that it would save. */
void fabric_offer(struct pipe *pipe, char *to, size_t size)
{
    struct visit visit = visit_begin(pipe->pe);

    if (!(net.info->domain_attr->mr_mode & (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED)) &&
        memory_register(&pipe->landing, to, size, FI_REMOTE_WRITE) == 0) {
        struct offer offer = {pipe->messages_read + 1, size, fi_mr_key(pipe->landing)};
        struct command command = {COMMAND_OFFER, .where = pipe->tag};

        memcpy(command_add(visit.peer, BATCH, command, sizeof(offer)), &offer, sizeof(offer));
    }
    visit_end(visit, false);
}

void fabric_grant(unsigned pe, uint64_t tag, uint64_t read)
{
    struct visit visit = visit_begin(pe);
    struct command credit = {COMMAND_CREDIT, .where = tag};

    memcpy(command_add(visit.peer, BATCH, credit, sizeof(read)), &read, sizeof(read));
    visit.peer->last_piece = ++net.serial;
    visit_end(visit, false);
}
