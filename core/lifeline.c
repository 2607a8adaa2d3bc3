#include "core/lifeline.h"

#include "core/settings.h"
#include "core/wait.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>

#define CALLERS 16 /* connections that have yet to show the secret */
/* Lets the launcher see the PE that failed exit before those that follow it. */
#define LINGER_MS 100

enum { PREVIOUS, NEXT };
enum news { HELLO, READY, FINISHED, DIED, SILENT, FAILED, ABORTED };

struct notice {
    uint64_t secret;
    uint32_t news, pe;
    int64_t status;
};

static struct {
    int listener, link[2];
    pthread_t watcher;
    bool watching;
    _Atomic bool dropped, ending;
    _Atomic unsigned ready; /* this PE, and all those before it: two make the ring's token move */
} ring = {.listener = -1, .link = {-1, -1}};

static unsigned pe_at(int side)
{
    return (job.pe + (side == NEXT ? 1 : job.npes - 1)) % job.npes;
}

/* A failure to send shows up as a closed link. */
static void tell(int side, struct notice notice)
{
    notice.secret = job.secret;
    if (send(ring.link[side], &notice, sizeof(notice), MSG_NOSIGNAL | MSG_DONTWAIT) !=
        sizeof(notice))
        shutdown(ring.link[side], SHUT_RDWR);
}

static _Noreturn void end_job(struct notice notice, const char *cause)
{
    struct pollfd log = {STDERR_FILENO, POLLOUT, 0};

    while (atomic_exchange(&ring.ending, true))
        pause(); /* another thread is ending it, with the first cause */
    tell(PREVIOUS, notice);
    tell(NEXT, notice);
    if (cause && poll(&log, 1, 1000) > 0) /* a full pipe must not keep the job alive */
        log_error("%s; ending the job", cause);
    if (notice.pe != job.pe)
        poll(NULL, 0, LINGER_MS);
    _exit((int)notice.status);
}

void lifeline_abort(int status)
{
    end_job((struct notice){.news = ABORTED, .pe = job.pe, .status = status}, NULL);
}

void job_fail(const char *format, ...)
{
    char cause[ERROR_LENGTH];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    end_job((struct notice){.news = FAILED, .pe = job.pe, .status = 1}, cause);
}

static _Noreturn void follow(struct notice notice)
{
    static const char *const what[] = {
        [DIED] = "died, or exited without rofi_finit",
        [SILENT] = "is on a host that has answered nothing for ROFI_TIMEOUT",
        [FAILED] = "failed, and says why",
        [ABORTED] = "called rofi_abort",
    };
    char cause[ERROR_LENGTH];

    snprintf(cause, sizeof(cause), "PE %u %s", notice.pe, what[notice.news]);
    end_job(notice, notice.status ? cause : NULL);
}

static struct notice hear(int side)
{
    struct notice notice;
    ssize_t size = TEMP_FAILURE_RETRY(recv(ring.link[side], &notice, sizeof(notice), MSG_WAITALL));

    if (size == sizeof(notice) && notice.secret == job.secret && notice.news != HELLO &&
        notice.news <= ABORTED)
        return notice;

    bool silent = size < 0 && (errno == ETIMEDOUT || errno == EHOSTUNREACH || errno == ENETUNREACH);
    return (struct notice){.news = silent ? SILENT : DIED, .pe = pe_at(side), .status = 1};
}

static void pass_token(void)
{
    if (atomic_fetch_add(&ring.ready, 1) == 1 || job.pe == 0)
        tell(NEXT, (struct notice){.news = READY});
}

static void *watch(void *unused)
{
    struct pollfd links[] = {{ring.link[PREVIOUS], POLLIN, 0}, {ring.link[NEXT], POLLIN, 0}};

    for (;;) {
        if (poll(links, 2, -1) <= 0)
            continue;
        struct notice notice = hear(links[PREVIOUS].revents ? PREVIOUS : NEXT);
        if (atomic_load(&ring.dropped))
            return unused;
        if (notice.news >= DIED)
            follow(notice);
        if (notice.news == FINISHED || job.pe == 0) /* the token has been all the way round */
            break;
        pass_token();
    }
    tell(PREVIOUS, (struct notice){.news = FINISHED});
    tell(NEXT, (struct notice){.news = FINISHED});
    job.closing = true;
    bell_ring(&own_control()->bell);
    return unused;
}

void lifeline_close_sockets(void)
{
    close_descriptor(&ring.listener);
    close_descriptor(&ring.link[PREVIOUS]);
    close_descriptor(&ring.link[NEXT]);
}

static void stop_watching(void)
{
    if (ring.watching)
        pthread_join(ring.watcher, NULL);
    ring.watching = false;
    lifeline_close_sockets();
}

void lifeline_finish(void)
{
    pass_token();
    WAIT_UNTIL(job.closing || !ring.watching); /* serves the others faster than a thread would */
    stop_watching();
}

