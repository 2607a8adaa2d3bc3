#include "core/socket.h"

#include "core/settings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <poll.h>

#define CONNECT_LIMIT (20 * SECOND) /* the kernel answers, however slow the PE is */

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

int connect_in_time(const struct sockaddr *address, socklen_t length)
{
    int64_t deadline = now() + MIN(settings.timeout, CONNECT_LIMIT);
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), err = 0;

    if (fd < 0)
        return -1;
    while (!err && connect(fd, address, length) && errno != EISCONN) {
        if (errno != EINPROGRESS && errno != EALREADY && errno != EAGAIN)
            err = errno;
        else if (now() >= deadline)
            err = ETIMEDOUT;
        else
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 100);
    }
    if (!err && fcntl(fd, F_SETFL, 0) == 0)
        return fd;
    close(fd);
    errno = err ? err : errno;
    return -1;
}
