/*
 * Repeated sparse matrix-vector products, with the rows partitioned over the PEs. The elements of x
 * that other PEs need travel while each PE multiplies the block that needs only its own.
 */
#include "common.h"
#include "spmv/plan.h"

#include <rofi.h>

int main(void)
{
    must(rofi_init(NULL, NULL));
    const unsigned me = rofi_get_id(), npes = rofi_get_size();
    struct part part = make_part(me, npes);
    struct plan plan = make_plan(&part, 0);
    double *x = zeroed(part.local.rows, sizeof(*x)), *y = zeroed(part.local.rows, sizeof(*y));
    double *buffers = zeroed(2 * (size_t)plan.packed_size, sizeof(*buffers));

    first_operand(&part, x);
    rofi_barrier();

    double start = now_ms();
    for (uint64_t step = 0; step < STEPS; step++) {
        double *result = y, *packed = buffers + step % 2 * plan.packed_size;

        gather(packed, x, plan.index, plan.packed_size);
        start_exchange(&plan, packed, step);
        multiply(y, &part.local, x);
        multiply_add(y, &part.remote, finish_exchange(&plan, step));
        y = x;
        x = result;
    }
    rofi_barrier();
    double elapsed = now_ms() - start;

    uint64_t wrong = count_wrong(&part, x);
    must(rofi_allreduce(&wrong, &wrong, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, NULL, 0));
    int status = me == 0 ? report(wrong, npes, rofi_get_provider(npes - 1), elapsed) : 0;

    free(buffers);
    free(x);
    free(y);
    free_plan(&plan);
    free_part(&part);
    must(rofi_finit());
    return status;
}
