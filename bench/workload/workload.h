/* What every case of the workload uses. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "../adapters/adapter.h"

#include <math.h>

/*
 * A case runs on every PE and returns its figure, in seconds per operation unless it says
 * otherwise. It is found by name, so a contestant links only the files whose cases it can run.
 */
#define CASE(name)                                                                                 \
    double case_##name(void);                                                                      \
    double case_##name(void)

#define UNSUPPORTED NAN  /* The contestant has no such operation. */
#define STALLED INFINITY /* It finishes only when a PE that is computing calls the library. */

/* The number after "key=" in the running case's argument. */
size_t option(const char *key, size_t otherwise);

void check(bool correct, const char *what);
void *zeroed(size_t size);
struct region zeroed_region(size_t size);
void fill(char *data, size_t size, size_t seed);
bool is_filled(const char *data, size_t size, size_t seed);

double now(void);
double median(double *values, size_t count);

/* Spins without calling the library. On a stall it calls it after all, and voids the figure. */
void await_plainly(const uint64_t *word, uint64_t value);

typedef void timed_loop(size_t repeats);

/* Times one repeat of a loop that the first @count PEs run together. */
double time_together(timed_loop *loop, unsigned count);

/* Times one repeat on PE 0, while the others wait in a barrier or, with busy=1, compute. */
double time_alone(timed_loop *loop);

#endif
