/* The lifeline alone, as a ring of one PE. */
#include "core/lifeline.h"
#include "core/heap.h"
#include "core/settings.h"

#include <criterion/criterion.h>

static void start_ring(void)
{
    uint64_t id;

    cr_assert_eq(random_fill(&id, sizeof(id)), 0);
    cr_assert_eq(lifeline_listen_locally(id), 0);
    cr_assert_eq(lifeline_start(id, NULL), 0);
}

/* What a program does when it calls rofi_init() again after a failure. */
Test(lifeline, finishes_after_a_dropped_start, .timeout = 10)
{
    job.npes = 1;
    cr_assert_eq(settings_load(NULL, NULL), 0);
    cr_assert_eq(heap_create(1, 16 * MIB), 0);
    start_ring();
    lifeline_drop();
    start_ring();
    lifeline_finish();
    cr_assert(job.closing);
    heap_destroy();
}
