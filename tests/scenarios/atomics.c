/* Atomics give the reference's results, and lose nothing under contention. */
#include <math.h>

#include "tests/scenarios/reference.h"

/* The operands are unaligned, which only the target may not be. */
static void check_against_reference(char *shared, size_t count, rofi_datatype_t type,
                                    rofi_atomic_op_t op, bool fetch)
{
    size_t size = count * element_size(type), span = size + LARGEST_ELEMENT;
    char *space = buffer(5 * span + 1), *value = space + 1, *compare = value + span;
    char *result = compare + span, *expected = result + span, *actual = expected + span;
    uint64_t random = (me * TYPE_COUNT + type) * OP_COUNT + op;

    random_elements(expected, count + 1, type, &random);
    random_elements(value, count + 1, type, &random);
    random_elements(compare, count + 1, type, &random);
    OK(rofi_put(shared, expected, span, right, 0));
    start_atomic(shared, value, compare, fetch ? result : NULL, count, type, op, right);
    OK(rofi_get(actual, shared, span, right, 0));
    OK(rofi_wait());
    CHECK(!fetch || !memcmp(result, expected, size), "fetch: type %d, operation %d", type, op);
    CHECK(all_bytes(result + size, LARGEST_ELEMENT, 0));
    reference_apply(expected, value, compare, count, type, op);
    CHECK(!memcmp(actual, expected, span), "type %d, operation %d, count %zu", type, op, count);
    free(space);
}

SCENARIO(every_atomic_matches_the_reference, .pes = {1, 2})
{
    const size_t counts[] = {1, 301};
    char *shared = region(8 * KIB);

    for (size_t i = 0; i < LENGTH(counts) * TYPE_COUNT * OP_COUNT; i += stride()) {
        rofi_datatype_t type = i % TYPE_COUNT;
        rofi_atomic_op_t op = i / TYPE_COUNT % OP_COUNT;
        size_t count = counts[i / TYPE_COUNT / OP_COUNT];

        if (makes_sense(type, op))
            check_against_reference(shared + element_size(type), count, type, op, true);
        if (makes_sense(type, op) && !takes_compare(op) && op != ROFI_ATOMIC_OP_READ)
            check_against_reference(shared + element_size(type), count, type, op, false);
    }
    retire(shared);
}

SCENARIO(atomics_of_any_count, .pes = {2})
{
    size_t count = scaled(100000) + 1;
    char *shared = region((count + 1) * LARGEST_ELEMENT);

    check_against_reference(shared, 0, ROFI_DATATYPE_INT32, ROFI_ATOMIC_OP_SUM, true);
    check_against_reference(shared, count, ROFI_DATATYPE_INT8, ROFI_ATOMIC_OP_SUM, false);
    check_against_reference(shared, count, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_READ, true);
    check_against_reference(shared, count, ROFI_DATATYPE_DOUBLE_COMPLEX, ROFI_ATOMIC_OP_CSWAP,
                            true);
    retire(shared);
}

/* Here comparing values and comparing bits disagree. */
SCENARIO(atomics_on_signed_zeros_and_nans, .pes = {2})
{
    const double odd[] = {0.0, -0.0, NAN, 1.0, INFINITY};
    const size_t kinds = LENGTH(odd);
    double *shared = region(sizeof *shared);

    for (size_t i = 0; i < OP_COUNT * kinds * kinds; i += stride()) {
        rofi_atomic_op_t op = i / kinds / kinds;
        double target = odd[i % kinds], compare = odd[i / kinds % kinds], old, actual;
        double value = takes_compare(op) ? 7 : compare;

        if (!makes_sense(ROFI_DATATYPE_DOUBLE, op))
            continue;
        OK(rofi_put(shared, &target, sizeof target, right, 0));
        start_atomic(shared, &value, &compare, &old, 1, ROFI_DATATYPE_DOUBLE, op, right);
        OK(rofi_iget(&actual, shared, sizeof actual, right, 0));
        OK(rofi_wait());
        reference_apply(&target, &value, &compare, 1, ROFI_DATATYPE_DOUBLE, op);
        CHECK(isnan(target) ? isnan(actual)
                            : actual == target && !signbit(actual) == !signbit(target),
              "operation %d on %g with %g gave %g", op, old, compare, actual);
    }
    retire(shared);
}

