/*
 * Every atomic, from PE 0 to the last PE. Options: type and op (their values in rofi.h), count,
 * fetch (0 or 1), and stream, the number started before each wait.
 */
#include "workload.h"

#include <stdlib.h>
#include <string.h>

enum { BEFORE = 6, VALUE = 3, COMPARE = 6 };

/* What one operation leaves in an element, by rofi_atomic_op_t. */
static const int after[] = {3, 6, 9, 18, 1, 1, 7, 2, 0, 5, 6, 3, 6, 3, 6, 3, 6, 2, 3};
static const size_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16};

static struct atomic atomic;
static size_t stream;

/* Both supported machines are little-endian, and a complex number starts with its real part. */
static void set_all(char *elements, int number)
{
    size_t size = sizes[atomic.type];

    memset(elements, 0, atomic.count * size);
    for (char *element = elements; element < elements + atomic.count * size; element += size)
        if (atomic.type == ROFI_DATATYPE_FLOAT || atomic.type == ROFI_DATATYPE_FLOAT_COMPLEX)
            *(float *)element = (float)number;
        else if (atomic.type > ROFI_DATATYPE_UINT64)
            *(double *)element = number;
        else
            *element = (char)number;
}

static void apply(size_t repeats)
{
    for (size_t i = 0; i < repeats; i++) {
        for (size_t j = 0; j < stream; j++)
            start_atomic(&atomic, npes - 1);
        complete(atomic.target, npes - 1);
    }
}

/* Applies the atomic once to known operands. False if the contestant lacks it. */
static bool check_once(char *target, char *expected, size_t bytes)
{
    bool missing = false;

    set_all(target, BEFORE);
    barrier();
    if (me == 0) {
        missing = !start_atomic(&atomic, npes - 1);
        complete(atomic.target, npes - 1);
    }
    if (largest(missing) > 0)
        return false;
    set_all(expected, me ? after[atomic.op] : BEFORE);
    if (me == npes - 1)
        check(!memcmp(target, expected, bytes), "an atomic's target");
    else if (me == 0 && atomic.result)
        check(!memcmp(atomic.result, expected, bytes), "an atomic's result");
    return true;
}

CASE(atomic)
{
    double figure = UNSUPPORTED;

    atomic = (struct atomic){.type = (rofi_datatype_t)option("type", ROFI_DATATYPE_UINT64),
                             .op = (rofi_atomic_op_t)option("op", ROFI_ATOMIC_OP_SUM),
                             .count = option("count", 1)};
    stream = option("stream", 1);

    size_t bytes = atomic.count * sizes[atomic.type];
    struct region region = zeroed_region((bytes + 63) / 64 * 64);
    char *value = zeroed(4 * bytes), *compare = value + bytes, *result = compare + bytes;

    set_all(value, VALUE);
    set_all(compare, COMPARE);
    atomic.target = place_in(region, 0);
    atomic.value = value;
    if (atomic.op >= ROFI_ATOMIC_OP_CSWAP && atomic.op <= ROFI_ATOMIC_OP_MSWAP)
        atomic.compare = compare;
    if (option("fetch", 1))
        atomic.result = result;
    if (check_once(region.base, result + bytes, bytes))
        figure = time_alone(apply) / (double)stream;
    team_release(region);
    free(value);
    return figure;
}
