/* Transfer sizes for the scenarios on order and completion. */
#pragma once

#include "tests/scenarios/scenario.h"

/* Either side of each size at which a route may change its method. */
static const size_t sizes[] = {8, 24, 256, 264, 4 * KIB, 16 * KIB + 8, 70 * KIB, 520 * KIB};
#define LARGEST sizes[LENGTH(sizes) - 1]

static inline size_t size_for(size_t round)
{
    return sizes[round % LENGTH(sizes)];
}

static inline size_t rounds(size_t per_size)
{
    return scaled(per_size) * LENGTH(sizes);
}
