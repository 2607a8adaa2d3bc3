/* examples/spmv.c in MPI, with persistent sends and receives for the halo. */
#include "../../examples/common.h"
#include "../../examples/spmv/problem.h"

#include <mpi.h>

struct plan {
    uint32_t packed_size, *index;
    double *packed, *halo;
    int request_count;
    MPI_Request *requests;
};

static struct plan make_plan(const struct part *part, int npes)
{
    size_t n = (size_t)npes, most = n * part->local.rows;
    int *needed = zeroed(3 * n, sizeof(int)), *wanted = needed + n, *from = wanted + n;
    struct plan plan = {.index = zeroed(most, sizeof(uint32_t)),
                        .packed = zeroed(most, sizeof(double)),
                        .halo = zeroed(part->halo_size, sizeof(double)),
                        .requests = zeroed(2 * n, sizeof(MPI_Request))};

    for (int pe = 0; pe < npes; pe++)
        needed[pe] = (int)(part->halo_start[pe + 1] - part->halo_start[pe]);
    MPI_Alltoall(needed, 1, MPI_INT, wanted, 1, MPI_INT, MPI_COMM_WORLD);
    for (int pe = 0; pe < npes; pe++) {
        from[pe] = (int)plan.packed_size;
        plan.packed_size += (uint32_t)wanted[pe];
        if (needed[pe])
            MPI_Recv_init(plan.halo + part->halo_start[pe], needed[pe], MPI_DOUBLE, pe, 0,
                          MPI_COMM_WORLD, &plan.requests[plan.request_count++]);
        if (wanted[pe])
            MPI_Send_init(plan.packed + from[pe], wanted[pe], MPI_DOUBLE, pe, 0, MPI_COMM_WORLD,
                          &plan.requests[plan.request_count++]);
    }
    MPI_Alltoallv(part->halo_source, needed, (const int *)part->halo_start, MPI_UINT32_T,
                  plan.index, wanted, from, MPI_UINT32_T, MPI_COMM_WORLD);
    free(needed);
    return plan;
}

static void free_plan(struct plan *plan)
{
    for (int i = 0; i < plan->request_count; i++)
        MPI_Request_free(&plan->requests[i]);
    free(plan->requests);
    free(plan->halo);
    free(plan->packed);
    free(plan->index);
}

int main(void)
{
    int me, npes;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &npes);
    struct part part = make_part((unsigned)me, (unsigned)npes);
    struct plan plan = make_plan(&part, npes);
    double *x = zeroed(part.local.rows, sizeof(*x)), *y = zeroed(part.local.rows, sizeof(*y));
    MPI_Status *statuses = zeroed((size_t)plan.request_count, sizeof(*statuses));

    first_operand(&part, x);
    MPI_Barrier(MPI_COMM_WORLD);

    double start = now_ms();
    for (unsigned step = 0; step < STEPS; step++) {
        double *result = y;

        gather(plan.packed, x, plan.index, plan.packed_size);
        MPI_Startall(plan.request_count, plan.requests);
        multiply(y, &part.local, x);
        MPI_Waitall(plan.request_count, plan.requests, statuses);
        multiply_add(y, &part.remote, plan.halo);
        y = x;
        x = result;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double elapsed = now_ms() - start;

    uint64_t wrong = count_wrong(&part, x);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    int status = me == 0 ? report(wrong, (unsigned)npes, "MPI", elapsed) : 0;

    free(statuses);
    free(x);
    free(y);
    free_plan(&plan);
    free_part(&part);
    MPI_Finalize();
    return status;
}
