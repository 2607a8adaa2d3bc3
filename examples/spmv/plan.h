/*
 * The halo exchange: who sends what to whom, found at run time. The halo and the packed elements
 * may be on a GPU, since only puts touch them here.
 */
#ifndef SPMV_PLAN_H
#define SPMV_PLAN_H

#include "problem.h"

struct plan {
    const struct part *part;
    uint32_t packed_size;
    uint32_t *index; /* the elements of x to pack, for all PEs together */
    struct route {
        uint32_t from, count; /* in the packed elements */
        uint32_t to;          /* in that PE's halo */
    } * route;                /* by PE */
    double *halo[2];          /* for even and odd steps */
    uint64_t *arrived;        /* by PE: how many steps' elements it has delivered here */
};

/* Collective. @flags are those of rofi_alloc(), for the halo. */
struct plan make_plan(const struct part *part, unsigned long flags);
void free_plan(struct plan *plan);

/*
 * Starts sending @packed, the elements of x at plan->index. Alternate between two such buffers:
 * once the next step's exchange has finished, every neighbour has had this one.
 */
void start_exchange(const struct plan *plan, const double *packed, uint64_t step);

/* Returns this step's halo, once it is here. */
const double *finish_exchange(const struct plan *plan, uint64_t step);

#endif
