/* Barriers, broadcast, allgather and allreduce. */
#include <math.h>

#include "tests/scenarios/collectives.h"
#include "tests/scenarios/reference.h"

unsigned nth_member(uint64_t members, size_t index)
{
    for (index %= (size_t)__builtin_popcountll(members); index; index--)
        members &= members - 1;
    return (unsigned)__builtin_ctzll(members);
}

/* NULL and the full list are the same set, so half of the PEs pass each. */
static const uint64_t *list_of(const struct team *team)
{
    return team->count == npes && me % 2 ? NULL : team->pes;
}

void check_broadcast(uint64_t members, size_t size, unsigned root)
{
    struct team team = team_of(members);
    char *data = buffer(size + 2);

    if (me == root)
        fill(data + 1, size, size + root + members);
    OK(rofi_broadcast(data + 1, size, root, list_of(&team), team.count));
    CHECK(filled(data + 1, size, size + root + members) && !data[0] && !data[size + 1],
          "%zu bytes from PE %u", size, root);
    free(data);
}

void check_allgather(uint64_t members, size_t size, bool in_place)
{
    struct team team = team_of(members);
    char *all = buffer(team.count * size + 2), *apart = buffer(size);
    size_t rank = (size_t)__builtin_popcountll(members & ((1ULL << me) - 1));
    char *mine = in_place ? all + 1 + rank * size : apart;

    fill(mine, size, size + me + members);
    OK(rofi_allgather(all + 1, mine, size, list_of(&team), team.count));
    for (size_t i = 0; i < team.count; i++)
        CHECK(filled(all + 1 + i * size, size, size + nth_member(members, i) + members),
              "block %zu of %zu bytes", i, size);
    CHECK(!all[0] && !all[team.count * size + 1]);
    free(all);
    free(apart);
}

/* The order of combining may decide the sign of a zero; adding 0 takes that sign away. */
static void drop_signs_of_zeros(char *elements, size_t count, rofi_datatype_t type)
{
    char *zeros = buffer(count * element_size(type));

    if (!is_integer(type))
        reference_apply(elements, zeros, NULL, count, type, ROFI_ATOMIC_OP_SUM);
    free(zeros);
}

void check_allreduce(uint64_t members, size_t count, rofi_datatype_t type, rofi_atomic_op_t op,
                     bool in_place)
{
    struct team team = team_of(members);
    size_t size = count * element_size(type);
    char *space = buffer(3 * size + 2), *mine = space + 1, *expected = mine + size;
    char *result = expected + size;

    for (size_t i = 0; i < team.count; i++) {
        uint64_t random = nth_member(members, i) * 1000ULL + count + op;

        random_elements(i ? result : expected, count, type, &random);
        if (i)
            reference_apply(expected, result, NULL, count, type, op);
        if (nth_member(members, i) == me)
            memcpy(mine, i ? result : expected, size);
    }
    memcpy(result, mine, size);
    OK(rofi_allreduce(result, in_place ? result : mine, count, type, op, list_of(&team),
                      team.count));
    drop_signs_of_zeros(result, count, type);
    drop_signs_of_zeros(expected, count, type);
    CHECK(!memcmp(result, expected, size) && !result[size], "type %d, operation %d, count %zu",
          type, op, count);
    free(space);
}

static void check_all_three(uint64_t members, size_t size, size_t round)
{
    check_broadcast(members, size, nth_member(members, round));
    check_allgather(members, size, round % 2);
    check_allreduce(members, (size + 7) / 8, ROFI_DATATYPE_INT64, ROFI_ATOMIC_OP_SUM, round % 3);
}

static void check_barriers(uint64_t members, uint64_t *counter, size_t rounds)
{
    struct team team = team_of(members);

    for (size_t round = 1; round <= rounds; round++) {
        if (round <= team.count && me == nth_member(members, round))
            sleep_ms(5);
        for (size_t i = 0; i < team.count; i++)
            start_atomic(counter, &(uint64_t){1}, NULL, NULL, 1, ROFI_DATATYPE_UINT64,
                         ROFI_ATOMIC_OP_SUM, team.pes[i]);
        if (team.count == npes && (round + me) % 3 == 0)
            rofi_barrier();
        else
            OK(rofi_sub_barrier(list_of(&team), team.count));
        uint64_t seen = LOAD(counter);
        CHECK(seen >= round * team.count && seen < (round + 1) * team.count, "round %zu", round);
    }
}

