/*
 * Regions, and the way from an address to its region. A region lies at the same offset in every
 * member's heap, so one offset names a place on all of them.
 */
#pragma once

#include "memory/team.h"

/* One member's copy of a device region. */
struct device_copy {
    char *mapped;     /* as seen from here; null if the network leads to it */
    uint64_t address; /* as that PE sees it */
};

struct region {
    char *base;
    _Atomic unsigned pe_limit; /* the job's size, and 0 once released: one check covers both */
    size_t common_size;        /* what every PE of the job has: 0 unless all are members */
    size_t largest_size;       /* among the members */
    size_t *sizes;             /* by member; null if all asked for the same */
    struct team *team;
    size_t offset, span;              /* in the heap, guard page included */
    void *registration, *remote_keys; /* the network's */
    void *device; /* the CUDA context of a GPU's memory, whose heap range is only a name */
    struct device_copy *device_copies; /* by member */
    struct region *_Atomic next_on_device;
    struct region *next;       /* while it drains, or is spare */
    uint64_t mark;             /* the operations that must finish before its release is announced */
    _Atomic unsigned releases; /* this PE's own, and the reports of its children */
    bool reported;             /* this PE, a leader, has passed its count of releases up the tree */
};

/* Large regions take one entry for each huge page, so that indexing them costs little. */
struct region_index {
    uintptr_t base;
    size_t size; /* 0 when there is no job, which fails every look-up */
    struct region *_Atomic *by_huge_page, *_Atomic *by_page;
};

/* Such a region is made of whole huge pages, and is indexed by them. */
static inline bool region_is_huge(const struct region *region)
{
    return region->span >= HUGE_SIZE;
}

INTERNAL struct region_index region_index;

/* Zeroed memory for a table of which little is used, or null. */
void *map_sparse(size_t size);

int regions_start(void);
void regions_stop(void);

/* Records are reused but never freed, since a call with a stale address may be reading one. */
struct region *region_new(struct team *team);
void region_recycle(struct region *region);

/* Makes @region findable, or with @listed false, no longer. */
void region_list(struct region *region, bool listed);

/* May be one that this PE has released. */
ALWAYS_INLINE struct region *region_at_offset(size_t offset)
{
    if (unlikely(offset >= region_index.size))
        return NULL;

    /* Acquire: pairs with region_list(). */
    struct region *small = load_acquire(&region_index.by_page[offset >> PAGE_SHIFT]);
    return small ? small : load_acquire(&region_index.by_huge_page[offset >> HUGE_SHIFT]);
}

ALWAYS_INLINE struct region *region_at(const volatile void *address)
{
    return region_at_offset((uintptr_t)address - region_index.base);
}

static inline bool region_has_member(const struct region *region, unsigned pe)
{
    return team_index(region->team, pe) >= 0;
}

ALWAYS_INLINE size_t region_member_size(const struct region *region, unsigned index)
{
    return region->sizes ? region->sizes[index] : region->largest_size;
}

static inline size_t region_own_size(const struct region *region)
{
    return region_member_size(region, region->team->own_index);
}

/* Whether @address is in a region that is live, and @pe in the job. */
ALWAYS_INLINE bool is_live(struct target *target, const void *address, unsigned pe)
{
    struct region *region = region_at(address);

    if (unlikely(!region || pe >= load_relaxed(&region->pe_limit)))
        return false;
    *target = (struct target){region, (size_t)((const char *)address - region->base)};
    return true;
}

/* Whether @size bytes from a live @target lie inside the copy of every PE of the job. */
ALWAYS_INLINE bool fits_every_pe(struct target target, size_t size)
{
    size_t limit = target.region->common_size;

    return target.at < limit && size <= limit - target.at;
}

ALWAYS_INLINE bool fits_member(struct target target, size_t size, unsigned pe)
{
    int index = team_index(target.region->team, pe);
    size_t limit = index < 0 ? 0 : region_member_size(target.region, (unsigned)index);

    return target.at < limit && size <= limit - target.at;
}

/* Whether @address, and @size bytes from it, lie inside @pe's copy of a live host region. */
ALWAYS_INLINE bool is_target(struct target *target, const void *address, size_t size, unsigned pe)
{
    return is_live(target, address, pe) &&
           (likely(fits_every_pe(*target, size)) || fits_member(*target, size, pe));
}

/* For a host region, and a PE whose heap is mapped here. */
ALWAYS_INLINE char *target_mapping(struct target target, unsigned pe)
{
    return heap.of[pe] + target.region->offset + target.at;
}

/* Where the member @pe's copy is mapped here, on the host or a GPU; null if it is not. */
char *region_mapping(const struct region *region, unsigned pe);

/* Where the member @pe has its copy. */
uintptr_t region_address(const struct region *region, unsigned pe);

/* Lists or unlists a region whose memory is on a GPU, and so outside the heap. */
void region_list_on_device(struct region *region, bool listed);
void regions_on_device_each(void (*visit)(struct region *region));

/* Also looks among device regions, whose addresses are outside the heap. */
struct region *region_around(const void *address);

/* Finds the live region around @address of which @pe is a member, or says what is wrong. */
int region_find(struct target *target, const void *address, unsigned pe);

/* The same for a range, which may be empty, in @pe's copy. */
int region_find_range(struct target *target, const void *address, size_t size, unsigned pe);

/* The caller's address for what @pe knows as @remote. */
int region_translate_back(void **local, const void *remote, unsigned pe);

void region_learn_heap(unsigned pe, uintptr_t address);

static inline int check_pe(unsigned pe)
{
    if (unlikely(pe >= job.npes))
        return FAIL(EINVAL, "there is no PE %u; use one below %u", pe, job.npes);
    return 0;
}
