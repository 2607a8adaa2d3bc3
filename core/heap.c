#include "core/heap.h"

#include "core/settings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define SMALLEST_HEAP (4 * MIB)
#define LARGEST_HEAP (8192 * GIB)
#define KEPT_FOR_PIPES (256 * MIB)
#define ADDRESS_SPACE (65536 * GIB) /* half of a 47-bit one */
#define SANITIZER_SPACE                                                                            \
    (128 * GIB)                   /* ThreadSanitizer dies if a mapping leaves its narrow range     \
                                   */
#define COLLAPSE_TO_HUGE_PAGES 25 /* MADV_COLLAPSE, which older headers lack */

extern void __tsan_init(void) __attribute__((weak));

struct hole {
    size_t start, end;
};

struct heap heap = {.fd = -1};

/* The address range that holds all the heaps mapped here. */
static struct {
    char *start, *next;
    size_t size;
} space;

static struct {
    struct lock lock;   /* allocations, releases and pipes run on any thread */
    struct hole *holes; /* sorted and never adjacent; the last is the gap below the chunks */
    size_t count, capacity;
    size_t bottom; /* where regions begin */
} room;

size_t host_memory(void)
{
    static _Atomic size_t known;
    struct sysinfo info;

    if (!load_relaxed(&known) && sysinfo(&info) == 0)
        store_relaxed(&known, (info.totalram + info.totalswap) * info.mem_unit);
    return load_relaxed(&known);
}

