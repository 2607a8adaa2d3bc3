/*
 * Who makes progress. Callers that wait do it themselves, and meanwhile the progress thread only
 * looks in once a tick: one that watched the network too would triple their latency.
 */
#include "verbs/network.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TICK (400 * MICROSECOND)
#define IDLE_TICK (100 * MILLISECOND) /* some providers' descriptors can miss an event */
#define RESTLESS 50000                /* wake-ups in a second */
#define TIME_SLICE (100 * MICROSECOND)

static struct {
    pthread_t thread;
    int wake_fd;
    _Atomic bool running;
    _Atomic bool polled; /* by a caller, since the thread last looked */
    _Atomic bool deaf;   /* the thread sleeps without watching the network */
    _Atomic uint64_t events;
    bool dozing;    /* the thread sleeps for longer than a tick; under net.lock */
    bool work_left; /* by a caller, since the thread last looked; under net.lock */
} progress;

static bool work(void)
{
    if (!make_progress())
        return false;
    store_relaxed(&progress.events, load_relaxed(&progress.events) + 1);
    bell_ring(&own_control()->bell);
    return true;
}

uint64_t fabric_events(void)
{
    return load_relaxed(&progress.events);
}

bool fabric_poll(void)
{
    store_relaxed(&progress.polled, true);
    /* Polling must not starve a thread that has something to send. */
    if (load_relaxed(&net.lock.sleepers) || !lock_try(&net.lock))
        return false;
    net.polls++;

    bool worked = work();
    /* The thread went to sleep on a queue that was idle; what is left now needs its attention. */
    if (progress.dozing)
        progress_soon();
    lock_drop(&net.lock);
    return worked;
}

void progress_soon(void)
{
    progress.work_left = true;
    if (progress.dozing)
        eventfd_write(progress.wake_fd, 1);
    progress.dozing = false;
}

void fabric_hand_over(void)
{
    store_relaxed(&progress.polled, false);
    if (atomic_exchange(&progress.deaf, false))
        eventfd_write(progress.wake_fd, 1);
}

/* A short slice lets the thread preempt a computing one at once (Linux 6.12 and later). */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attr;

    if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) == 0 && attr.policy == SCHED_OTHER) {
        attr.runtime = TIME_SLICE;
        syscall(SYS_sched_setattr, 0, &attr, 0);
    }
}

static void sleep_for(int64_t time, bool watching)
{
    struct pollfd fds[] = {{progress.wake_fd, POLLIN, 0},
                           {watching ? endpoint_fd() : -1, POLLIN, 0}};
    eventfd_t count;

    store_relaxed(&progress.deaf, !watching);
    if (ppoll(fds, 2, &(struct timespec){0, time}, NULL) > 0 && fds[0].revents)
        eventfd_read(progress.wake_fd, &count);
    store_relaxed(&progress.deaf, false);
}

/* Does all there is to do. Returns how long the thread may then sleep on the network. */
static int64_t serve(void)
{
    int64_t time = 0;

    lock_take(&net.lock);
    if (!work() && endpoint_may_sleep()) {
        progress.dozing = !progress.work_left && !net.active.count && endpoint_fd() >= 0;
        progress.work_left = false;
        time = progress.dozing ? IDLE_TICK : TICK;
    }
    lock_drop(&net.lock);
    if (load_relaxed(&net.lock.sleepers)) /* steady traffic must not starve callers */
        sched_yield();
    return time;
}

static void *run(void *unused)
{
    unsigned idle_wakes = 0;

    ask_for_short_slices();
    for (int64_t audited = now(); atomic_load(&progress.running);) {
        if (now() - audited >= SECOND) {
            lock_take(&net.lock);
            audit();
            /* Woken all the time for nothing: a connection that the provider cannot accept. */
            if (idle_wakes > RESTLESS && !net.closing)
                audit_resources();
            lock_drop(&net.lock);
            audited = now();
            idle_wakes = 0;
        }
        if (!atomic_exchange(&progress.polled, false)) {
            uint64_t events = fabric_events();
            int64_t time = serve();

            idle_wakes = events == fabric_events() ? idle_wakes + 1 : 0;
            if (time)
                sleep_for(time, true);
            continue;
        }
        if (lock_try(&net.lock)) {
            work();
            lock_drop(&net.lock);
        }
        sleep_for(TICK, false);
    }
    return unused;
}

int fabric_start(void)
{
    progress.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (progress.wake_fd < 0)
        return FAIL_SYSTEM("cannot open an event descriptor");
    atomic_store(&progress.running, true);

    int err = thread_start(&progress.thread, run, "rofi-progress");
    if (err) {
        atomic_store(&progress.running, false);
        close(progress.wake_fd);
    }
    return err;
}

void fabric_stop(void)
{
    if (!atomic_exchange(&progress.running, false))
        return;
    net.closing = true;
    eventfd_write(progress.wake_fd, 1);
    pthread_join(progress.thread, NULL);
    close(progress.wake_fd);
}
