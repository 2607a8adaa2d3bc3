#include "memory/copy.h"

#define PAST_THE_CACHE (24 * MIB) /* no cache keeps both ends of such a copy */

#ifdef __x86_64__
#include <immintrin.h>

/* Writes whole lines without reading them first. Narrower streaming stores lose to memcpy(). */
static __attribute__((target("avx512f"))) void copy_around_cache(char *to, const char *from,
                                                                 size_t size)
{
    size_t at = MIN(-(uintptr_t)to % sizeof(__m512i), size);

    memcpy(to, from, at);
    _mm_sfence(); /* only these fences keep streaming stores in order with any others */
    for (; size - at >= sizeof(__m512i); at += sizeof(__m512i))
        _mm512_stream_si512((void *)(to + at), _mm512_loadu_si512(from + at));
    _mm_sfence();
    memcpy(to + at, from + at, size - at);
}
#endif

void copy_part(char *to, const char *from, size_t size, size_t part)
{
    size_t at = part * COPY_PART, length = MIN(size - at, COPY_PART);

#ifdef __x86_64__
    if (size >= PAST_THE_CACHE && __builtin_cpu_supports("avx512f"))
        return copy_around_cache(to + at, from + at, length);
#endif
    memcpy(to + at, from + at, length);
}

/* In parts, since glibc gives up the processor's string copy above the size of its L2 cache. */
void move_long(char *to, const char *from, size_t size)
{
    if (overlap(to, size, from, size))
        memmove(to, from, size);
    else
        for (size_t part = 0; part * COPY_PART < size; part++)
            copy_part(to, from, size, part);
}
