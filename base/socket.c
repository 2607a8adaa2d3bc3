#include "base/socket.h"

#include "base/settings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#define CONNECT_RETRIES 3 /* which take 15 to 20 s; the kernel answers, however slow the PE is */

const char *ip_text(const struct sockaddr *address, char text[ADDRESS_TEXT])
{
    return getnameinfo(address, ip_length(address), text, ADDRESS_TEXT, NULL, 0, NI_NUMERICHOST)
               ? "its address"
               : text;
}

socklen_t local_address(struct sockaddr_un *address, const char *purpose, uint64_t id)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                          "rofi-%s-%016" PRIx64, purpose, id);
    return (socklen_t)(sizeof(sa_family_t) + 1 + (size_t)length);
}

void allow_descriptors(unsigned count)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < 2 * (rlim_t)count) {
        limit.rlim_cur = MIN(limit.rlim_cur + count, limit.rlim_max);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int poll_until(struct pollfd *fds, size_t count, int64_t deadline)
{
    int ready;

    do {
        int64_t left = MAX(deadline - now(), 0);
        struct timespec limit = {left / SECOND, left % SECOND};

        ready = ppoll(fds, count, deadline == FOREVER ? NULL : &limit, NULL);
    } while (ready < 0 && errno == EINTR);
    if (ready < 0 && errno == EINVAL) /* more entries than the process may have descriptors */
        errno = EMFILE;
    return ready;
}

static int open_stream(const struct sockaddr *address)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    /* Lets a job listen on the port of one that has just ended, and on both IP families. */
    if (fd >= 0 && address->sa_family != AF_UNIX)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd >= 0 && address->sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return fd;
}

static int give_up(int fd, int err)
{
    close(fd);
    errno = err;
    return -1;
}

int listen_at(const struct sockaddr *address, socklen_t length)
{
    int fd = open_stream(address);

    if (fd >= 0 && (bind(fd, address, length) || listen(fd, SOMAXCONN)))
        return give_up(fd, errno);
    return fd;
}

int listen_everywhere(in_port_t port)
{
    union ip_address v6 = {.v6 = {AF_INET6, .sin6_port = port}},
                     v4 = {.v4 = {AF_INET, .sin_port = port}};
    int fd = listen_at(&v6.any, sizeof(v6.v6));

    return fd >= 0 || errno == EADDRINUSE ? fd
                                          : listen_at(&v4.any, sizeof(v4.v4)); /* IPv6 is off */
}

int connect_start(const struct sockaddr *address, socklen_t length)
{
    int fd = open_stream(address);

    if (fd < 0)
        return -1;
    keep_alive(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){CONNECT_RETRIES}, sizeof(int));
    /* A local socket has no call in progress: with a full backlog, it must wait here. */
    if (address->sa_family == AF_UNIX && fcntl(fd, F_SETFL, 0))
        return give_up(fd, errno);
    if (TEMP_FAILURE_RETRY(connect(fd, address, length)) && errno != EINPROGRESS)
        return give_up(fd, errno);
    return fd;
}

/* TCP does this if nobody listens at a local port, and the kernel picks that very port. */
static bool is_connected_to_itself(int fd)
{
    union ip_address own = {0}, peer = {0};

    return !getsockname(fd, &own.any, &(socklen_t){sizeof(own)}) && own.any.sa_family != AF_UNIX &&
           !getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)}) &&
           !memcmp(&own.any, &peer.any, ip_length(&own.any));
}

int connect_finish(int fd)
{
    int cause = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof(cause)}) ||
        fcntl(fd, F_SETFL, 0))
        return errno;
    return cause ?: is_connected_to_itself(fd) ? ECONNREFUSED : 0;
}

int connect_until(const struct sockaddr *address, socklen_t length, int64_t deadline)
{
    int fd = connect_start(address, length);

    if (fd < 0)
        return -1;

    int ready = poll_until(&(struct pollfd){fd, POLLOUT, 0}, 1, deadline);
    int cause = ready > 0 ? connect_finish(fd) : ready ? errno : ETIMEDOUT;
    return cause ? give_up(fd, cause) : fd;
}

void keep_alive(int fd)
{
    int on = 1, interval = (int)MIN(MAX(settings.timeout / SECOND / 10, 1), 60);
    int limit_ms = (int)(settings.timeout / MILLISECOND) + interval * 1000;

    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &interval, sizeof(interval));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof(interval));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit_ms, sizeof(limit_ms));
}

bool send_all(int fd, const void *data, size_t size)
{
    for (const char *at = data, *end = at + size; at < end;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(fd, at, (size_t)(end - at), MSG_NOSIGNAL));

        if (sent < 0) {
            int err = errno;

            shutdown(fd, SHUT_WR); /* or the other end would wait for the rest */
            errno = err;
            return false;
        }
        at += sent;
    }
    return true;
}

bool receive_all(int fd, void *data, size_t size, int64_t deadline)
{
    for (char *at = data, *end = at + size; at < end;) {
        if (deadline != FOREVER && poll_until(&(struct pollfd){fd, POLLIN, 0}, 1, deadline) <= 0)
            return false;

        ssize_t received = TEMP_FAILURE_RETRY(recv(fd, at, (size_t)(end - at), 0));
        if (received <= 0)
            return false;
        at += received;
    }
    return true;
}
