/* The input is all that the only PE of a job sends to rofirun. */
#include "tests/fuzz/fuzz.h"

/* Included, because only its own variables can make the server as new. */
#include "tools/rofirun/server.c" // NOLINT(bugprone-suspicious-include)

void fail_job(int status, const char *format, ...)
{
    assert(status >= 0 && status <= 255 && *format);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];

    if (!clients)
        server_open(1);
    *clients = (struct client){0};
    waiting = gone = 0;
    connect_to_input(ends, data, size);
    server_attach(0, ends[0]);
    while (!gone)
        server_serve(0);
    assert(clients->received <= sizeof(clients->input) && server_missing_pe() < 0);
    close(ends[1]);
    return 0;
}
