/*
 * The one way to wait: spin briefly, then yield, then sleep on an event count.
 * No wait checks for dead peers: the failure detector ends the process.
 */
#pragma once

#include "base/job.h"

#define WAIT_SPINS 256

struct wait {
    struct event_count *event;
    int64_t patience;
    bool must_poll; /* the change may come with no notification, so every sleep is short */
    unsigned spins;
    uint32_t prepared;     /* from event_prepare_wait(), or 0 */
    int64_t start, active; /* when it began, and when it last had work to do */
    uint64_t network_events;
};

static inline struct wait wait_for(struct event_count *event, int64_t patience)
{
    return (struct wait){.event = event, .patience = patience};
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

/* For a change that notifies this PE's own event count. */
#define WAIT_UNTIL(condition)                                                                      \
    for (struct wait wait = wait_for(job.event, FOREVER); !(condition);)                           \
    wait_step(&wait)

/* The same, until @wait's patience runs out. Yields whether the condition came to hold. */
#define WAIT_FOR(wait, condition)                                                                  \
    ({                                                                                             \
        bool holds;                                                                                \
        for (bool patient = true; !(holds = (condition)) && patient;)                              \
            patient = wait_step(wait);                                                             \
        holds;                                                                                     \
    })

/* Says that the call @name has waited long for @whom. */
void report_long_wait(const char *name, const char *whom);
