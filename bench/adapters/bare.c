/* The floors' start-up, and their collectives: each is one message in each direction at most. */
#include "bare.h"
#include "adapter.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void start_pair(void)
{
    cpu_set_t cpus;
    unsigned rank = 0;
    pid_t child = fork();

    if (child < 0 || sched_getaffinity(0, sizeof(cpus), &cpus))
        err(1, "cannot start the second PE");
    npes = 2;
    me = child == 0;
    if (me)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && rank++ != me)
            CPU_CLR(cpu, &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus))
        err(1, "a floor needs two cores");
}

void leave(void)
{
    barrier();
    wait(NULL);
}

double largest(double value)
{
    double both[2];

    team_allgather(both, &value, sizeof(value));
    return both[0] > both[1] ? both[0] : both[1];
}

void choose_team(unsigned count)
{
    if (count != npes)
        errx(1, "a floor has no subsets");
}

void team_barrier(void)
{
    barrier();
}

void team_broadcast(void *buf, size_t size, unsigned root)
{
    if (me == root)
        send_to(!me, buf, size);
    else
        receive_from(root, buf, size);
}

void team_allgather(void *dst, const void *src, size_t size)
{
    send_to(!me, src, size);
    memcpy((char *)dst + me * size, src, size);
    receive_from(!me, (char *)dst + !me * size, size);
}

void team_sum(double *dst, const double *src, size_t count)
{
    send_to(!me, src, count * sizeof(*src));
    receive_from(!me, dst, count * sizeof(*dst));
    for (size_t i = 0; i < count; i++)
        dst[i] += src[i];
}

size_t probe_size(void)
{
    errx(1, "a floor's messages have no envelope to probe");
}
