#include "tests/stress/round.h"

#include <stdbool.h>

#define WORDS ((size_t)1 << 17) /* large enough for RDMA */
#define BYTES (WORDS * sizeof(uint64_t))
#define U64 ROFI_DATATYPE_UINT64
#define SUM ROFI_ATOMIC_OP_SUM
/* A refused call changes nothing, so it can be made again. */
#define INSIST(call) CHECK((call) == 0 || (call) == 0)

static unsigned me, npes, left, right;
static uint64_t rounds, data[WORDS];

static void fill(unsigned pe)
{
    for (size_t i = 0; i < WORDS; i++)
        data[i] = rounds << 40 | (uint64_t)pe << 20 | i;
}

static bool filled(const uint64_t *words, unsigned pe)
{
    for (size_t i = 0; i < WORDS; i++)
        if (words[i] != (rounds << 40 | (uint64_t)pe << 20 | i))
            return false;
    return true;
}

static uint64_t *allocate(size_t size, unsigned long flags, const uint64_t *pes, uint64_t count)
{
    void *region = NULL;
    uint64_t failed = (pes ? rofi_sub_alloc(size, flags, &region, pes, count)
                           : rofi_alloc(size, flags, &region)) != 0;
    uint64_t failures;

    INSIST(rofi_allreduce(&failures, &failed, 1, U64, SUM, pes, count));
    CHECK(failures == failed * count);
    if (failed)
        CHECK((pes ? rofi_sub_alloc(size, flags, &region, pes, count)
                   : rofi_alloc(size, flags, &region)) == 0);
    return region;
}

static void transfer(uint64_t *large, uint64_t *small)
{
    uint64_t *signal = small, *counter = small + 1, *word = small + 2, one = 1, ticket = npes, seen;

    fill(me);
    INSIST(rofi_put(word, &rounds, sizeof rounds, right, 0));
    INSIST(rofi_put_signal(large, data, BYTES, signal, 1, SUM, right, 0));
    INSIST(rofi_atomic_fetch(counter, &one, &ticket, 1, U64, SUM, 0));
    INSIST(rofi_wait_until(signal, U64, ROFI_CMP_EQ, &one, -1));
    CHECK(filled(large, left) && *word == rounds);
    rofi_barrier();
    CHECK(ticket < npes && *counter == (me ? 0 : npes));
    fill(left);
    INSIST(rofi_iget(&seen, word, sizeof seen, left, 0));
    INSIST(rofi_iget(data, large, BYTES, right, 0));
    CHECK(seen == rounds && filled(data, me));
}

static void exchange(void)
{
    uint64_t *all = calloc(npes, sizeof *all), own = me;

    fill(me);
    INSIST(rofi_send(right, data, BYTES, 0));
    INSIST(rofi_recv(data, BYTES, 0));
    CHECK(filled(data, left));
    INSIST(rofi_broadcast(data, BYTES, 0, NULL, 0));
    CHECK(filled(data, npes - 1) && all);
    INSIST(rofi_allgather(all, &own, sizeof own, NULL, 0));
    for (unsigned pe = 0; pe < npes; pe++)
        CHECK(all[pe] == pe);
    free(all);
}

void run_round(void)
{
    me = rofi_get_id();
    npes = rofi_get_size();
    left = (me + npes - 1) % npes;
    right = (me + 1) % npes;
    rounds++;

    uint64_t *large = allocate(BYTES, ROFI_ALLOC_POPULATE, NULL, npes);
    uint64_t *small = allocate(3 * sizeof *small, 0, NULL, npes), pair[] = {me, me ^ 1};
    transfer(large, small);
    INSIST(rofi_release(large));
    INSIST(rofi_release(small));
    exchange();
    if (pair[1] < npes) {
        uint64_t *shared = allocate(sizeof *shared, 0, pair, 2);

        INSIST(rofi_iput(shared, pair, sizeof *shared, me ^ 1, 0));
        INSIST(rofi_sub_barrier(pair, 2));
        CHECK(*shared == pair[1]);
        INSIST(rofi_sub_release(shared, pair, 2));
    }
    rofi_barrier();
}