SCENARIO(queries_agree_with_the_calls, .pes = {1})
{
    char *shared = region(LARGEST_ELEMENT), operand[LARGEST_ELEMENT] = {0}, old[LARGEST_ELEMENT];

    CHECK(rofi_has_atomics() == 1);
    for (unsigned i = 0; i < TYPE_COUNT * OP_COUNT; i++) {
        rofi_datatype_t type = i % TYPE_COUNT;
        rofi_atomic_op_t op = i / TYPE_COUNT;
        bool fetches = makes_sense(type, op) && !takes_compare(op);

        if (fetches && op != ROFI_ATOMIC_OP_READ) {
            OK(rofi_query_atomic(type, op));
        } else {
            DECLINED(ENOTSUP, rofi_query_atomic(type, op));
            REFUSED(ENOTSUP, rofi_atomic_op(shared, operand, 1, type, op, right));
        }
        if (fetches) {
            OK(rofi_query_fetch_atomic(type, op));
        } else {
            DECLINED(ENOTSUP, rofi_query_fetch_atomic(type, op));
            REFUSED(ENOTSUP, rofi_atomic_fetch(shared, operand, old, 1, type, op, right));
        }
        if (makes_sense(type, op) && takes_compare(op)) {
            OK(rofi_query_compare_atomic(type, op));
        } else {
            DECLINED(ENOTSUP, rofi_query_compare_atomic(type, op));
            REFUSED(ENOTSUP,
                    rofi_compare_atomic(shared, operand, operand, old, 1, type, op, right));
        }
    }
    DECLINED(EINVAL, rofi_query_atomic(TYPE_COUNT, ROFI_ATOMIC_OP_SUM));
    DECLINED(EINVAL, rofi_query_fetch_atomic(ROFI_DATATYPE_INT8, OP_COUNT));
    DECLINED(EINVAL, rofi_query_compare_atomic((rofi_datatype_t)-1, ROFI_ATOMIC_OP_CSWAP));
    retire(shared);
}

struct contest {
    uint64_t *counter; /* followed by a count of the threads that have finished */
    char *sums;        /* one element of each type */
    size_t rounds;
    uint64_t by_owner;
};

static void contend(unsigned thread, void *context)
{
    struct contest *contest = context;
    char one[LARGEST_ELEMENT];

    while (thread == 2 && me == 0 && LOAD(contest->counter + 1) < 2ULL * npes) {
        for (int i = 0; i < 1000; i++, contest->by_owner++)
            atomic_fetch_add((_Atomic uint64_t *)contest->counter, 1);
        sched_yield();
    }
    if (thread == 2)
        return;
    for (size_t i = 0; i < contest->rounds * TYPE_COUNT; i++) {
        rofi_datatype_t type = i / contest->rounds;

        set_element(one, type, 1);
        start_atomic(contest->sums + type * LARGEST_ELEMENT, one, NULL, NULL, 1, type,
                     ROFI_ATOMIC_OP_SUM, 0);
        start_atomic(contest->counter, &(uint64_t){1}, NULL, NULL, 1, ROFI_DATATYPE_UINT64,
                     ROFI_ATOMIC_OP_SUM, 0);
    }
    OK(rofi_put_signal(NULL, NULL, 0, contest->counter + 1, 1, ROFI_ATOMIC_OP_SUM, 0, 0));
}

SCENARIO(contended_atomics_lose_nothing, .pes = {2, 4})
{
    struct contest contest = {region(16), region(TYPE_COUNT * LARGEST_ELEMENT), scaled(8000) + 1,
                              0};
    size_t each = contest.rounds * 2 * npes;
    char expected[LARGEST_ELEMENT];

    in_threads(3, contend, &contest);
    rofi_barrier();
    CHECK(me || *contest.counter == each * TYPE_COUNT + contest.by_owner);
    for (unsigned type = 0; me == 0 && type < TYPE_COUNT; type++) {
        set_element(expected, type, (int)each);
        CHECK(!memcmp(contest.sums + type * LARGEST_ELEMENT, expected, element_size(type)),
              "type %u", type);
    }
    retire(contest.counter);
    retire(contest.sums);
}

