/* Jobs whose costs tests/growth.c compares between sizes. They may have more than MAX_PES PEs. */
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <sys/socket.h>
#include <time.h>

#include "tests/scenarios/scenario.h"

static _Atomic unsigned launcher_gets, start_up_sends;
static _Atomic bool starting, finishing;
static _Atomic pid_t first_told;

/* The process at the other end of a local stream, or 0. */
static pid_t peer_of(int fd)
{
    struct ucred peer = {0};

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

/* Takes the place of the C library's, for the library under test too. */
ssize_t send(int fd, const void *data, size_t size, int flags)
{
    static const char get[] = "cmd=get ";
    Dl_info caller;

    start_up_sends += starting && dladdr(__builtin_return_address(0), &caller) &&
                      strstr(caller.dli_fname, "librofi");
    for (const char *at = data, *end = at + size;
         starting && (at = memmem(at, (size_t)(end - at), get, strlen(get))); at++)
        launcher_gets++;
    if (finishing)
        atomic_compare_exchange_strong(&first_told, &(pid_t){0}, peer_of(fd));
    return sendto(fd, data, size, flags, NULL, 0);
}

static unsigned count_descriptors(void)
{
    DIR *list = opendir("/proc/self/fd");
    unsigned count = 0;

    CHECK(list);
    for (const struct dirent *entry; (entry = readdir(list));)
        count += entry->d_name[0] != '.';
    closedir(list);
    return count - 1;
}

static size_t allocated_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

static int pe_of(pid_t pid, const pid_t *pids)
{
    for (unsigned pe = 0; pe < npes; pe++)
        if (pids[pe] == pid)
            return (int)pe;
    return -1;
}

/* Returns what malloc has handed out by then. */
static size_t start_counted(void)
{
    starting = true;
    OK(rofi_init(NULL, NULL));
    starting = false;
    me = rofi_get_id();
    npes = rofi_get_size();
    return allocated_bytes();
}

/* Allocates, exchanges data with the next PE and with one far away, reduces and releases. */
static void work(void)
{
    const size_t size = 20 * KIB;
    const unsigned distances[] = {1, npes / 2};
    char *shared = region(2 * size), *data = buffer(size);
    uint64_t own = me, sum;

    fill(data, size, me);
    for (size_t i = 0; i < LENGTH(distances); i++)
        OK(rofi_put(shared + i * size, data, size, (me + distances[i]) % npes, 0));
    rofi_barrier();
    for (size_t i = 0; i < LENGTH(distances); i++)
        CHECK(filled(shared + i * size, size, (me + npes - distances[i]) % npes));
    OK(rofi_allreduce(&sum, &own, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, NULL, 0));
    CHECK(sum == (uint64_t)npes * (npes - 1) / 2);
    retire(shared);
    rofi_barrier();
    free(data);
}

/* Each PE prints: its number, gets, descriptors, bytes, whom it told first in finit, its links. */
SCENARIO(costs, .pes = {2}, .traits = DRIVEN | OWN_INIT)
{
    char links[1024] = "";

    if (*argument)
        drop_privileges();

    size_t bytes = start_counted();

    work();

    unsigned descriptors = count_descriptors();
    pid_t *pids = buffer(npes * sizeof *pids), own = getpid();
    OK(rofi_allgather(pids, &own, sizeof own, NULL, 0));
    for (int fd = 0; fd < 200; fd++)
        if (peer_of(fd) != own && pe_of(peer_of(fd), pids) >= 0)
            sprintf(links + strlen(links), " %d", pe_of(peer_of(fd), pids));
    finishing = true;
    leave();
    printf("%u %u %u %zu %d%s\n", me, launcher_gets, descriptors, bytes, pe_of(first_told, pids),
           links);
    free(pids);
}

/* At one moment, which PE 0 prints in microseconds. The others are waiting for a message. */
static void kill_soon(bool victim)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec expiry = {.it_value.tv_sec = time(NULL) + 3};
    timer_t timer;

    OK(rofi_broadcast(&expiry, sizeof expiry, 0, NULL, 0));
    if (me == 0)
        printf("killed at %ld000000\n", expiry.it_value.tv_sec);
    CHECK(!victim || !(timer_create(CLOCK_REALTIME, &event, &timer) ||
                       timer_settime(timer, TIMER_ABSTIME, &expiry, NULL)));
    CHECK(rofi_recv(NULL, 0, 0) == 1, "nobody sends");
}

/* Prints what the costliest PE needed. Then it finishes, or kills "one" PE or "all". */
SCENARIO(large_job, .pes = {2}, .traits = DRIVEN | OWN_INIT)
{
    size_t bytes = start_counted();

    work();

    uint64_t cost[] = {launcher_gets, start_up_sends, count_descriptors(), bytes / KIB,
                       process_status("RssAnon")};
    OK(rofi_allreduce(cost, cost, LENGTH(cost), ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_MAX, NULL, 0));
    if (me == 0)
        printf("%u PEs: gets %lu messages %lu descriptors %lu malloc %lu KiB private %lu KiB\n",
               npes, cost[0], cost[1], cost[2], cost[3], cost[4]);
    if (*argument)
        kill_soon(me == npes / 3 || !strcmp(argument, "all"));
    leave();
}
