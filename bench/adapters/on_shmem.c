/* The OpenSHMEM adapter. It has no messages, and its data collectives take no private buffers. */
#undef ADAPTER
#define ADAPTER "on_shmem.h"
#include "adapter.h"

#include <err.h>

static long team_sync[SHMEM_BARRIER_SYNC_SIZE], reduce_sync[SHMEM_REDUCE_SYNC_SIZE];
static unsigned team_size;

void join(bool threaded)
{
    int level;

    for (size_t i = 0; i < SHMEM_BARRIER_SYNC_SIZE; i++)
        team_sync[i] = SHMEM_SYNC_VALUE;
    for (size_t i = 0; i < SHMEM_REDUCE_SYNC_SIZE; i++)
        reduce_sync[i] = SHMEM_SYNC_VALUE;
    shmem_init_thread(threaded ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SINGLE, &level);
    me = (unsigned)shmem_my_pe();
    npes = team_size = (unsigned)shmem_n_pes();
}

void leave(void)
{
    shmem_finalize();
}

void barrier(void)
{
    shmem_barrier_all();
}

double largest(double value)
{
    static double mine, result, work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 1];

    mine = value;
    barrier(); /* Nobody is still using the work arrays. */
    shmem_double_max_to_all(&result, &mine, 1, 0, 0, (int)npes, work, reduce_sync);
    barrier(); /* Nobody is still reading the operand. */
    return result;
}

void choose_team(unsigned count)
{
    team_size = count;
}

void team_barrier(void)
{
    if (team_size < npes)
        shmem_barrier(0, 0, (int)team_size, team_sync);
    else
        shmem_barrier_all();
}

struct region team_allocate(size_t size)
{
    char *base = shmem_align(4096, size);

    if (!base)
        errx(1, "the symmetric heap has no room for %zu bytes", size);
    return (struct region){.base = base, .size = size};
}

void team_release(struct region region)
{
    shmem_free(region.base);
}

place place_in(struct region region, size_t offset)
{
    return region.base + offset;
}

/* The atomics that OpenSHMEM has for one unsigned type; they serve its signed twin too. */
#define INTEGER_ATOMIC(name, type)                                                                 \
    static bool name##_atomic(const struct atomic *a, int pe)                                      \
    {                                                                                              \
        type value = *(const type *)a->value, old;                                                 \
        if (!a->result) {                                                                          \
            if (a->op == ROFI_ATOMIC_OP_SUM)                                                       \
                shmem_##name##_atomic_add(a->target, value, pe);                                   \
            return a->op == ROFI_ATOMIC_OP_SUM;                                                    \
        }                                                                                          \
        switch (a->op) {                                                                           \
        case ROFI_ATOMIC_OP_SUM:                                                                   \
            old = shmem_##name##_atomic_fetch_add(a->target, value, pe);                           \
            break;                                                                                 \
        case ROFI_ATOMIC_OP_BOR:                                                                   \
            old = shmem_##name##_atomic_fetch_or(a->target, value, pe);                            \
            break;                                                                                 \
        case ROFI_ATOMIC_OP_BAND:                                                                  \
            old = shmem_##name##_atomic_fetch_and(a->target, value, pe);                           \
            break;                                                                                 \
        case ROFI_ATOMIC_OP_BXOR:                                                                  \
            old = shmem_##name##_atomic_fetch_xor(a->target, value, pe);                           \
            break;                                                                                 \
        case ROFI_ATOMIC_OP_READ:                                                                  \
            old = shmem_##name##_atomic_fetch(a->target, pe);                                      \
            break;                                                                                 \
        case ROFI_ATOMIC_OP_WRITE:                                                                 \
            old = shmem_##name##_atomic_swap(a->target, value, pe);                                \
            break;                                                                                 \
        case ROFI_ATOMIC_OP_CSWAP:                                                                 \
            old = shmem_##name##_atomic_compare_swap(a->target, *(const type *)a->compare, value,  \
                                                     pe);                                          \
            break;                                                                                 \
        default:                                                                                   \
            return false;                                                                          \
        }                                                                                          \
        *(type *)a->result = old;                                                                  \
        return true;                                                                               \
    }

INTEGER_ATOMIC(uint, unsigned)
INTEGER_ATOMIC(ulong, unsigned long)

bool start_atomic(const struct atomic *a, unsigned pe)
{
    if (a->count != 1 || a->type < ROFI_DATATYPE_INT32 || a->type > ROFI_DATATYPE_UINT64)
        return false;
    return a->type < ROFI_DATATYPE_INT64 ? uint_atomic(a, (int)pe) : ulong_atomic(a, (int)pe);
}