static void *reserve_addresses(size_t size)
{
    return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static size_t wanted_size(void)
{
    /* Generous, since regions cost nothing until they are touched. */
    size_t roomy = MIN(MAX(4 * host_memory(), 256 * GIB), LARGEST_HEAP);

    return align_up(settings.heap_size ? settings.heap_size : roomy, HUGE_SIZE);
}

size_t heap_budget(unsigned count)
{
    /* Unless told a size, leave half of what there is to the program. */
    size_t share = settings.heap_size ? 1 : 2;
    size_t size = MIN(wanted_size() * count * share, __tsan_init ? SANITIZER_SPACE : ADDRESS_SPACE);

    for (; size >= SMALLEST_HEAP; size -= size / 8) {
        void *probe = reserve_addresses(size);

        if (probe != MAP_FAILED) {
            munmap(probe, size);
            return size / share;
        }
    }
    return 0;
}

size_t heap_limit(void)
{
    struct rlimit file_size = {RLIM_INFINITY, RLIM_INFINITY};

    /* A memfd counts as a file, and growing one past the limit raises SIGXFSZ. */
    getrlimit(RLIMIT_FSIZE, &file_size);
    return MIN(wanted_size(), file_size.rlim_cur);
}

int heap_attach(unsigned pe, int fd)
{
    char *at = space.next;

    if (mmap(at, heap.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
        return FAIL_SYSTEM("cannot map a heap");
    /* A core dump would commit every page, and a forked child would keep them alive. */
    if (madvise(at, heap.size, MADV_DONTDUMP) || madvise(at, heap.size, MADV_DONTFORK))
        return FAIL_SYSTEM("cannot keep a heap out of core dumps and children");
    heap.of[pe] = at;
    heap.leader = MIN(heap.leader, pe);
    space.next += heap.size;
    return 0;
}

static int make_space(unsigned count)
{
    size_t size = heap.size * count + HUGE_SIZE;
    char *start = reserve_addresses(size);

    if (start == MAP_FAILED)
        return FAIL_SYSTEM("cannot reserve address space for the heaps");
    space.start = start;
    space.size = size;
    space.next = start + (-(uintptr_t)start & (HUGE_SIZE - 1));

    size_t ledger = (heap.size >> PAGE_SHIFT) * sizeof(struct ledger_entry);
    heap.leader = job.pe;
    heap.page = (size_t)sysconf(_SC_PAGESIZE);
    heap.of = must_allocate(job.npes * sizeof(*heap.of));
    room.holes = must_allocate(sizeof(*room.holes));
    room.bottom = align_up(CONTROL_SIZE + ledger, heap.page);
    room.holes[0] = (struct hole){room.bottom, heap.size};
    room.count = room.capacity = 1;
    return 0;
}

int heap_create(unsigned count, size_t size)
{
    int err;

    if (size < (settings.heap_size ? wanted_size() : SMALLEST_HEAP))
        return FAIL(EIO, "there is room for only %zu MiB of heap for each of %u PEs; %s%s",
                    size / MIB, count, "raise `ulimit -v` and `ulimit -f`",
                    settings.heap_size ? ", or give all PEs one smaller ROFI_HEAP_SIZE" : "");
    heap.size = size & ~(HUGE_SIZE - 1);
    if ((err = make_space(count)))
        return err;
    heap.fd = memfd_create("rofi", MFD_CLOEXEC);
    if (heap.fd < 0 || ftruncate(heap.fd, (off_t)heap.size))
        return FAIL_SYSTEM("cannot create the heap");
    err = heap_attach(job.pe, heap.fd);
    heap.base = heap.of[job.pe];
    return err;
}

void heap_destroy(void)
{
    if (space.size)
        munmap(space.start, space.size);
    free(heap.of);
    free(room.holes);
    close_descriptor(&heap.fd);
    heap = (struct heap){.fd = -1};
    memset(&space, 0, sizeof(space));
    memset(&room, 0, sizeof(room));
}

static void insert_hole(size_t index, size_t start, size_t end)
{
    if (room.count == room.capacity) {
        struct hole *more = must_allocate(2 * room.capacity * sizeof(*more));

        memcpy(more, room.holes, room.count * sizeof(*more));
        free(room.holes);
        room.holes = more;
        room.capacity *= 2;
    }
    memmove(room.holes + index + 1, room.holes + index, (room.count - index) * sizeof(struct hole));
    room.holes[index] = (struct hole){start, end};
    room.count++;
}

static void remove_hole(size_t index)
{
    room.count--;
    memmove(room.holes + index, room.holes + index + 1, (room.count - index) * sizeof(struct hole));
}

/* The first hole that ends at or above @offset, or else the last. */
static size_t hole_reaching(size_t offset)
{
    size_t low = 0, high = room.count - 1;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (room.holes[middle].end < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t heap_reserve(size_t size, size_t alignment, size_t floor)
{
    size_t found = NO_ROOM, ceiling = heap.size - MIN(heap.size / 8, KEPT_FOR_PIPES);

    lock_take(&room.lock);
    for (size_t i = hole_reaching(floor); i < room.count && found == NO_ROOM; i++) {
        struct hole hole = room.holes[i];
        size_t start = align_up(MAX(hole.start, floor), alignment);

        if (!fits(start, size, MIN(hole.end, ceiling)))
            continue;
        found = start;
        room.holes[i].start = start + size;
        if (start + size == hole.end && i < room.count - 1)
            remove_hole(i);
        if (start > hole.start)
            insert_hole(i, hole.start, start);
    }
    lock_drop(&room.lock);
    return found;
}

void heap_unreserve(size_t offset, size_t size)
{
    lock_take(&room.lock);
    size_t above = hole_reaching(offset + 1), end = offset + size;

    if (above > 0 && room.holes[above - 1].end == offset) {
        offset = room.holes[--above].start;
        remove_hole(above);
    }
    if (room.holes[above].start == end)
        room.holes[above].start = offset;
    else
        insert_hole(above, offset, end);
    lock_drop(&room.lock);
}

size_t heap_first_reserved(void)
{
    if (room.count && room.holes[0].start > room.bottom)
        return room.bottom;
    return room.count > 1 ? room.holes[0].end : NO_ROOM;
}

size_t heap_reserve_top(size_t size)
{
    lock_take(&room.lock);
    struct hole *gap = &room.holes[room.count - 1];
    size_t found = fits(gap->start, size, gap->end) ? gap->end -= size : NO_ROOM;
    lock_drop(&room.lock);
    return found;
}

size_t heap_room_at_top(void)
{
    lock_take(&room.lock);
    size_t size = room.holes[room.count - 1].end - room.holes[room.count - 1].start;
    lock_drop(&room.lock);
    return size;
}

static void touch(size_t offset, size_t size, size_t stride)
{
    for (size_t at = 0; at < size; at += stride)
        *(volatile char *)(heap.base + offset + at) = 0;
}

void heap_commit(size_t offset, size_t size)
{
    /* The kernel collapses only ranges that hold a page. Where it cannot, small pages serve. */
    touch(offset, size, HUGE_SIZE);
    madvise(heap.base + offset, size & ~(HUGE_SIZE - 1), COLLAPSE_TO_HUGE_PAGES);
    touch(offset, size, heap.page);
}

void heap_discard(size_t offset, size_t size)
{
    if (TEMP_FAILURE_RETRY(fallocate(heap.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                     (off_t)offset, (off_t)size)))
        job_fail("cannot give back %zu bytes of the heap: %s", size, strerror(errno));
}
