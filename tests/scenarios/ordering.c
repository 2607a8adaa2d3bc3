/* When operations take effect, in what order, and what completing them means. */
#include "tests/scenarios/scenario.h"

/* Either side of each size at which a route may change its method. */
static const size_t sizes[] = {8, 24, 256, 264, 4 * KIB, 16 * KIB + 8, 70 * KIB, 520 * KIB};
#define LARGEST sizes[LENGTH(sizes) - 1]

static size_t size_for(size_t round)
{
    return sizes[round % LENGTH(sizes)];
}

static size_t rounds(size_t per_size)
{
    return scaled(per_size) * LENGTH(sizes);
}

/* The last PE is on another host than PE 0 when there are several. */
static unsigned partner(void)
{
    return me == 0 ? npes - 1 : 0;
}

static bool in_pair(void)
{
    return me == 0 || me == npes - 1;
}

SCENARIO(writes_arrive_while_both_sides_spin, .pes = {2})
{
    uint64_t *shared = region(LARGEST), *count = region(8), *data = buffer(LARGEST), one = 1;

    for (size_t round = 1; in_pair() && round <= rounds(4); round++) {
        size_t last = size_for(round) / 8 - 1;

        if (me == 0) {
            data[last] = round;
            OK(rofi_put(shared, data, size_for(round), partner(), 0));
            SPIN_UNTIL(LOAD(count) == round);
        } else {
            SPIN_UNTIL(LOAD(shared + last) == round);
            OK(rofi_atomic_op(count, &one, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, 0));
        }
    }
    retire(shared);
    retire(count);
    free(data);
}

SCENARIO(end_of_a_burst_arrives_unaided, .pes = {2})
{
    const size_t burst = 300;
    uint64_t *shared = region(burst * 8);

    for (size_t round = 1; round <= scaled(20); round++) {
        for (size_t i = 0; i < burst; i++)
            set_flag(shared + i, round, right);
        SPIN_UNTIL(LOAD(shared + burst - 1) >= round);
    }
    retire(shared);
}

SCENARIO(gets_finish_unaided, .pes = {2})
{
    char *shared = region(LARGEST), *data = buffer(LARGEST);
    uint64_t *done = region(8);

    fill(shared, LARGEST, me);
    rofi_barrier();
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        memset(data, 0, LARGEST);
        OK(rofi_get(data, shared, sizes[i], right, 0));
        SPIN_UNTIL(filled(data, sizes[i], right));
        OK(rofi_wait());
    }
    set_flag(done, 1, right);
    SPIN_UNTIL(LOAD(done));
    retire(shared);
    retire(done);
    free(data);
}

SCENARIO(later_writes_win, .pes = {2})
{
    uint64_t *shared = region(LARGEST), *first = buffer(LARGEST), *second = buffer(LARGEST);
    uint64_t *seen = buffer(LARGEST), *expected = buffer(LARGEST), one = 1;

    for (size_t round = 0; round < rounds(16); round++) {
        size_t before = size_for(round), after = size_for(round / LENGTH(sizes) + round * 3);
        size_t both = before > after ? before : after, last = before / 8 - 1;

        fill(first, before, round);
        fill(second, after, ~round);
        OK(rofi_put(shared, first, before, right, 0));
        OK(rofi_atomic_op(shared + last, &one, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, right));
        OK(rofi_put(shared, second, after, right, 0));
        OK(rofi_put_signal(NULL, NULL, 0, shared, 2, ROFI_ATOMIC_OP_SUM, right, 0));
        OK(rofi_get(seen, shared, both, right, 0));
        OK(rofi_wait());

        memcpy(expected, first, before);
        expected[last] += 1;
        memcpy(expected, second, after);
        expected[0] += 2;
        CHECK(!memcmp(seen, expected, both), "%zu bytes, then %zu", before, after);
    }
    retire(shared);
    free(first);
    free(second);
    free(seen);
    free(expected);
}

static void announce(char *shared, const char *data, uint64_t *flag, size_t round)
{
    rofi_atomic_op_t op = round % 5 == 3 ? ROFI_ATOMIC_OP_SUM : ROFI_ATOMIC_OP_WRITE;
    uint64_t value = op == ROFI_ATOMIC_OP_SUM ? 1 : round;

    if (round % 5 >= 3) {
        OK(rofi_put_signal(shared, data, size_for(round), flag, value, op, right, 0));
        return;
    }
    OK(rofi_put(shared, data, size_for(round), right, 0));
    if (round % 5)
        set_flag(flag, round, right);
    else
        OK(rofi_atomic_op(flag, &value, 1, ROFI_DATATYPE_UINT64, op, right));
}

