/* Plumbing for the examples that time themselves. Nothing here communicates. */
#ifndef COMMON_H
#define COMMON_H

#include <err.h>
#include <stdlib.h>
#include <time.h>

static inline double now_ms(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static inline void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);

    if (!memory)
        err(EXIT_FAILURE, "cannot allocate %zu elements", count);
    return memory;
}

/* A refused rofi call has already said why, and one PE's exit ends the job. */
static inline void must(long result)
{
    if (result != 0)
        exit(EXIT_FAILURE);
}

#endif
