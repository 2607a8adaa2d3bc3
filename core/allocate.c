#include "core/allocate.h"

#include "base/wait.h"
#include "core/collective.h"
#include "core/offset.h"
#include "core/release.h"
#include "cuda/device.h"
#include "memory/extent.h"
#include "memory/inline.h"

/* How long an allocation that lacks memory waits for released regions to come back. */
#define RELEASE_PATIENCE (2 * SECOND)

/* Gathers the members' sizes if they differ, and once for each team, their heaps' bases. */
static void exchange_details(struct region *region, struct agreement *agreement)
{
    struct team *team = region->team;

    if (region->largest_size != ~agreement->all.not_size) {
        region->sizes = must_allocate(team->size * sizeof(*region->sizes));
        collective_allgather(&agreement->call, region->sizes, &agreement->own.size, sizeof(size_t));
    }
    if (agreement->all.lacks_heaps) {
        uintptr_t *bases = must_allocate(team->size * sizeof(*bases));

        collective_allgather(&agreement->call, bases, &heap.base, sizeof(*bases));
        for (unsigned i = 0; i < team->size; i++)
            region_learn_heap(team->member[i].pe, bases[i]);
        free(bases);
        team->heaps_known = true;
    }
}

static struct region *create_region(struct agreement *agreement)
{
    struct region *region = region_new(agreement->call.team);

    region->offset = agreement->own.offset;
    region->span = agreement->span;
    region->base = heap.base + region->offset;
    region->largest_size = agreement->all.size;
    region->common_size = region->team == world ? ~agreement->all.not_size : 0;
    exchange_details(region, agreement);
    store_relaxed(&region->pe_limit, job.npes);
    region_list(region, true);
    return region;
}

static bool needs_registration(const struct region *region)
{
    return region->team->networked ||
           (job.networked && routes.pins_memory && !region_is_huge(region));
}

/* A last round, for regions that need work on each member before the others may touch them. */
static int commit_and_register(struct region *region, struct agreement *agreement)
{
    if (agreement->own.populate)
        heap_commit(region->offset, agreement->own.size);
    if (needs_registration(region))
        agreement->err = routes.network->register_region(region);
    return agreement_round(agreement);
}

static int allocate_on_device(struct region *region, struct agreement *agreement)
{
    const struct team *team = region->team;
    struct export
    {
        struct device_handle handle;
        uintptr_t address;
    }
    own = {0}, *all = must_allocate(team->size * sizeof(*all));

    region->device_copies = must_allocate(team->size * sizeof(*region->device_copies));
    agreement->err = device_allocate(region, &own.handle);
    own.address = (uintptr_t)region->base;
    collective_allgather(&agreement->call, all, &own, sizeof(own));

    int err = agreement_round(agreement);
    for (unsigned i = 0; i < team->size && !err; i++) {
        unsigned pe = team->member[i].pe;

        region->device_copies[i].address = all[i].address;
        if (heap.of[pe] && !agreement->err)
            agreement->err = device_map(region, pe, &all[i].handle);
    }
    free(all);
    if (!err && (err = agreement_round(agreement))) {
        device_unmap(region);
        /* No member may free its memory while another has it mapped. */
        collective_barrier(&agreement->call);
    }
    return err;
}

static int check_size(size_t size, unsigned long flags)
{
    if (flags & ROFI_ALLOC_DEVICE && size > heap.size)
        return FAIL(ENOMEM,
                    "%zu bytes is more than the heap's %zu; ask for less, or raise ROFI_HEAP_SIZE",
                    size, heap.size);
    if (!(flags & ROFI_ALLOC_DEVICE) && size > host_memory())
        return FAIL(ENOMEM,
                    "%zu bytes is more than this host's %zu of memory and swap; ask for less", size,
                    host_memory());
    return 0;
}

static int attempt(struct agreement *agreement, bool exhaustive, void **address)
{
    int err = agree_on_offset(agreement, exhaustive);

    if (err)
        return err;

    /* Now, when all members have the same to reclaim, they do it at the same time. */
    releases_advance();

    struct region *region = create_region(agreement);
    if (agreement->own.on_device)
        err = allocate_on_device(region, agreement);
    else if (needs_registration(region) || agreement->all.populate)
        err = commit_and_register(region, agreement);
    if (err) {
        region_destroy(region);
        return err;
    }
    if (region->team->networked) /* the last round has brought more notices */
        releases_advance();
    inline_tables_update(region, true);
    *address = region->base;
    return 0;
}

/* What the members released just before this call may not have come back yet. */
static int retry(struct agreement *agreement, void **address)
{
    const struct team *team = agreement->call.team;
    uint64_t mark = team->networked ? routes.network->mark() : 0;
    int err;

    for (unsigned i = 0; i < team->size && team->networked; i++)
        WAIT_UNTIL(routes.network->reached(mark, team->member[i].pe, NULL));

    int64_t start = now();
    do {
        struct wait pause = wait_for(job.event, (now() - start) / 2);

        pause.must_poll = true;
        do
            releases_settle();
        while (releases_pending && wait_step(&pause));
        agreement->err = 0;
        agreement->own.may_gain_room = releases_pending && now() - start < RELEASE_PATIENCE;
        err = attempt(agreement, true, address);
    } while (agreement_lacks_room(agreement) && agreement->all.may_gain_room);
    return err;
}

int region_allocate(const char *name, struct team *team, size_t size, unsigned long flags, int err,
                    void **address)
{
    struct agreement agreement = {.call = collective_enter(name, team, ALLOCATIONS),
                                  .err = err ?: check_size(size, flags)};

    agreement.own = (struct proposal){.size = size,
                                      .not_size = ~size,
                                      .refused = agreement.err != 0,
                                      .populate = (flags & ROFI_ALLOC_POPULATE) != 0,
                                      .lacks_heaps = !team->heaps_known};
    *(flags & ROFI_ALLOC_DEVICE ? &agreement.own.on_device : &agreement.own.on_host) = job.pe + 1;
    err = attempt(&agreement, false, address);
    if (agreement_lacks_room(&agreement))
        err = retry(&agreement, address);
    collective_leave(&agreement.call);
    return err;
}
