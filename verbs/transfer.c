/* The RDMA lane. */
#include "verbs/network.h"

#define TCP_PART (512 * KIB) /* tcp moves a long transfer faster in parts of this size */

static void issue(struct peer *peer, struct parcel *parcel, uint64_t remote, uint64_t key,
                  size_t size)
{
    struct parcel_use *use = &parcel->use;

    use->remote = remote;
    use->key = key;
    use->size = size;
    use->serial = next_serial(peer);
    *(peer->transfers.first ? &peer->transfers.last->use.next_transfer : &peer->transfers.first) =
        parcel;
    peer->transfers.last = parcel;
    if (use->kind == RDMA_READ) {
        peer->last_read = use->serial;
    } else if (net.is_verbs) {
        peer->last_write = use->serial;
        peer->probe_address = remote;
        peer->probe_key = key;
    }
    enqueue(peer, parcel);
}

/* The registration of the region that holds the caller's buffer, or null. */
static struct fid_mr *registration_of(const char *local, size_t size)
{
    struct target own;

    return is_target(&own, local, size, job.pe) ? own.region->registration : NULL;
}

bool transfer_start(enum parcel_kind kind, const struct window *window, size_t at, char *local,
                    size_t size, struct peer *peer)
{
    int mode = net.info->domain_attr->mr_mode;
    uint64_t remote = (mode & FI_MR_VIRT_ADDR ? window->address : 0) + at;
    struct fid_mr *registration = NULL;
    struct fid_mr *loan = NULL;
    bool copied = size <= SMALL_PARCEL;

    if (!copied && mode & FI_MR_LOCAL && !(registration = registration_of(local, size))) {
        copied = size <= net.large.capacity; /* cheaper than pinning */
        if (!copied && memory_register(&loan, local, size, kind == RDMA_READ ? FI_READ : FI_WRITE))
            return false;
        registration = loan;
    }
    ask_for_ack(peer);
    seal_batch(peer);
    for (size_t done = 0, part; done < size; done += part) {
        struct pool *pool = copied && size > SMALL_PARCEL ? &net.large : &net.small;
        struct parcel *parcel = parcel_take(pool, peer, kind);

        part = MIN(size - done, net.is_tcp && size > MIB ? TCP_PART : net.largest_transfer);
        parcel->use.needs_ack = peer->last_command;
        if (!copied) {
            parcel->use.local = local + done;
            parcel->use.descriptor = registration ? fi_mr_desc(registration) : NULL;
            parcel->use.pinned = loan ? part : 0;
            peer->backlog += parcel->use.pinned;
            parcel->use.loan = done + part == size ? loan : NULL;
        } else if (kind == RDMA_WRITE) {
            memcpy(parcel->data, local, size);
        } else {
            parcel->use.copy_to = local;
        }
        issue(peer, parcel, remote + done, window->key, part);
    }
    return true;
}

void transfer_prove_writes(struct peer *peer)
{
    if (peer->last_read < peer->last_write)
        issue(peer, parcel_take(&net.small, peer, RDMA_READ), peer->probe_address, peer->probe_key,
              1);
}

/* Transfers may complete in any order, and are retired in the order of issue. */
void transfer_done(struct parcel *parcel)
{
    struct peer *peer = net.peers[parcel->use.pe];

    parcel->use.done = true;
    while ((parcel = peer->transfers.first) && parcel->use.done) {
        const struct parcel_use *use = &parcel->use;

        if (use->copy_to)
            memcpy(use->copy_to, parcel->data, use->size);
        if (use->kind == RDMA_READ)
            peer->proven = use->serial;
        memory_deregister(use->loan);
        peer->backlog -= use->pinned;
        peer->transfers.first = use->next_transfer;
        parcel_give_back(parcel);
    }
}