enum { ARRAY = 203 };

struct arrays {
    uint32_t *sums;
    _Atomic uint64_t fetched; /* the total of all values that came back */
    size_t rounds;
};

/* The owner adds to one element at a time, and the others to many at once. */
static void add_to_array(unsigned thread, void *context)
{
    struct arrays *arrays = context;
    uint32_t ones[ARRAY], old[ARRAY];

    for (size_t i = 0; i < ARRAY; i++)
        ones[i] = 1;
    for (size_t round = 0; round < arrays->rounds; round++) {
        for (size_t i = 0; me == 0 && thread == 0 && i < ARRAY; i++)
            old[i] = atomic_fetch_add((_Atomic uint32_t *)arrays->sums + i, 1);
        if (me != 0 || thread != 0)
            start_atomic(arrays->sums, ones, NULL, old, ARRAY, ROFI_DATATYPE_UINT32,
                         ROFI_ATOMIC_OP_SUM, 0);
        OK(rofi_wait());

        uint64_t total = 0;
        for (size_t i = 0; i < ARRAY; i++)
            total += old[i];
        arrays->fetched += total;
    }
}

SCENARIO(contended_arrays_lose_nothing, .pes = {2})
{
    uint32_t *shared = region((ARRAY + 2) * sizeof(*shared));
    struct arrays arrays = {shared + 1, 0, scaled(10000)};
    uint64_t each = arrays.rounds * 2 * npes;

    in_threads(2, add_to_array, &arrays);

    uint64_t fetched = arrays.fetched;
    OK(rofi_allreduce(&fetched, &fetched, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, NULL, 0));
    CHECK(fetched == ARRAY * each * (each - 1) / 2, "a value was fetched twice");
    for (size_t i = 0; me == 0 && i < ARRAY + 2; i++)
        CHECK(shared[i] == (i == 0 || i > ARRAY ? 0 : each), "element %zu", i);
    retire(shared);
}

SCENARIO(fetch_add_hands_out_each_ticket_once, .pes = {3})
{
    size_t count = scaled(5000);
    uint64_t *next = region(8), *tickets = buffer(npes * count * 8), *mine = tickets + me * count;
    bool *taken = buffer(npes * count);

    for (size_t i = 0; i < count; i++)
        start_atomic(next, &(uint64_t){1}, NULL, mine + i, 1, ROFI_DATATYPE_UINT64,
                     ROFI_ATOMIC_OP_SUM, 0);
    OK(rofi_wait());
    OK(rofi_allgather(tickets, mine, count * 8, NULL, 0));
    for (size_t i = 0; i < npes * count; i++) {
        CHECK(tickets[i] < npes * count && !taken[tickets[i]], "ticket %lu", tickets[i]);
        CHECK(i % count == 0 || tickets[i] > tickets[i - 1], "out of issue order");
        taken[tickets[i]] = true;
    }
    retire(next);
    free(tickets);
    free(taken);
}

SCENARIO(compare_and_swap_makes_a_lock, .pes = {3})
{
    uint64_t *lock = region(16), *total = lock + 1, mine = me + 1, unlocked = 0, old, value;
    size_t rounds = scaled(200);

    for (size_t done = 0; done < rounds; sched_yield()) {
        start_atomic(lock, &mine, &unlocked, &old, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_CSWAP,
                     0);
        OK(rofi_wait());
        if (old != unlocked)
            continue;
        OK(rofi_iget(&value, total, 8, 0, 0));
        set_flag(total, value + 1, 0);
        start_atomic(lock, &unlocked, NULL, NULL, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_WRITE, 0);
        done++;
    }
    rofi_barrier();
    CHECK(me || *total == rounds * npes);
    retire(lock);
}
