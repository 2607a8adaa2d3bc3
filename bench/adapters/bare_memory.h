/* The inline half of the shared-memory floor: the same jobs, with no library and no checks. */
#ifndef BARE_MEMORY_H
#define BARE_MEMORY_H

#include <string.h>

typedef void *place; /* in the other PE's copy */
#define MOST_REGIONS 1

static inline void copy(void *dst, const void *src, size_t size)
{
    if (__builtin_expect(size == 8, 1))
        memcpy(dst, src, 8);
    else
        memcpy(dst, src, size);
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* Keeps the compiler from merging repeats. */
}

static inline void put(place dst, const void *src, size_t size, unsigned pe)
{
    (void)pe;
    copy(dst, src, size);
}

static inline void get(void *dst, place src, size_t size, unsigned pe)
{
    (void)pe;
    copy(dst, src, size);
}

static inline void complete(place within, unsigned pe)
{
    (void)within, (void)pe;
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* A store is visible once its buffer has drained. */
}

static inline void put_blocking(place dst, const void *src, size_t size, unsigned pe)
{
    put(dst, src, size, pe);
    complete(dst, pe);
}

static inline void get_blocking(void *dst, place src, size_t size, unsigned pe)
{
    get(dst, src, size, pe);
}

static inline uint64_t fetch_add(place word, uint64_t value, unsigned pe)
{
    (void)pe;
    return __atomic_fetch_add((uint64_t *)word, value, __ATOMIC_SEQ_CST);
}

static inline void notify(place word, uint64_t value, unsigned pe)
{
    (void)pe;
    __atomic_store_n((uint64_t *)word, value, __ATOMIC_RELEASE);
}

static inline void put_signal(place dst, const void *src, size_t size, place word, uint64_t value,
                              unsigned pe)
{
    put(dst, src, size, pe);
    notify(word, value, pe);
}

static inline void await(const uint64_t *word, uint64_t value)
{
    while (peek(word) < value) {
#ifdef __x86_64__
        __builtin_ia32_pause(); /* Faster: leaving a tight loop costs a pipeline flush. */
#endif
    }
}

#endif
