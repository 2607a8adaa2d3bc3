/* The one branch: a checked operation is applied here and now, or handed to the network. */
#pragma once

#include "cuda/device.h"
#include "shm/errand.h"
#include "verbs/fabric.h"

enum transfer { PUT, IPUT, GET, IGET };

ALWAYS_INLINE bool reads(enum transfer kind)
{
    return kind == GET || kind == IGET;
}

ALWAYS_INLINE bool blocks(enum transfer kind)
{
    return kind == IPUT || kind == IGET;
}

/* Not empty, and no job for a GPU or a second core. */
ALWAYS_INLINE bool is_plain_transfer(size_t size)
{
    return size - 1 < ERRAND_MINIMUM - 1 && !device_possible();
}

/* Has a GPU or a second core copy what it can. Returns how much that was. */
ALWAYS_INLINE size_t delegate(enum transfer kind, bool remote_device, char *remote, char *local,
                              size_t size, unsigned pe)
{
    char *to = reads(kind) ? local : remote, *from = reads(kind) ? remote : local;
    bool local_device = is_device_memory(local);
    size_t body = size - sizeof(uint64_t); /* the tail is never left to a helper */

    if (local_device || remote_device) {
        device_transfer(to, from, size, reads(kind) ? local_device : remote_device,
                        local_device && remote_device && !blocks(kind));
        return size;
    }
    after_device_work();
    return size >= ERRAND_MINIMUM && errand_copy(to, from, body, pe) ? body : 0;
}

ALWAYS_INLINE void route_transfer(enum transfer kind, struct target target, char *local,
                                  size_t size, unsigned pe, bool plain)
{
    char *remote = target.region->window[pe].mapped;

    if (unlikely(!remote))
        return (reads(kind) ? fabric_get : fabric_put)(target, local, size, pe, blocks(kind));
    remote += target.at;

    size_t done = plain ? 0 : delegate(kind, target.region->device, remote, local, size, pe);
    if (!plain && done == size)
        return;
    if (!reads(kind))
        apply_put(remote + done, local + done, size - done);
    if (blocks(kind)) /* a blocking get completes earlier writes too */
        fence_writes();
    if (reads(kind))
        apply_get(local + done, remote + done, size - done);
}

ALWAYS_INLINE void route_atomic(struct target target, const struct atomic *atomic, unsigned pe)
{
    char *mapped = target.region->window[pe].mapped;

    if (unlikely(!mapped))
        return fabric_atomic(target, *atomic, pe);
    after_device_work();
    apply_atomic(mapped + target.at, atomic);
}

ALWAYS_INLINE void route_signal(struct target data, char *from, size_t size, struct target word,
                                const struct atomic *update, unsigned pe)
{
    char *mapped = word.region->window[pe].mapped;

    if (!mapped)
        return fabric_put_signal(data, from, size, word, *update, pe);
    if (size)
        route_transfer(PUT, data, from, size, pe, false);
    if (unlikely(load_acquire(&device_work)))
        return device_start_signal(mapped + word.at, update, pe);
    apply_atomic(mapped + word.at, update);
    bell_ring_after_atomic(&control_of(pe)->bell);
}

ALWAYS_INLINE void complete_on_host(void)
{
    after_device_work();
    fence_writes();
}

/* Completes the operations so far to @pe. */
ALWAYS_INLINE void route_flush(unsigned pe)
{
    if (!heap.of[pe])
        return fabric_flush_peer(pe);
    complete_on_host();
}

/* Completes them to every PE. */
ALWAYS_INLINE void route_wait(void)
{
    if (job.networked)
        fabric_wait();
    complete_on_host();
}

/* Completes them if that takes no waiting. */
ALWAYS_INLINE bool route_test(void)
{
    if (load_acquire(&device_work) && !device_idle())
        return false;
    if (job.networked) {
        fabric_poll(now());
        if (!fabric_passed(fabric_mark()))
            return false;
    }
    fence_writes();
    return true;
}
