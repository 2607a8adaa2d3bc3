/* Allocation. OpenSHMEM stays out: its allocator neither zeroes memory nor gives it back. */
#include "workload.h"

static size_t size;

static void allocate_and_release(size_t repeats)
{
    for (size_t i = 0; i < repeats; i++) {
        struct region region = team_allocate(size);
        volatile char *byte = region.base + size / 2;

        *byte = 1;
        check(*byte == 1, "a new region");
        team_release(region);
    }
}

/* Allocate size bytes among the first members PEs, touch one, and release. */
CASE(allocate)
{
    unsigned members = (unsigned)option("members", npes);
    double figure;

    size = option("size", 1 << 20);
    choose_team(members);
    figure = time_together(allocate_and_release, members);
    choose_team(npes);
    return figure;
}
