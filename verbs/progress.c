#include "verbs/progress.h"

#include "base/process.h"
#include "verbs/audit.h"
#include "verbs/outbound.h"
#include "verbs/target.h"

#include <sys/timerfd.h>

#define TICK (900 * MICROSECOND) /* ownership, and the longest sleep while work is due */
/* Moving the timer takes several microseconds in a virtual machine, so it is left until late. */
#define RENEW_WITHIN (TICK / 4)
#define SOON (50 * MICROSECOND) /* by then the caller has mostly let go of the lock */
#define AT_ONCE 1
#define IDLE_TICK (100 * MILLISECOND) /* some providers' descriptors can miss an event */
#define BLIND_POLLS 64
#define MOST_IDLE_WAKES 50000 /* wake-ups in a second */

static struct {
    pthread_t thread;
    int timer;
    _Atomic bool running;
    _Atomic int64_t owned_until; /* by callers; changed under net.lock, with the timer */
    bool idle;                   /* the thread sleeps for longer than a tick; under net.lock */
} progress;

static void wake_thread_at(int64_t time)
{
    struct itimerspec when = {.it_value = {time / SECOND, time % SECOND}};

    timerfd_settime(progress.timer, TFD_TIMER_ABSTIME, &when, NULL);
    progress.idle = false;
}

/* Each arrival is replaced at once: a batch that is early must not keep out the one that is due. */
static void post_receives(void)
{
    for (; net.receives_missing; net.receives_missing--) {
        struct request *request = request_take(&pools.large, RECEIVE, NULL);
        int err =
            endpoint_receive(request->data, pools.large.capacity, request->descriptor, request);

        if (err == -EAGAIN)
            return request_give_back(request);
        if (err)
            job_fail("%s cannot receive: %s", routes.provider, endpoint_error(-err));
    }
}

static void complete(const struct completion *done)
{
    struct request *request = done->context;

    /* Anyone can make a receive fail. If it was a peer's batch, that peer has lost a transfer. */
    if (request && request->kind == RECEIVE) {
        net.receives_missing++;
        request->size = done->err ? 0 : done->size;
        batch_arrived(request);
    } else if (done->err) {
        report_loss(request ? request->peer : NULL, done->err);
    } else if (request) {
        request_completed(request);
    } else {
        write_arrived(done->data);
    }
}

static bool work(void)
{
    struct completion done[COMPLETIONS_AT_ONCE];

    /* Both before and not after, so that a caller sees what has arrived without delay. */
    post_active();
    post_receives();

    size_t count = endpoint_poll(done);
    if (!count)
        return false;
    for (size_t i = 0; i < count; i++)
        complete(&done[i]);
    store_relaxed(&routes.events, load_relaxed(&routes.events) + 1);
    event_notify(job.event);
    return true;
}

static void own_until(int64_t time)
{
    store_relaxed(&progress.owned_until, time);
    wake_thread_at(time);
}

bool progress_as_caller(int64_t time)
{
    if (load_relaxed(&progress.owned_until) - time < RENEW_WITHIN)
        own_until(time + TICK);
    net.streamed = 0;
    return work();
}

void progress_for_stream(void)
{
    int64_t time = now();

    if (streamed_lately(time) && load_relaxed(&progress.owned_until) < time)
        own_until(time + STREAM_PAUSE);
    net.streamed = 0;
}

bool progress_try(int64_t time)
{
    /* Polling must not starve a thread that has something to send. */
    if (load_relaxed(&net.lock.sleepers) || !lock_try(&net.lock))
        return false;
    net.polls++;

    bool worked = progress_as_caller(time);
    lock_drop(&net.lock);
    return worked;
}

void progress_soon(void)
{
    /* Woken while callers own progress, the thread would go back to sleep with no timer set. */
    if (progress.idle && net.active)
        wake_thread_at(MAX(now() + SOON, load_relaxed(&progress.owned_until)));
}

static void end_ownership(void)
{
    lock_take(&net.lock);
    store_relaxed(&progress.owned_until, 0);
    wake_thread_at(AT_ONCE);
    lock_drop(&net.lock);
}

void progress_hand_over(void)
{
    if (now() < load_relaxed(&progress.owned_until))
        end_ownership();
}

static void sleep_for(int64_t time, int network_fd)
{
    struct pollfd fds[] = {{progress.timer, POLLIN, 0}, {network_fd, POLLIN, 0}};
    uint64_t expirations;

    if (ppoll(fds, 2, &(struct timespec){0, time}, NULL) > 0 && fds[0].revents)
        (void)!read(progress.timer, &expirations, sizeof(expirations));
}

/* Does all there is to do. Returns how long the thread may then sleep on the network. */
static int64_t serve(int64_t quiet_for)
{
    int64_t time = 0;
    bool worked;

    lock_take(&net.lock);
    /* A poll may move one packet of a peer's RDMA, and nothing then tells that there are more. */
    for (int polls = endpoint.fd < 0 ? BLIND_POLLS : 1; !(worked = work()) && --polls;)
        ;
    if (!worked && endpoint_may_sleep()) {
        progress.idle = !net.active && !net.receives_missing && endpoint.fd >= 0;
        /* With no descriptor to wake it, it looks again the sooner, the more recent the traffic. */
        time = progress.idle ? IDLE_TICK : endpoint.fd >= 0 ? TICK : MIN(quiet_for / 4 + 1, TICK);
    }
    lock_drop(&net.lock);
    if (load_relaxed(&net.lock.sleepers)) /* steady traffic must not starve callers */
        sched_yield();
    return time;
}

static void *run(void *unused)
{
    unsigned idle_wakes = 0;

    for (int64_t audited = now(), worked = audited; atomic_load(&progress.running);) {
        if (now() - audited >= SECOND) {
            lock_take(&net.lock);
            audit();
            /* Woken all the time for nothing: a connection that the provider cannot accept. */
            if (idle_wakes > MOST_IDLE_WAKES && !job.closing)
                audit_resources();
            lock_drop(&net.lock);
            audited = now();
            idle_wakes = 0;
        }
        if (now() < load_relaxed(&progress.owned_until)) {
            sleep_for(IDLE_TICK, -1);
            continue;
        }

        uint64_t events = load_relaxed(&routes.events);
        int64_t time = serve(now() - worked);
        idle_wakes = events == load_relaxed(&routes.events) ? idle_wakes + 1 : 0;
        if (!idle_wakes)
            worked = now();
        if (time)
            sleep_for(time, endpoint.fd);
    }
    return unused;
}

int progress_start(void)
{
    progress.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (progress.timer < 0)
        return FAIL_SYSTEM("cannot open a timer");
    atomic_store(&progress.running, true);

    int err = thread_start(&progress.thread, run, "rofi-progress");
    if (err) {
        atomic_store(&progress.running, false);
        close(progress.timer);
    }
    return err;
}

void progress_stop(void)
{
    if (!atomic_exchange(&progress.running, false))
        return;
    end_ownership();
    pthread_join(progress.thread, NULL);
    close(progress.timer);
}