SCENARIO(flags_and_signals_follow_their_data, .pes = {1, 2, 3})
{
    char *shared = region(LARGEST), *data = buffer(LARGEST);
    uint64_t *flag = region(8);

    for (size_t round = 1; round <= rounds(25); round++) {
        size_t size = size_for(round);

        fill(data, size, round + me);
        announce(shared, data, flag, round);
        SPIN_UNTIL(LOAD(flag) == round);
        CHECK(filled(shared, size, round + left), "round %zu, %zu bytes", round, size);
        rofi_barrier();
    }
    retire(shared);
    retire(flag);
    free(data);
}

struct relay {
    uint64_t *shared;
    _Atomic size_t turn;
    size_t turns;
};

/* Two threads take turns to write rising values; a third watches the ones that arrive. */
static void relay(unsigned thread, void *context)
{
    struct relay *state = context;

    for (size_t turn = thread; thread < 2 && turn < state->turns; turn += 2) {
        SPIN_UNTIL(state->turn == turn);
        set_flag(state->shared, turn + 1, right);
        state->turn++;
    }
    for (uint64_t seen = 0, before = 0; thread == 2 && seen < state->turns; before = seen) {
        seen = LOAD(state->shared);
        CHECK(seen >= before, "%lu came after %lu", seen, before);
        sched_yield();
    }
}

SCENARIO(order_holds_across_threads, .pes = {2})
{
    struct relay state = {.shared = region(8), .turns = scaled(2000)};

    in_threads(3, relay, &state);
    rofi_barrier();
    CHECK(*state.shared == state.turns);
    retire(state.shared);
}

/* Reads the @width bytes before @end and, unless they are 0, clears them in the same step. */
static uint64_t take_tail(char *end, size_t width)
{
    void *tail = end - width;

    switch (width) {
    case 1:
        return LOAD((uint8_t *)tail) ? atomic_exchange((_Atomic uint8_t *)tail, 0) : 0;
    case 2:
        return LOAD((uint16_t *)tail) ? atomic_exchange((_Atomic uint16_t *)tail, 0) : 0;
    case 4:
        return LOAD((uint32_t *)tail) ? atomic_exchange((_Atomic uint32_t *)tail, 0) : 0;
    default:
        return LOAD((uint64_t *)tail) ? atomic_exchange((_Atomic uint64_t *)tail, 0) : 0;
    }
}

SCENARIO(tail_lands_last_whole_and_once, .pes = {2})
{
    char *shared = region(LARGEST + 16), *data = buffer(LARGEST + 16), *copy = buffer(LARGEST + 16);

    for (size_t round = 0; round < rounds(64); round++) {
        size_t width = (size_t)1 << (round + round / LENGTH(sizes)) % 4, start = round % 7;
        size_t end = size_for(round) + width, body = end - width - start;
        uint64_t tail = 0;

        fill(data + start, end - start, round);
        rofi_barrier();
        if (me == 0)
            OK(rofi_put(shared + start, data + start, end - start, partner(), 0));
        /* Without yielding at first, so as to catch the put half done. */
        for (size_t spins = 0; me == npes - 1 && !(tail = take_tail(shared + end, width)); spins++)
            if (spins > 20000)
                sched_yield();
        if (me == npes - 1) {
            CHECK(shared[start] && shared[start + body - 1], "the tail came first");
            memcpy(copy, shared + start, body);
            CHECK(!memcmp(copy, data + start, body), "the tail overtook %zu bytes", body);
            CHECK(!memcmp(&tail, data + end - width, width), "a tail of %zu tore", width);
        }
        rofi_barrier();
        CHECK(all_bytes(shared + end - width, width, 0), "the tail was stored again");
        memset(shared, 0, end);
    }
    retire(shared);
    free(data);
    free(copy);
}

