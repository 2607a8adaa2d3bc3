/* Socket addresses, as start-up passes them around. */
#pragma once

#include "core/base.h"

#include <netinet/in.h>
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

const char *ip_text(const struct sockaddr *address, char text[ADDRESS_TEXT]);

/* An abstract name: it is no file, and only this host's network namespace can reach it. */
socklen_t local_address(struct sockaddr_un *address, const char *purpose, uint64_t id);

/* Returns a connected stream socket, or -1 with errno set. */
int connect_in_time(const struct sockaddr *address, socklen_t length);
