/*
 * The one way to wait: spin briefly, then yield, then sleep on a bell.
 * No wait checks for dead peers: the lifeline ends the process.
 */
#pragma once

#include "core/heap.h"

#define WAIT_SPINS 256

struct wait {
    struct bell *bell;
    int64_t patience;
    bool must_poll; /* the change may come without the bell, so sleep only in naps */
    unsigned spins;
    uint32_t listening;    /* the bell's state, or 0 */
    int64_t start, active; /* when it began, and when it last had work to do */
    uint64_t events;
};

static inline struct wait wait_for(struct bell *bell, int64_t patience)
{
    return (struct wait){.bell = bell, .patience = patience};
}

bool wait_longer(struct wait *wait);

/* Returns false, once, when the patience has run out. */
static inline bool wait_step(struct wait *wait)
{
    if (job.networked || job.crowded || wait->spins >= WAIT_SPINS || !wait->patience)
        return wait_longer(wait);
    wait->spins++;
    cpu_relax();
    return true;
}

/* For what rings this PE's own bell. */
#define WAIT_UNTIL(condition)                                                                      \
    for (struct wait wait = wait_for(&own_control()->bell, FOREVER); !(condition);)                \
    wait_step(&wait)

/* Says that the call @name has waited long for @whom. */
void report_long_wait(const char *name, const char *whom);
