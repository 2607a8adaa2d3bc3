/* The library's one stream, in the context that first needs it. Addresses are unified. */
#include "cuda/driver.h"

struct signal {
    char *target;
    rofi_atomic_op_t op;
    uint64_t value;
    unsigned pe;
};

_Atomic uint64_t device_work; /* the number of the latest work, until that is seen to be done */

static struct {
    struct lock lock; /* for its creation */
    void *context, *_Atomic stream;
    _Atomic uint64_t started;
} own;

#define ON_STREAM(call) (need_stream() ?: IN_CONTEXT(own.context, call))

static int need_stream(void)
{
    void *stream;
    int code = 0;

    if (own.stream)
        return 0;
    lock_take(&own.lock);
    if (!own.stream && !(code = driver_context(&own.context)) &&
        !(code = IN_CONTEXT(own.context, cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING))))
        own.stream = stream;
    lock_drop(&own.lock);
    return code;
}

static void must_succeed(int code)
{
    if (code)
        job_fail("a transfer of device memory was lost: %s", driver_error(code));
}

/* After the work is on the stream, so that whoever sees the number waits for the work. */
static void note_work(void)
{
    atomic_store(&device_work, atomic_fetch_add(&own.started, 1) + 1);
}

static bool settle(bool wait)
{
    uint64_t work = atomic_load(&device_work);
    int code =
        wait ? ON_STREAM(cuStreamSynchronize(own.stream)) : ON_STREAM(cuStreamQuery(own.stream));

    if (code == CUDA_ERROR_NOT_READY)
        return false;
    must_succeed(code);
    atomic_compare_exchange_strong(&device_work, &work, 0); /* unless there is more by now */
    return true;
}

void device_finish(void)
{
    settle(true);
}

bool device_idle(void)
{
    return settle(false);
}

/* Unlike a copy, a fill runs on the device that has the memory, which may not be the stream's. */
int device_zero(void *context, void *address, size_t size)
{
    void *stream;
    int code = need_stream(); /* now, or the network's thread would make it on the wrong device */

    if (code || (code = IN_CONTEXT(context, cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING))))
        return code;
    if (!(code = IN_CONTEXT(context, cuMemsetD8Async(address, 0, size, stream))))
        code = IN_CONTEXT(context, cuStreamSynchronize(stream));
    IN_CONTEXT(context, cuStreamDestroy_v2(stream));
    return code;
}

static void start_copy(void *to, const void *from, size_t size)
{
    if (size)
        must_succeed(ON_STREAM(cuMemcpyAsync(to, from, size, own.stream)));
}

void device_copy(void *to, const void *from, size_t size)
{
    start_copy(to, from, size);
    device_finish();
}

/* The driver's copies must not overlap, and a PE's transfer to itself may. */
static void copy_through_host(char *to, const char *from, size_t size)
{
    size_t step = MIN(size, 4 * MIB);
    char *buffer = must_allocate(step);

    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, step);

        size_t at = to < from ? done : size - done - part;
        device_copy(buffer, from + at, part);
        device_copy(to + at, buffer, part);
    }
    free(buffer);
}

void device_transfer(char *to, const char *from, size_t size, bool to_device, bool later)
{
    if (overlap(to, size, from, size)) {
        copy_through_host(to, from, size);
    } else if (later) {
        start_copy(to, from, size);
        note_work();
    } else if (to_device) {
        device_copy(to, from, size);
    } else { /* host memory may be polled, so its tail still comes last */
        size_t tail = tail_size((uintptr_t)to, size), body = size - tail;
        char last[sizeof(uint64_t)];

        start_copy(to, from, body);
        device_copy(last, from + body, tail);
        apply_put(to + body, last, tail);
    }
}

/* Runs on a thread of the driver's. */
static void deliver(void *argument)
{
    struct signal *signal = argument;

    apply_atomic(signal->target, &(struct atomic){ROFI_DATATYPE_UINT64, signal->op, 1,
                                                  .value = (char *)&signal->value});
    bell_ring(&control_of(signal->pe)->bell);
    free(signal);
}

void device_start_signal(char *target, const struct atomic *atomic, unsigned pe)
{
    struct signal *signal = must_allocate(sizeof(*signal));

    *signal = (struct signal){target, atomic->op, *(const uint64_t *)atomic->value, pe};
    must_succeed(ON_STREAM(cuLaunchHostFunc(own.stream, deliver, signal)));
    note_work();
}

void device_pin(void *address, size_t size, bool pinned)
{
    if (pinned)
        ON_STREAM(cuMemHostRegister_v2(address, size, CU_MEMHOSTREGISTER_PORTABLE));
    else
        ON_STREAM(cuMemHostUnregister(address));
}

void device_stop(void)
{
    if (own.stream)
        IN_CONTEXT(own.context, cuStreamDestroy_v2(own.stream));
    own.stream = NULL;
}
