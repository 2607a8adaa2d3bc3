/* The floor of a copy that two cores share: each PE moves half of it, with nothing to arrange. */
#include "workload.h"

#define SHORT_PART (256 << 10)

static struct region source, sink;
static size_t half, part;

static void copy_halves(size_t repeats)
{
    for (size_t i = 0; i < repeats; i++) {
        for (size_t at = me * half; at < (me + 1) * half; at += part)
            if (me == 0)
                put(place_in(sink, at), source.base + at, part, 1);
            else
                get(sink.base + at, place_in(source, at), part, 0);
        barrier();
    }
}

/* In one call or in short ones, whichever is faster: memcpy picks its method by the length. */
CASE(halves)
{
    half = option("size", 0) / 2;
    source = zeroed_region(2 * half);
    sink = zeroed_region(2 * half);
    fill(source.base, 2 * half, me);
    part = half;

    double whole = time_together(copy_halves, 2);
    part = SHORT_PART;

    double in_parts = time_together(copy_halves, 2);
    check(me == 0 || is_filled(sink.base, 2 * half, 0), "the halves");
    team_release(source);
    team_release(sink);
    return fmin(whole, in_parts);
}
