/* Operations take effect unaided, and in order. */
#include <signal.h>
#include <sys/mman.h>

#include "tests/scenarios/sizes.h"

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

    /* One side at a time, so that no arriving traffic pushes the burst out. */
    for (size_t round = 1; in_pair() && round <= scaled(20); round++) {
        SPIN_UNTIL(LOAD(shared + burst - 1) == (me ? round : round - 1));
        sleep_ms(round % 2 * 3); /* until the library's own threads are asleep */
        for (size_t i = 0; i < burst; i++)
            set_flag(shared + i, round, partner());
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

static struct {
    char *page;
    const uint64_t *tail;
    volatile uint64_t seen;
} trap;

static void look_at_tail(int signal)
{
    (void)signal;
    trap.seen = LOAD(trap.tail);
    mprotect(trap.page, 1, PROT_READ | PROT_WRITE);
}

/* The race above needs a core for each PE. This stops the copy halfway, with a page fault. */
SCENARIO(tail_is_untouched_in_mid_copy, .pes = {1})
{
    const size_t page = (size_t)getpagesize();
    char *source = mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *shared = region(2 * MIB);
    struct sigaction saved;

    OK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = look_at_tail}, &saved));
    for (size_t size = 16; size <= MIB; size *= 2) {
        /* Only the first word of the source is on the protected page. */
        fill(source + page - 8, size, size);
        trap = (typeof(trap)){source, (uint64_t *)(shared + size - 8), 1};
        OK(mprotect(source, page, PROT_NONE));
        OK(rofi_iput(shared, source + page - 8, size, me, 0));
        CHECK(trap.seen == 0 && filled(shared, size, size), "%zu bytes", size);
    }
    OK(sigaction(SIGSEGV, &saved, NULL));
    munmap(source, 2 * MIB);
    retire(shared);
}
