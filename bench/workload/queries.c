/* rofi's calls that move no data, on one region or, with many=1, on 10,000. No peer runs these. */
#include "workload.h"

#include <stdlib.h>

#define REGIONS 10000
#define SCATTER 617

static struct region regions[REGIONS];
static void *local[REGIONS], *remote[REGIONS];

static double time_on_regions(timed_loop *loop)
{
    const size_t count = option("many", 0) ? REGIONS : 1;
    double figure;

    for (size_t i = 0; i < count; i++)
        regions[i] = team_allocate(64);
    for (size_t i = 0; i < REGIONS; i++) {
        local[i] = regions[i * SCATTER % count].base + 8;
        remote[i] = rofi_get_remote_addr(local[i], npes - 1);
    }
    figure = time_alone(loop) / REGIONS;
    for (size_t i = 0; i < count; i++)
        team_release(regions[i]);
    return figure;
}

/* A case that times an expression, which must hold for every i. */
#define QUERY(name, holds)                                                                         \
    static void ask_##name(size_t repeats)                                                         \
    {                                                                                              \
        bool correct = true;                                                                       \
        while (repeats--)                                                                          \
            for (size_t i = 0; i < REGIONS; i++)                                                   \
                correct &= (holds);                                                                \
        check(correct, #holds);                                                                    \
    }                                                                                              \
    CASE(name)                                                                                     \
    {                                                                                              \
        return time_on_regions(ask_##name);                                                        \
    }

static const uint64_t zero;

QUERY(get_id, rofi_get_id() == me)
QUERY(get_size, rofi_get_size() == npes)
QUERY(get_provider, rofi_get_provider(npes - 1) != NULL)
QUERY(last_error, rofi_last_error() != NULL)
QUERY(get_remote_addr, rofi_get_remote_addr(local[i], npes - 1) == remote[i])
QUERY(get_local_addr, rofi_get_local_addr_from_remote_addr(remote[i], npes - 1) == local[i])
QUERY(ptr, rofi_ptr(local[i], 0) == local[i])
QUERY(wait, rofi_wait() == 0)
QUERY(test, rofi_test() >= 0)
QUERY(flush, rofi_flush() == 0)
QUERY(wait_until, rofi_wait_until(&zero, ROFI_DATATYPE_UINT64, ROFI_CMP_EQ, &zero, 0) == 0)
QUERY(probe, rofi_probe(NULL, NULL, 0) == -1)
QUERY(has_atomics, rofi_has_atomics() == 1)
QUERY(query_atomic, !rofi_query_atomic(ROFI_DATATYPE_DOUBLE, ROFI_ATOMIC_OP_SUM))
QUERY(query_fetch_atomic, !rofi_query_fetch_atomic(ROFI_DATATYPE_DOUBLE, ROFI_ATOMIC_OP_READ))
QUERY(query_compare_atomic, !rofi_query_compare_atomic(ROFI_DATATYPE_INT8, ROFI_ATOMIC_OP_CSWAP))
