/* What the fuzz targets share. `tests/long fuzz` builds and runs them. */
#pragma once

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/types.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Makes a connection whose ends[0] reads @data, and then end of file. */
static inline void connect_to_input(int ends[2], const uint8_t *data, size_t size)
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ||
        send(ends[1], data, size, 0) != (ssize_t)size || shutdown(ends[1], SHUT_WR))
        abort();
}
