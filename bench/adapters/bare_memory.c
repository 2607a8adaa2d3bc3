/* The shared-memory floor. */
#undef ADAPTER
#define ADAPTER "bare_memory.h"
#include "adapter.h"
#include "bare.h"

#include <err.h>
#include <sys/mman.h>

#define HEAP_SIZE ((size_t)64 << 30) /* per PE; addresses are never reused */
#define PAGE ((size_t)64 << 10)
#define SLOTS 4 /* No case runs this many messages ahead of its receiver. */

/* A message shares its cache line with its number, so that it costs one transfer. */
struct slot {
    _Alignas(128) uint64_t number;
    char data[56];
};

static struct {
    uint64_t arrived[2]; /* One cache line for both measures faster than one each. */
    struct slot inbox[2][SLOTS];
} * shared;
static char *heap[2];
static size_t used;

static void *map_shared(size_t size)
{
    int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

void join(bool threaded)
{
    (void)threaded;
    shared = map_shared(sizeof(*shared));
    heap[0] = map_shared(HEAP_SIZE);
    heap[1] = map_shared(HEAP_SIZE);
    start_pair();
}

void barrier(void)
{
    static uint64_t passed;

    notify(&shared->arrived[me], ++passed, !me);
    await(&shared->arrived[!me], passed);
}

struct region team_allocate(size_t size)
{
    struct region region = {heap[me] + used, size, heap[!me] + used};

    used += (size + PAGE - 1) / PAGE * PAGE;
    return region;
}

void team_release(struct region region)
{
    barrier();
    madvise(region.base, region.size, MADV_REMOVE);
}

place place_in(struct region region, size_t offset)
{
    return (char *)region.handle + offset;
}

void send_to(unsigned pe, const void *buf, size_t size)
{
    static uint64_t sent;
    struct slot *slot = &shared->inbox[pe][++sent % SLOTS];

    if (size > sizeof(slot->data))
        errx(1, "the floor's messages fit in a cache line");
    put_signal(slot->data, buf, size, &slot->number, sent, pe);
}

void receive_from(unsigned pe, void *buf, size_t size)
{
    static uint64_t received;
    struct slot *slot = &shared->inbox[me][++received % SLOTS];

    await(&slot->number, received);
    get(buf, slot->data, size, pe);
}
