/* The MPI adapter. MPI ends the job on any error. */
#undef ADAPTER
#define ADAPTER "on_mpi.h"
#include "adapter.h"

#include <stdlib.h>
#include <string.h>

struct window {
    MPI_Win id;
    bool locked;
};

bool needs_progress;
static MPI_Comm team;
static MPI_Info hints;

void join(bool threaded)
{
    int level, rank, size;

    MPI_Init_thread(NULL, NULL, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    team = MPI_COMM_WORLD;
    MPI_Comm_rank(team, &rank);
    MPI_Comm_size(team, &size);
    me = (unsigned)rank;
    npes = (unsigned)size;
    needs_progress = strcmp(backend, "shm") != 0;
#ifdef MPICH
    needs_progress = true; /* On UCX, the target applies puts even within a host. */
#endif
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "alloc_shared_noncontig", "true"); /* Each PE's part starts a page. */
    MPI_Info_set(hints, "same_disp_unit", "true");
    MPI_Info_set(hints, "same_size", "true");
}

void leave(void)
{
    MPI_Info_free(&hints);
    MPI_Finalize();
}

void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

double largest(double value)
{
    double result;

    MPI_Allreduce(&value, &result, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return result;
}

void choose_team(unsigned count)
{
    if (team != MPI_COMM_WORLD)
        MPI_Comm_free(&team);
    team = MPI_COMM_WORLD;
    if (count < npes)
        MPI_Comm_split(MPI_COMM_WORLD, me < count, 0, &team);
}

void team_barrier(void)
{
    MPI_Barrier(team);
}

void team_broadcast(void *buf, size_t size, unsigned root)
{
    MPI_Bcast(buf, (int)size, MPI_BYTE, (int)root, team);
}

void team_allgather(void *dst, const void *src, size_t size)
{
    MPI_Allgather(src, (int)size, MPI_BYTE, dst, (int)size, MPI_BYTE, team);
}

void team_sum(double *dst, const double *src, size_t count)
{
    MPI_Allreduce(src, dst, (int)count, MPI_DOUBLE, MPI_SUM, team);
}

struct region team_allocate(size_t size)
{
    struct window *window = calloc(1, sizeof(*window));
    struct region region = {.size = size, .handle = window};

    MPI_Win_allocate((MPI_Aint)size, 1, hints, team, &region.base, &window->id);
    return region;
}

void team_release(struct region region)
{
    struct window *window = region.handle;

    if (window->locked)
        MPI_Win_unlock_all(window->id);
    MPI_Win_free(&window->id);
    free(window);
}

/* The epoch opens here, so that a timed allocation does not pay for it. */
place place_in(struct region region, size_t offset)
{
    struct window *window = region.handle;

    if (!window->locked)
        MPI_Win_lock_all(MPI_MODE_NOCHECK, window->id);
    window->locked = true;
    return (place){window->id, (MPI_Aint)offset};
}

void send_to(unsigned pe, const void *buf, size_t size)
{
    MPI_Send(buf, (int)size, MPI_BYTE, (int)pe, 0, MPI_COMM_WORLD);
}

void receive_from(unsigned pe, void *buf, size_t size)
{
    MPI_Recv(buf, (int)size, MPI_BYTE, (int)pe, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

size_t probe_size(void)
{
    MPI_Status status;
    int size;

    MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &size);
    return (size_t)size;
}

bool start_atomic(const struct atomic *a, unsigned pe)
{
    /* In the order of rofi_datatype_t and rofi_atomic_op_t. */
    static const MPI_Datatype types[] = {MPI_INT8_T,   MPI_UINT8_T,         MPI_INT16_T,
                                         MPI_UINT16_T, MPI_INT32_T,         MPI_UINT32_T,
                                         MPI_INT64_T,  MPI_UINT64_T,        MPI_FLOAT,
                                         MPI_DOUBLE,   MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX};
    static const MPI_Op ops[] = {
        MPI_MIN, MPI_MAX,  MPI_SUM,  MPI_PROD, MPI_LOR,   MPI_LAND,
        MPI_BOR, MPI_BAND, MPI_LXOR, MPI_BXOR, MPI_NO_OP, [ROFI_ATOMIC_OP_WRITE] = MPI_REPLACE};
    MPI_Datatype type = types[a->type];
    MPI_Win window = a->target.window;
    MPI_Aint offset = a->target.offset;
    int count = (int)a->count, rank = (int)pe;

    if (a->compare && (a->op != ROFI_ATOMIC_OP_CSWAP || a->type > ROFI_DATATYPE_UINT64))
        return false;
    if (a->compare)
        MPI_Compare_and_swap(a->value, a->compare, a->result, type, rank, offset, window);
    else if (!a->result)
        MPI_Accumulate(a->value, count, type, rank, offset, count, type, ops[a->op], window);
    else if (count == 1)
        MPI_Fetch_and_op(a->value, a->result, type, rank, offset, ops[a->op], window);
    else
        MPI_Get_accumulate(a->value, count, type, a->result, count, type, rank, offset, count, type,
                           ops[a->op], window);
    return true;
}
