#include "core/job.h"

struct job job;

void *must_allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory)
        job_fail("out of memory for %zu bytes of bookkeeping", size);
    return memory;
}

int thread_start(pthread_t *thread, void *(*run)(void *), const char *name)
{
    int err = WITHOUT_SIGNALS(pthread_create(thread, NULL, run, NULL));

    if (err)
        return FAIL(EIO, "cannot start a thread: %s; check `ulimit -u -v`", strerror(err));
    pthread_setname_np(*thread, name);
    return 0;
}

int random_fill(void *buffer, size_t size)
{
    return getentropy(buffer, size) ? FAIL_SYSTEM("cannot get random bytes") : 0;
}

void close_descriptor(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
