#include "memory/region.h"

#include "memory/extent.h"

#include <sys/mman.h>

struct region_index region_index;
static _Atomic uintptr_t *heap_address; /* by PE, as that PE sees it; learnt from allocations */

static struct {
    struct lock lock; /* allocation and reclaiming run on different threads */
    struct region *first;
} spares;

static struct {
    struct lock lock; /* any thread looks up, allocates and frees */
    struct region *_Atomic first;
} on_device;

static size_t index_bytes(void)
{
    return ((heap.size >> PAGE_SHIFT) + (heap.size >> HUGE_SHIFT)) * sizeof(struct region *);
}

void *map_sparse(size_t size)
{
    void *table = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (table == MAP_FAILED)
        return NULL;
    /* Huge pages or a core dump would commit far more than is used. */
    madvise(table, size, MADV_NOHUGEPAGE);
    madvise(table, size, MADV_DONTDUMP);
    return table;
}

int regions_start(void)
{
    void *index = map_sparse(index_bytes());

    if (!index)
        return FAIL_SYSTEM("cannot map the index of regions");
    region_index.by_huge_page = index;
    region_index.by_page = region_index.by_huge_page + (heap.size >> HUGE_SHIFT);
    region_index.base = (uintptr_t)heap.base;
    region_index.size = heap.size;
    heap_address = must_allocate(job.npes * sizeof(*heap_address));
    extents_start();
    return 0;
}

void regions_stop(void)
{
    if (region_index.by_huge_page)
        munmap(region_index.by_huge_page, index_bytes());
    region_index = (struct region_index){0};
    for (struct region *region; (region = spares.first); free(region))
        spares.first = region->next;
    free(heap_address);
    heap_address = NULL;
}

struct region *region_new(struct team *team)
{
    lock_take(&spares.lock);
    struct region *region = spares.first;
    if (region)
        spares.first = region->next;
    lock_drop(&spares.lock);
    region = region ? memset(region, 0, sizeof(*region)) : must_allocate(sizeof(*region));
    team_hold(region->team = team);
    return region;
}

void region_recycle(struct region *region)
{
    store_relaxed(&region->pe_limit, 0);
    team_drop(&region->team);
    free(region->sizes);
    free(region->device_copies);
    lock_take(&spares.lock);
    region->next = spares.first;
    spares.first = region;
    lock_drop(&spares.lock);
}

void region_list(struct region *region, bool listed)
{
    const struct team *team = region->team;
    bool large = region_is_huge(region);
    struct region *_Atomic *index = large ? region_index.by_huge_page : region_index.by_page;
    unsigned shift = large ? HUGE_SHIFT : PAGE_SHIFT;
    size_t end = (region->offset + region->span) >> shift;

    for (size_t i = region->offset >> shift; i < end; i++)
        store_release(&index[i], listed ? region : NULL);
    for (unsigned i = 0; i < team->local.size; i++) {
        unsigned pe = group_pe(team, &team->local, i);

        if (heap.of[pe])
            heap_mark_in_use(pe, region->offset, region->span, listed);
    }
}

void region_list_on_device(struct region *region, bool listed)
{
    struct region *_Atomic *link = &on_device.first;

    lock_take(&on_device.lock);
    while (*link && *link != region)
        link = &(*link)->next_on_device;
    *link = listed ? region : region->next_on_device;
    lock_drop(&on_device.lock);
}

void regions_on_device_each(void (*visit)(struct region *region))
{
    lock_take(&on_device.lock);
    for (struct region *region = on_device.first; region; region = region->next_on_device)
        visit(region);
    lock_drop(&on_device.lock);
}

char *region_mapping(const struct region *region, unsigned pe)
{
    if (region->device)
        return region->device_copies[team_index(region->team, pe)].mapped;
    return heap.of[pe] ? heap.of[pe] + region->offset : NULL;
}

uintptr_t region_address(const struct region *region, unsigned pe)
{
    if (region->device)
        return region->device_copies[team_index(region->team, pe)].address;
    return load_relaxed(&heap_address[pe]) + region->offset;
}

/* Whether @region is live, and its member @pe knows a place in it, or its end, as @address. */
static bool region_spans(const struct region *region, const void *address, unsigned pe)
{
    return load_relaxed(&region->pe_limit) && region_has_member(region, pe) &&
           (uintptr_t)address - region_address(region, pe) <= region->largest_size;
}

/* The live device region around @address as PE @pe sees it, or null. */
static struct region *device_region_at(const void *address, unsigned pe)
{
    if (!on_device.first)
        return NULL;
    lock_take(&on_device.lock);

    struct region *region = on_device.first;
    while (region && !region_spans(region, address, pe))
        region = region->next_on_device;
    lock_drop(&on_device.lock);
    return region;
}

void region_learn_heap(unsigned pe, uintptr_t address)
{
    store_relaxed(&heap_address[pe], address);
}

struct region *region_around(const void *address)
{
    struct region *region = region_at(address);

    return region && !region->device ? region : device_region_at(address, job.pe);
}

int region_find(struct target *target, const void *address, unsigned pe)
{
    struct region *found = region_around(address);

    if (check_pe(pe))
        return -EINVAL;
    if (!address)
        return FAIL(EINVAL, "the address is null; pass one from rofi_alloc");
    if (!found || !load_relaxed(&found->pe_limit))
        return FAIL(EFAULT,
                    "%p is not in a region, or its region is released; "
                    "pass this PE's own address from rofi_alloc",
                    address);
    if (!region_has_member(found, pe))
        return FAIL(EINVAL, "PE %u is not a member of the region at %p; use a PE that allocated it",
                    pe, (void *)found->base);

    size_t at = (size_t)((const char *)address - found->base);
    if (at > found->largest_size)
        return FAIL(EFAULT, "offset %zu is past the end of a region of %zu bytes; stay inside it",
                    at, found->largest_size);
    *target = (struct target){found, at};
    return 0;
}

int region_find_range(struct target *target, const void *address, size_t size, unsigned pe)
{
    int err = region_find(target, address, pe);

    if (err)
        return err;

    const struct region *region = target->region;
    size_t limit = region_member_size(region, (unsigned)team_index(region->team, pe));
    if (!fits(target->at, size, limit))
        return FAIL(EFAULT,
                    "%zu bytes at offset %zu pass the end of PE %u's %zu bytes; "
                    "stay inside the size that it allocated",
                    size, target->at, pe, limit);
    return 0;
}

int region_translate_back(void **local, const void *remote, unsigned pe)
{
    if (check_pe(pe))
        return -EINVAL;

    struct region *region = region_at_offset((uintptr_t)remote - load_relaxed(&heap_address[pe]));
    if (!region || region->device)
        region = device_region_at(remote, pe);
    if (!region || !region_spans(region, remote, pe))
        return FAIL(remote ? EFAULT : EINVAL,
                    "PE %u's address %p is in no live region shared with it; "
                    "pass one that it uses itself",
                    pe, remote);
    *local = region->base + ((uintptr_t)remote - region_address(region, pe));
    return 0;
}
