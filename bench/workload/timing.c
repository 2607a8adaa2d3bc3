/* Turns a loop into a figure: the median of a few samples, each long enough to time. */
#include "workload.h"

#include <stdlib.h>
#include <time.h>

#define SAMPLES 3
#define SHORTEST_SAMPLE_S 0.003
#define LONG_SAMPLE_S 0.05 /* One sample this long stands alone. */
#define STALL_S 0.5

static bool stalled;

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), ascending);
    return values[count / 2];
}

void await_plainly(const uint64_t *word, uint64_t value)
{
    double deadline = 0;

    /* The clock is read seldom, so that it does not slow a short wait. */
    for (unsigned spins = 1; !stalled && peek(word) < value; spins++) {
        if (spins % 65536)
            continue;
        if (deadline == 0)
            deadline = now() + STALL_S;
        stalled = now() > deadline;
    }
    if (stalled)
        await(word, value);
}

/* With @finished, the PEs that do not run the loop compute until PE 0 writes that word. */
static double sample(timed_loop *loop, size_t repeats, unsigned count, struct region *finished)
{
    static uint64_t number;
    double start, elapsed = 0;

    number++;
    barrier();
    if (me < count) {
        start = now();
        loop(repeats);
        elapsed = now() - start;
    }
    if (finished && me == 0)
        for (unsigned pe = count; pe < npes; pe++)
            put_blocking(place_in(*finished, 0), &number, sizeof(number), pe);
    else if (finished)
        await_plainly((uint64_t *)finished->base, number);
    barrier();
    return largest(stalled ? STALLED : elapsed);
}

static double measure(timed_loop *loop, unsigned count, struct region *finished)
{
    double samples[SAMPLES];
    size_t repeats = 1, taken = 0;

    stalled = false;
    if (sample(loop, 1, count, finished) == STALLED) /* Also connects, and faults pages in. */
        return STALLED;
    while (taken < SAMPLES) {
        double elapsed = sample(loop, repeats, count, finished);

        samples[taken++] = elapsed / (double)repeats;
        if (elapsed > LONG_SAMPLE_S)
            return samples[taken - 1];
        if (elapsed < SHORTEST_SAMPLE_S) {
            repeats *= elapsed < SHORTEST_SAMPLE_S / 8 ? 8 : 2;
            taken = 0;
        }
    }
    return median(samples, SAMPLES);
}

double time_together(timed_loop *loop, unsigned count)
{
    return measure(loop, count, NULL);
}

double time_alone(timed_loop *loop)
{
    struct region finished;
    double figure;

    if (!option("busy", 0))
        return measure(loop, 1, NULL);
    finished = zeroed_region(64);
    figure = measure(loop, 1, &finished);
    team_release(finished);
    return figure;
}
