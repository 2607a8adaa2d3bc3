/* Socket addresses, as start-up passes them around. */
#pragma once

#include <inttypes.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define ADDRESS_TEXT 64

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static inline socklen_t ip_length(const struct sockaddr *address)
{
    return address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

static inline const char *ip_text(const struct sockaddr *address, char text[ADDRESS_TEXT])
{
    return getnameinfo(address, ip_length(address), text, ADDRESS_TEXT, NULL, 0, NI_NUMERICHOST)
               ? "an unknown address"
               : text;
}

/* An abstract name: it is no file, and only this host's network namespace can reach it. */
static inline socklen_t local_address(struct sockaddr_un *address, const char *purpose, uint64_t id)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                          "rofi-%s-%016" PRIx64, purpose, id);
    return (socklen_t)(sizeof(sa_family_t) + 1 + (size_t)length);
}
