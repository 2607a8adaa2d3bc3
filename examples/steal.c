/*
 * Work stealing. Each PE has a counter that says which of its rows is next. Whoever adds one to it
 * computes that row, and puts the result in the owner's block. The owner takes no part in a theft:
 * it is busy computing.
 */
#include "common.h"
#include "steal/problem.h"

#include <rofi.h>

static uint64_t claim(uint64_t *next, unsigned owner)
{
    const uint64_t one = 1;
    uint64_t index;

    /* The owner's own atomics are atomic against everyone else's rofi atomics. */
    if (owner == rofi_get_id())
        return __atomic_fetch_add(next, one, __ATOMIC_RELAXED);
    must(rofi_atomic_fetch(next, &one, &index, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, owner));
    must(rofi_wait());
    return index;
}

int main(void)
{
    uint64_t counts[COUNTS] = {0}, *next;
    double *block, row[COLUMNS];

    must(rofi_init(NULL, NULL));
    const unsigned me = rofi_get_id(), npes = rofi_get_size();

    must(rofi_alloc(sizeof(*next), 0, (void **)&next));
    must(rofi_alloc(rows_of(me, npes) * sizeof(row), 0, (void **)&block)); /* Sizes differ. */
    rofi_barrier();

    double start = now_ms();
    for (unsigned i = 0; i < npes; i++) {
        unsigned owner = (me + i) % npes; /* itself first */

        for (uint64_t index; (index = claim(next, owner)) < rows_of(owner, npes);) {
            compute_row(first_row(owner, npes) + index, row);
            /* A put of up to 256 bytes is copied at once, so the next row may overwrite it. */
            must(rofi_put(block + index * COLUMNS, row, sizeof(row), owner, 0));
            counts[COMPUTED]++;
            counts[STOLEN] += owner != me;
        }
    }
    rofi_barrier(); /* It completes the puts too. */
    double elapsed = now_ms() - start;

    counts[CORRECT] = count_correct(block, me, npes);
    must(rofi_allreduce(counts, counts, COUNTS, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, NULL, 0));
    int status = me == 0 ? report(counts, npes, rofi_get_provider(npes - 1), elapsed) : 0;

    must(rofi_finit());
    return status;
}
