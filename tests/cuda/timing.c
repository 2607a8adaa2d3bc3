/* Times device transfers between two PEs of one host, beside what the driver alone can do. */
#include "tests/scenarios/gpu.h"

#define PUT_SIZE (256 * MIB)
#define EXCHANGE_SIZE (8 * MIB)
#define SAMPLES 21

static char *own, *shared, *staging;
static uint64_t *arrived, exchanges;
static void *stream;

static void copy(void *to, const void *from, size_t size)
{
    CU(cuMemcpyAsync, to, from, size, stream);
    CU(cuStreamSynchronize, stream);
}

static void put(void)
{
    OK(rofi_put(shared, own, PUT_SIZE, right, 0));
    OK(rofi_wait());
}

static void bare_copy(void)
{
    copy(rofi_ptr(shared, right), own, PUT_SIZE);
}

static void put_and_await(size_t size)
{
    OK(rofi_put_signal(shared, own, size, arrived, 1, ROFI_ATOMIC_OP_SUM, right, 0));
    await_count(arrived, ++exchanges);
}

static void direct_exchange(void)
{
    put_and_await(EXCHANGE_SIZE);
    OK(rofi_wait());
}

/* The fastest staging: straight into the neighbour's pinned buffer, with no copy by the CPU. */
static void staged_exchange(void)
{
    char *slot = staging + exchanges % 2 * EXCHANGE_SIZE;

    copy(rofi_ptr(slot, right), own, EXCHANGE_SIZE);
    put_and_await(0);
    copy(shared, slot, EXCHANGE_SIZE);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_seconds(void (*operation)(void))
{
    double samples[SAMPLES];

    for (int i = 0; i < SAMPLES; i++) {
        double start = now();

        operation();
        samples[i] = now() - start;
    }
    qsort(samples, SAMPLES, sizeof *samples, by_value);
    return samples[SAMPLES / 2];
}

static void time_put(void)
{
    double bare = median_seconds(bare_copy), ours = median_seconds(put);

    printf("256 MiB put: %.1f GB/s, %.0f%% of a bare copy's %.1f GB/s (the goal is 90%%)\n",
           PUT_SIZE / ours / 1e9, 100 * bare / ours, PUT_SIZE / bare / 1e9);
}

static void time_exchange(void)
{
    double staged = median_seconds(staged_exchange);

    rofi_barrier();
    double direct = median_seconds(direct_exchange);
    if (me == 0)
        printf("8 MiB exchange: %.0f us, %.2f times as fast as staging's %.0f us (the goal is 2)\n",
               direct * 1e6, staged / direct, staged * 1e6);
}

SCENARIO(timing, .pes = {2}, .traits = DRIVEN)
{
    CHECK(npes == 2 && routed_by(right, "shm"));
    gpu_enter();
    CU(cuStreamCreate, &stream, NON_BLOCKING);
    own = device_buffer(PUT_SIZE);
    shared = device_region(PUT_SIZE);
    staging = region(2 * EXCHANGE_SIZE);
    arrived = region(sizeof *arrived);
    for (unsigned pe = 0; pe < npes; pe++)
        CU(cuMemHostRegister_v2, rofi_ptr(staging, pe), 2 * EXCHANGE_SIZE, 0);
    any_fill(own, EXCHANGE_SIZE, me);

    rofi_barrier();
    if (me == 0)
        time_put();
    rofi_barrier();
    time_exchange();
    rofi_barrier();
    CHECK(any_filled(shared, EXCHANGE_SIZE, left));

    for (unsigned pe = 0; pe < npes; pe++)
        CU(cuMemHostUnregister, rofi_ptr(staging, pe));
    device_buffer_free(own);
    CU(cuStreamDestroy_v2, stream);
    gpu_leave();
}