void lifeline_drop(void)
{
    if (ring.watching) {
        atomic_store(&ring.dropped, true);
        shutdown(ring.link[NEXT], SHUT_RDWR); /* wakes the watcher */
    }
    stop_watching();
}

static int listen_at(const struct sockaddr *address, socklen_t length)
{
    close_descriptor(&ring.listener);
    ring.listener = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (ring.listener < 0 || bind(ring.listener, address, length) ||
        listen(ring.listener, SOMAXCONN))
        return FAIL_SYSTEM("cannot listen for other PEs");
    return 0;
}

int lifeline_listen_locally(uint64_t id)
{
    struct sockaddr_un address;
    socklen_t length = local_address(&address, "life", id);

    return listen_at((struct sockaddr *)&address, length);
}

int lifeline_listen_on(union ip_address *address)
{
    socklen_t length = ip_length(&address->any);

    address->v4.sin_port = 0; /* in the same place for both families */
    int err = listen_at(&address->any, length);
    if (!err && getsockname(ring.listener, &address->any, &length))
        err = FAIL_SYSTEM("cannot learn the listening port");
    return err;
}

/* The kernel answers these probes for a slow or stopped PE. A Unix socket ignores the options. */
static void keep_alive(int fd)
{
    int on = 1, interval = (int)MIN(MAX(settings.timeout / SECOND / 10, 1), 60);
    int limit_ms = (int)(settings.timeout / MILLISECOND) + interval * 1000;

    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &interval, sizeof(interval));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof(interval));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit_ms, sizeof(limit_ms));
}

static int connect_to_next(uint64_t id, const union ip_address *ip)
{
    struct sockaddr_un local;
    const struct sockaddr *address = ip ? &ip->any : (struct sockaddr *)&local;
    socklen_t length = ip ? ip_length(address) : local_address(&local, "life", id);
    char text[ADDRESS_TEXT];

    ring.link[NEXT] = connect_in_time(address, length);
    if (ring.link[NEXT] < 0) {
        const char *why = strerror(errno);

        if (!ip && errno == ECONNREFUSED)
            follow((struct notice){.news = DIED, .pe = pe_at(NEXT), .status = 1});
        if (!ip || errno == EMFILE)
            return FAIL_SYSTEM("cannot connect to the next PE");
        return FAIL(EIO,
                    "cannot reach PE %u at %s: %s; "
                    "set ROFI_DOMAIN to an interface that connects all hosts",
                    pe_at(NEXT), ip_text(address, text), why);
    }
    keep_alive(ring.link[NEXT]);
    tell(NEXT, (struct notice){.news = HELLO, .pe = job.pe});
    return 0;
}

static bool says_hello(int fd)
{
    struct notice hello;

    return recv(fd, &hello, sizeof(hello), MSG_DONTWAIT) == sizeof(hello) &&
           hello.secret == job.secret && hello.news == HELLO;
}

/* Strangers may connect too. They are dropped when they speak, or to make room. */
static int accept_previous(void)
{
    struct pollfd fds[CALLERS + 2], *listener = &fds[CALLERS], *next = listener + 1;
    int err = 0;

    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = (struct pollfd){-1, POLLIN, 0};
    listener->fd = ring.listener;
    next->fd = ring.link[NEXT];
    for (unsigned calls = 0; ring.link[PREVIOUS] < 0 && !err;) {
        int ready = poll(fds, COUNT_OF(fds), -1);

        if (ready < 0 && errno == EINVAL) /* more entries than the process may have descriptors */
            errno = EMFILE;
        if (ready < 0 && errno != EINTR)
            err = FAIL_SYSTEM("cannot wait for other PEs");
        if (ready <= 0)
            continue;
        if (ready == 1 && next->revents) /* no PE can finish yet, so this is bad news */
            follow(hear(NEXT));
        for (struct pollfd *caller = fds; caller < listener; caller++) {
            if (caller->revents && ring.link[PREVIOUS] < 0 && says_hello(caller->fd)) {
                ring.link[PREVIOUS] = caller->fd;
                caller->fd = -1;
            } else if (caller->revents) {
                close_descriptor(&caller->fd);
            }
        }
        if (listener->revents && ring.link[PREVIOUS] < 0) {
            int *slot = &fds[calls++ % CALLERS].fd;

            close_descriptor(slot);
            *slot = accept4(ring.listener, NULL, NULL, SOCK_CLOEXEC);
            if (*slot < 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
                err = FAIL_SYSTEM("cannot accept a connection from another PE");
        }
    }
    for (struct pollfd *caller = fds; caller < listener; caller++)
        close_descriptor(&caller->fd);
    return err;
}

int lifeline_start(uint64_t id, const union ip_address *address)
{
    int err;

    if ((err = connect_to_next(id, address)) || (err = accept_previous()))
        return err;
    keep_alive(ring.link[PREVIOUS]);
    close_descriptor(&ring.listener);
    ring.dropped = false;
    err = thread_start(&ring.watcher, watch, "rofi-lifeline");
    ring.watching = !err;
    return err;
}