SCENARIO(barrier_holds_everyone, .pes = {1, 2, 3, 5, 8})
{
    uint64_t *counter = region(8);

    check_barriers(everyone(), counter, scaled(200));
    for (size_t i = 0; i < scaled(quick_or_long(200, 1000)); i++)
        rofi_barrier();
    retire(counter);
}

SCENARIO(collectives_at_any_size, .pes = {1, 2, 3, 5, 8})
{
    const size_t sizes[] = {0,    1,    7,    8,     33,    56,    57,    255,   257,
                            1000, 4096, 4097, 16385, 32768, 32769, 65536, 70001, 300007};

    for (size_t i = 0; i < LENGTH(sizes); i++)
        check_all_three(everyone(), sizes[i], i);
    check_all_three(everyone(), scaled(npes > 3 ? MIB : 5 * MIB) + 3, 1);
    for (unsigned root = 0; root < npes; root++)
        check_broadcast(everyone(), 100, root);
    /* One root can run far ahead of the others. */
    for (size_t i = 0; i < scaled(1000); i++)
        check_broadcast(everyone(), i % 200, 0);
    OK(rofi_broadcast(NULL, 0, 0, NULL, 0));
    OK(rofi_allgather(NULL, NULL, 0, NULL, 0));
    OK(rofi_allreduce(NULL, NULL, 0, ROFI_DATATYPE_INT8, ROFI_ATOMIC_OP_SUM, NULL, 0));
}

SCENARIO(every_reduction_matches_the_reference, .pes = {2, 5})
{
    for (unsigned i = 0; i < TYPE_COUNT * (ROFI_ATOMIC_OP_BXOR + 1); i += stride()) {
        rofi_datatype_t type = i % TYPE_COUNT;
        rofi_atomic_op_t op = i / TYPE_COUNT;

        if (makes_sense(type, op))
            check_allreduce(everyone(), i % 7 ? 41 : scaled(5000), type, op, i % 2);
    }
}

static void check_same_bits(size_t count, rofi_atomic_op_t op)
{
    float *mine = region(count * sizeof *mine), *theirs = buffer(count * sizeof *mine);
    uint64_t random = me;

    for (size_t i = 0; i < count; i++) {
        uint64_t dice = next_random(&random) % 1000;

        mine[i] = op == ROFI_ATOMIC_OP_SUM ? 1.0F / (float)(dice + 1)
                                           : (float[]){0.0F, -0.0F, NAN}[dice % 3];
    }
    OK(rofi_allreduce(mine, mine, count, ROFI_DATATYPE_FLOAT, op, NULL, 0));
    rofi_barrier();
    OK(rofi_iget(theirs, mine, count * sizeof *mine, right, 0));
    CHECK(!memcmp((void *)mine, (void *)theirs, count * sizeof *mine), "count %zu", count);
    retire(mine);
    free(theirs);
}

/* These sums depend on their grouping, and these maxima on the order of the operands. */
SCENARIO(reductions_give_everyone_the_same_bits, .pes = {3, 8})
{
    for (size_t count = 1; count <= scaled(300000); count *= 23) {
        check_same_bits(count, ROFI_ATOMIC_OP_SUM);
        check_same_bits(count, ROFI_ATOMIC_OP_MAX);
    }
}

SCENARIO(collectives_on_subsets, .pes = {3, 5, 8})
{
    uint64_t *counters = region(scaled(30) * 8), random = npes;

    for (size_t round = 0; round < scaled(30); round++) {
        uint64_t drawn = next_random(&random);
        uint64_t members = (has(drawn, me) ? drawn : ~drawn) & everyone();

        check_all_three(members, round % 10 == 1 ? 200001 : round * round * 5, round);
        check_barriers(members, counters + round, 2);
    }
    retire(counters);
}

static void use_own_member_set(unsigned thread, void *counters)
{
    uint64_t members = everyone() & (uint64_t[]){~0ULL, ~1ULL, ~2ULL, 0x33}[thread];

    for (size_t round = 0; has(members, me) && round < scaled(30); round++)
        check_all_three(members, round % 10 == 1 ? 100001 : round * 9, round);
    if (has(members, me))
        check_barriers(members, (uint64_t *)counters + thread, scaled(30));
}

