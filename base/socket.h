/* The sockets that start-up and the failure detector use. */
#pragma once

#include "base/base.h"

#include <netinet/in.h>
#include <poll.h>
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

/* Raises the soft limit on descriptors, if it is too low for @count more. */
void allow_descriptors(unsigned count);

/* poll() that no signal cuts short. */
int poll_until(struct pollfd *fds, size_t count, int64_t deadline);

/* Each returns a stream socket, or -1 with errno set. */
int listen_at(const struct sockaddr *address, socklen_t length);
int listen_everywhere(in_port_t port); /* in network order; 0 asks for any */
int connect_until(const struct sockaddr *address, socklen_t length, int64_t deadline);
int connect_start(const struct sockaddr *address, socklen_t length); /* with keep_alive() */

/* For when poll() has reported on a socket from connect_start(). Returns 0 or an errno value. */
int connect_finish(int fd);

/*
 * Fails the connection once its host has answered nothing for ROFI_TIMEOUT. The kernel answers for
 * a slow or stopped PE. A Unix socket ignores this.
 */
void keep_alive(int fd);

/* If this fails, the other end sees the connection close. */
bool send_all(int fd, const void *data, size_t size);
/* Returns false if the connection ends first, or the deadline passes. */
bool receive_all(int fd, void *data, size_t size, int64_t deadline);