SCENARIO(small_sources_are_copied_at_once, .pes = {2})
{
    enum { SLOT = 256, OPERANDS = 600 };
    char *slots = region(SLOT * SLOT), *bulk = region(LARGEST), *data = buffer(LARGEST);
    uint64_t *sums = region(OPERANDS * 8), source[OPERANDS];

    /* This keeps the route busy, so that what follows has to queue. */
    OK(rofi_put(bulk, data, LARGEST, right, 0));
    for (size_t size = 1; size <= SLOT; size++) {
        fill(source, size, size);
        OK(rofi_put(slots + (size - 1) * SLOT, source, size, right, 0));
    }
    fill(source, sizeof source, 0);
    OK(rofi_atomic_op(sums, source, OPERANDS, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, right));
    explicit_bzero(source, sizeof source);
    rofi_barrier();
    for (size_t size = 1; size <= SLOT; size++)
        CHECK(filled(slots + (size - 1) * SLOT, size, size), "%zu bytes", size);
    CHECK(filled(sums, sizeof source, 0));
    retire(slots);
    retire(bulk);
    retire(sums);
    free(data);
}

static void put_and_complete(char *shared, const char *data, size_t round, unsigned pe)
{
    size_t way = round % 5;
    char byte;

    OK((way == 0 ? rofi_iput : rofi_put)(shared, data, size_for(round), pe, 0));
    if (way == 1)
        OK(rofi_wait());
    if (way == 2)
        OK(rofi_iput(NULL, NULL, 0, pe, 0));
    if (way == 3)
        OK(rofi_iget(&byte, shared + LARGEST, 1, pe, 0));
    if (way == 4)
        SPIN_UNTIL(rofi_test() == 1);
}

/* PE 1 is the witness: nothing orders its get behind PE 0's put except completion. */
SCENARIO(completed_puts_are_visible_to_others, .pes = {3})
{
    char *shared = region(LARGEST + 1), *data = buffer(LARGEST);
    uint64_t *flag = region(8);

    for (size_t round = 1; round <= rounds(15); round++) {
        if (me == 0) {
            fill(data, size_for(round), round);
            put_and_complete(shared, data, round, npes - 1);
            memset(data, 0, size_for(round));
            OK(rofi_iput(flag, &round, 8, 1, 0));
        } else if (me == 1) {
            SPIN_UNTIL(LOAD(flag) == round);
            OK(rofi_iget(data, shared, size_for(round), npes - 1, 0));
            CHECK(filled(data, size_for(round), round), "round %zu", round);
        }
        rofi_barrier();
    }
    retire(shared);
    retire(flag);
    free(data);
}

struct fetch {
    char *shared, *data;
};

static void start_get(unsigned thread, void *context)
{
    const struct fetch *fetch = context;

    OK(rofi_get(fetch->data + thread * LARGEST, fetch->shared, LARGEST, right, 0));
}

SCENARIO(completion_covers_every_thread, .pes = {2})
{
    struct fetch fetch = {region(LARGEST), buffer(2 * LARGEST)};

    fill(fetch.shared, LARGEST, me);
    rofi_barrier();
    CHECK(rofi_test() == 1);
    for (size_t round = 0; round < 4 * scaled(8); round++) {
        memset(fetch.data, 0, 2 * LARGEST);
        in_threads(2, start_get, &fetch);
        OK(rofi_flush());
        if (round % 4 == 0)
            OK(rofi_wait());
        if (round % 4 == 1)
            rofi_barrier();
        if (round % 4 == 2)
            OK(rofi_sub_barrier((uint64_t[]){me}, 1));
        if (round % 4 == 3)
            SPIN_UNTIL(rofi_test() == 1);
        CHECK(fetch.data[2 * LARGEST - 1] && filled(fetch.data, LARGEST, right) &&
                  filled(fetch.data + LARGEST, LARGEST, right),
              "round %zu", round);
    }
    retire(fetch.shared);
    free(fetch.data);
}

SCENARIO(finit_completes_operations, .pes = {4}, .traits = OWN_INIT)
{
    join();
    char *source = region(LARGEST), *sink = region(LARGEST), *data = buffer(2 * LARGEST);

    fill(source, LARGEST, me);
    rofi_barrier();
    if (me == 1)
        sleep_ms(100);
    for (unsigned pe = 0; pe < npes; pe++) {
        OK(rofi_put(sink, data + LARGEST, LARGEST, pe, 0));
        OK(rofi_put(sink, data + LARGEST, 8, pe, 0));
    }
    OK(rofi_get(data, source, LARGEST, right, 0));
    leave();
    CHECK(filled(data, LARGEST, right));
    free(data);
}