SCENARIO(collectives_from_several_threads, .pes = {3, 5})
{
    void *counters = region(4 * sizeof(uint64_t));

    in_threads(4, use_own_member_set, counters);
    retire(counters);
}

/* Each PE starts the sequences in another order, so one that blocks the others hangs. */
static void use_own_sequence(unsigned thread, void *finished)
{
    _Atomic unsigned *count = finished;

    SPIN_UNTIL(me != 0 || *count == thread);
    sleep_ms(me == 0 ? 0 : 10 * (4 - thread));
    if (thread == 0)
        rofi_barrier();
    if (thread == 1)
        OK(rofi_release(region(100)));
    if (thread == 2)
        check_all_three(everyone(), 100, 0);
    if (thread == 3 && me == 0)
        for (unsigned pe = 1; pe < npes; pe++)
            OK(rofi_send(pe, NULL, 0, 0));
    if (thread == 3 && me != 0)
        OK(rofi_recv(NULL, 0, 0));
    ++*count;
}

SCENARIO(a_blocked_thread_stalls_no_other, .pes = {3})
{
    _Atomic unsigned finished = 0;

    in_threads(4, use_own_sequence, (void *)&finished);
    CHECK(finished == 4);
}

static void share_the_sequences(unsigned thread, void *unused)
{
    (void)thread, (void)unused;
    for (size_t round = 0; round < scaled(100); round++) {
        rofi_barrier();
        check_allgather(everyone(), 24, false);
        OK(rofi_release(region(100)));
    }
}

SCENARIO(threads_in_one_sequence_take_turns, .pes = {2})
{
    in_threads(3, share_the_sequences, NULL);
}

/* One PE departs from the others in @way. Whoever succeeds must hold what it asked for. */
static int mismatch(unsigned way, size_t size, unsigned odd_one, char *data, char *all)
{
    bool odd = me == odd_one;
    unsigned root = way == 1 && odd ? me : 0;
    size_t own = way % 3 == 0 && odd ? size / 2 : size;

    if (way < 3) {
        fill(data, size, me);
        int status = rofi_broadcast(way == 2 && odd ? NULL : data, own, root, NULL, 0);
        CHECK(status || filled(data, own, root), "way %u", way);
        CHECK(status || me == root || way == 1 || (!odd && odd_one != root), "way %u", way);
        return status;
    }
    if (way <= 5 && (way < 5 || odd))
        return rofi_allgather(all, way == 4 && odd ? NULL : data, own, NULL, 0);
    return rofi_allreduce(all, data, own / 8,
                          way == 7 && odd ? ROFI_DATATYPE_DOUBLE : ROFI_DATATYPE_INT64,
                          way == 8 && odd ? ROFI_ATOMIC_OP_MAX : ROFI_ATOMIC_OP_SUM, NULL, 0);
}

SCENARIO(mismatched_members_accept_no_wrong_data, .pes = {2, 3, 4, 5})
{
    const size_t sizes[] = {16, 6000, 40000, 400000};
    char *data = buffer(sizes[3]), *all = buffer(npes * sizes[3]);

    for (unsigned i = 0; i < 9 * LENGTH(sizes) * 2; i += stride()) {
        unsigned way = i % 9, odd_one = i / 9 % 2 ? npes - 1 : 0;

        /* More members in different calls can wait on each other, as in any library. */
        if (way == 5 && npes > 2)
            continue;
        capture_stderr();
        int failed = -mismatch(way, sizes[i / 18], odd_one, data, all), failures = 0;
        const char *printed = captured_stderr();

        CHECK(failed ? errno == EINVAL && *printed : way < 3 && !*printed, "way %u", way);
        OK(rofi_allreduce(&failures, &failed, 1, ROFI_DATATYPE_INT32, ROFI_ATOMIC_OP_SUM, NULL, 0));
        /* Two roots that each send need not notice each other. */
        CHECK(failures || way == 1, "way %u", way);
        check_all_three(everyone(), 100, i);
    }
    free(data);
    free(all);
}
