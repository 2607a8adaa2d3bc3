/* Locks and bells, on futexes. Zeroed ones are ready to use. */
#pragma once

#include "core/base.h"

typedef _Atomic uint32_t futex;

/* Sleeps while *@word is @expected, for at most @time. May return early. */
void futex_sleep(futex *word, uint32_t expected, int64_t time);
void futex_wake(futex *word, int count);

/* Costs one atomic exchange, half of what a pthread mutex does, and sleeps when contended. */
struct lock {
    futex held;
    _Atomic uint32_t sleepers;
};

void lock_contend(struct lock *lock);

static inline bool lock_try(struct lock *lock)
{
    return !atomic_exchange_explicit(&lock->held, 1, memory_order_acquire);
}

static inline void lock_take(struct lock *lock)
{
    if (unlikely(!lock_try(lock)))
        lock_contend(lock);
}

static inline void lock_drop(struct lock *lock)
{
    store_release(&lock->held, 0);
    /* No fence here, so a brand-new sleeper can be missed; its first sleep is short. */
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(load_relaxed(&lock->sleepers)))
        futex_wake(&lock->held, 1);
}

/* Wakes threads of any process that sleep until something changes. */
struct bell {
    futex state; /* odd while someone listens; ringing makes it the next even number */
};

void bell_wake(struct bell *bell, uint32_t state);

/* Check for the change once more after this, and only then sleep on the state returned. */
static inline uint32_t bell_listen(struct bell *bell)
{
    uint32_t state = atomic_fetch_or(&bell->state, 1) | 1;

    /* Pairs with bell_ring(): either the listener sees the change, or the ringer the listener. */
    atomic_thread_fence(memory_order_seq_cst);
    return state;
}

/* Call after making the change with a sequentially consistent atomic. */
static inline void bell_ring_after_atomic(struct bell *bell)
{
    uint32_t state = atomic_load(&bell->state);

    if (unlikely(state & 1))
        bell_wake(bell, state);
}

/* Call after making the change. */
static inline void bell_ring(struct bell *bell)
{
    atomic_thread_fence(memory_order_seq_cst); /* pairs with bell_listen() */
    bell_ring_after_atomic(bell);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
