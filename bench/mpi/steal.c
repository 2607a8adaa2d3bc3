/* examples/steal.c in MPI, with passive-target RMA. */
#include "../../examples/common.h"
#include "../../examples/steal/problem.h"

#include <mpi.h>

static MPI_Win open_window(size_t size, size_t unit, void *base)
{
    MPI_Win window;

    /* Whole cache lines: PEs' parts are adjacent, and would otherwise share one. */
    size = (size + 127) / 128 * 128;
    MPI_Win_allocate((MPI_Aint)size, (int)unit, MPI_INFO_NULL, MPI_COMM_WORLD, base, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    return window;
}

/* MPI's atomics are atomic only against each other, so the owner must use them too. */
static uint64_t claim(MPI_Win counters, unsigned owner)
{
    uint64_t one = 1, index;

    MPI_Fetch_and_op(&one, &index, MPI_UINT64_T, (int)owner, 0, MPI_SUM, counters);
    MPI_Win_flush_local((int)owner, counters);
    return index;
}

int main(void)
{
    uint64_t counts[COUNTS] = {0}, *next;
    double *block, row[COLUMNS];
    int rank, size, found;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const unsigned me = (unsigned)rank, npes = (unsigned)size;
    MPI_Win counters = open_window(sizeof(*next), sizeof(*next), &next);
    MPI_Win blocks = open_window(rows_of(me, npes) * sizeof(row), sizeof(row), &block);

    *next = 0;
    MPI_Win_sync(counters);
    MPI_Barrier(MPI_COMM_WORLD);

    double start = now_ms();
    for (unsigned i = 0; i < npes; i++) {
        unsigned owner = (me + i) % npes;

        for (uint64_t index; (index = claim(counters, owner)) < rows_of(owner, npes);) {
            compute_row(first_row(owner, npes) + index, row);
            MPI_Put(row, COLUMNS, MPI_DOUBLE, (int)owner, (MPI_Aint)index, COLUMNS, MPI_DOUBLE,
                    blocks);
            MPI_Win_flush_local((int)owner, blocks);
            /* On a network, thieves are served only while the owner is inside MPI. */
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            counts[COMPUTED]++;
            counts[STOLEN] += owner != me;
        }
    }
    MPI_Win_flush_all(blocks);
    MPI_Barrier(MPI_COMM_WORLD);
    double elapsed = now_ms() - start;

    MPI_Win_sync(blocks);
    counts[CORRECT] = count_correct(block, me, npes);
    MPI_Allreduce(MPI_IN_PLACE, counts, COUNTS, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    int status = me == 0 ? report(counts, npes, "MPI", elapsed) : 0;

    MPI_Win_unlock_all(blocks);
    MPI_Win_unlock_all(counters);
    MPI_Win_free(&blocks);
    MPI_Win_free(&counters);
    MPI_Finalize();
    return status;
}
