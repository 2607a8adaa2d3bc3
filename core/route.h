/* The one branch: a checked operation is applied here and now, or handed to a transport. */
#pragma once

#include "base/wait.h"
#include "cuda/device.h"
#include "shm/shm.h"

enum transfer { PUT, IPUT, GET, IGET };

ALWAYS_INLINE bool reads(enum transfer kind)
{
    return kind == GET || kind == IGET;
}

ALWAYS_INLINE bool blocks(enum transfer kind)
{
    return kind == IPUT || kind == IGET;
}

ALWAYS_INLINE unsigned long flags_of(enum transfer kind)
{
    return kind == PUT ? ROFI_UNORDERED | ROFI_REUSE : kind == GET ? ROFI_UNORDERED : 0;
}

/* Not empty, and no job for a GPU or a second core. */
ALWAYS_INLINE bool is_plain_transfer(size_t size)
{
    return size - 1 < COOPERATIVE_MINIMUM - 1 && !device_possible();
}

ALWAYS_INLINE void start_on(const struct transport *transport, enum transfer kind,
                            struct target target, char *local, size_t size, unsigned pe,
                            unsigned flags)
{
    (reads(kind) ? transport->get : transport->put)(target, local, size, pe,
                                                    flags | (blocks(kind) ? OP_BLOCKS : 0));
}

ALWAYS_INLINE void route_plain_transfer(enum transfer kind, struct target target, char *local,
                                        size_t size, unsigned pe, unsigned flags)
{
    if (unlikely(!heap.of[pe]))
        start_on(routes.network, kind, target, local, size, pe, flags);
    else if (reads(kind))
        shm_get(target_mapping(target, pe), local, size, blocks(kind));
    else
        shm_put(target_mapping(target, pe), local, size, blocks(kind));
}

/* Inside a host, the GPU does any copy that has device memory at either end. */
ALWAYS_INLINE void route_transfer(enum transfer kind, struct target target, char *local,
                                  size_t size, unsigned pe, unsigned flags)
{
    bool local_device = size && is_device_memory(local),
         remote_device = size && target.region->device;

    if (!heap.of[pe])
        return start_on(routes.network, kind, target, local, size, pe,
                        flags | (local_device ? OP_DEVICE : 0));
    if (local_device || remote_device) {
        char *remote = region_mapping(target.region, pe) + target.at;

        return device_transfer(reads(kind) ? local : remote, reads(kind) ? remote : local, size,
                               reads(kind) ? local_device : remote_device,
                               local_device && remote_device && !blocks(kind) &&
                                   !(flags & OP_REUSE));
    }
    after_device_work();
    start_on(routes.local, kind, target, local, size, pe, flags);
}

ALWAYS_INLINE void route_atomic(struct target target, const struct atomic *atomic, unsigned pe)
{
    if (unlikely(!heap.of[pe])) {
        struct atomic copy = *atomic; /* lets the original stay in registers */
        return routes.network->atomic(target, &copy, pe);
    }
    after_device_work();
    apply_atomic(target_mapping(target, pe), atomic);
}

ALWAYS_INLINE void route_signal(struct target data, char *from, size_t size, struct target word,
                                const struct atomic *update, unsigned pe, unsigned flags)
{
    if (heap.of[pe] && is_plain_transfer(size))
        route_plain_transfer(PUT, data, from, size, pe, flags);
    else if (size)
        route_transfer(PUT, data, from, size, pe, flags | OP_MORE);
    if (!heap.of[pe])
        return routes.network->atomic(word, update, pe);
    if (unlikely(load_acquire(&device_work)))
        return device_start_signal(target_mapping(word, pe), update, pe);
    routes.local->atomic(word, update, pe);
    event_notify_after_atomic(&control_of(pe)->event);
}

/* Inside a host, only the GPU's work can be unfinished when its call returns. */
ALWAYS_INLINE uint64_t route_ticket(unsigned pe)
{
    if (unlikely(!heap.of[pe]))
        return routes.network->ticket(pe);
    return unlikely(load_acquire(&device_work)) ? device_ticket() : 0;
}

static inline int route_wait_ticket(unsigned pe, uint64_t ticket, int64_t patience)
{
    struct wait wait = wait_for(job.event, patience);
    bool local = heap.of[pe];

    if (ticket > (local ? device_mark() : routes.network->mark()))
        return FAIL(EINVAL, "no such ticket was issued for PE %u; pass one from rofi_ticket", pe);
    wait.must_poll = local; /* a copy that fails notifies nobody */
    if (!WAIT_FOR(&wait,
                  local ? device_reached(ticket) : routes.network->reached(ticket, pe, NULL)))
        return FAIL(ETIMEDOUT, "the ticket's operations did not complete in time");
    return 0;
}

static inline void network_wait(void)
{
    uint64_t mark = routes.network->mark();

    WAIT_UNTIL(routes.network->reached(mark, EVERY_PE, NULL));
}

/* Completes the operations so far. */
ALWAYS_INLINE void route_wait(void)
{
    if (job.networked)
        network_wait();
    after_device_work();
    rofi_inline_fence();
}

/* Completes them if that takes no waiting. */
ALWAYS_INLINE bool route_test(void)
{
    if (load_acquire(&device_work) && !device_idle())
        return false;
    if (job.networked) {
        routes.network->progress(now());
        if (!routes.network->reached(routes.network->mark(), EVERY_PE, NULL))
            return false;
    }
    rofi_inline_fence();
    return true;
}

/* Returns false if the patience ran out. Anyone may store the value, with no notification. */
ALWAYS_INLINE bool wait_for_value(const volatile void *address, rofi_datatype_t type,
                                  rofi_cmp_t cmp, const void *value, int64_t patience)
{
    struct wait wait = wait_for(job.event, patience);

    wait.must_poll = true;
    return WAIT_FOR(&wait, memory_compare(type, cmp, address, value));
}
