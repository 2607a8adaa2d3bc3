/* Barriers, and what waiting costs. */
#include "workload.h"

#include <time.h>
#include <unistd.h>

#define WAIT_S 2

static void pass_barriers(size_t repeats)
{
    for (size_t i = 0; i < repeats; i++)
        team_barrier();
}

/* Among the first members PEs. */
CASE(barrier)
{
    unsigned members = (unsigned)option("members", npes);
    double figure;

    choose_team(members);
    figure = time_together(pass_barriers, members);
    choose_team(npes);
    return figure;
}

/* The busiest PE's share of a core while PE 0 sleeps. The others wait, or with idle=1 sleep too. */
CASE(cpu)
{
    clock_t start;

    barrier();
    start = clock();
    if (me == 0 || option("idle", 0))
        sleep(WAIT_S);
    barrier();
    return largest((double)(clock() - start) / CLOCKS_PER_SEC / WAIT_S);
}
