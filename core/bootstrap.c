#include "core/bootstrap.h"

#include "base/settings.h"
#include "core/graph.h"
#include "core/networks.h"
#include "memory/heap.h"
#include "shm/shm.h"

#define MOST_CANDIDATES (2 * MAX_NAMES)

/* Hosts */

struct host_record {
    struct placement placement;
    uint64_t providers_digest;
    struct heap_room room;
    size_t page;
    cpu_set_t cores;
};

static uint64_t digest_providers(void)
{
    uint64_t digest = settings.providers_forced;

    for (unsigned i = 0; i < settings.providers.count; i++) {
        for (const char *c = settings.providers.name[i]; *c; c++)
            digest = scramble(digest + (uint8_t)*c);
        digest = scramble(~digest);
    }
    return digest;
}

static void add_neighbour(struct bootstrap *bootstrap, unsigned pe,
                          const struct host_record *record)
{
    if (!bootstrap->neighbours)
        bootstrap->leader = pe;
    if (!bootstrap->neighbours || (pe > job.pe && bootstrap->neighbours == bootstrap->place + 1))
        bootstrap->next_id = record->placement.id;
    bootstrap->is_neighbour[pe] = true;
    bootstrap->neighbours++;
    bootstrap->place += pe < job.pe;
    bootstrap->host_room.limit = MIN(bootstrap->host_room.limit, record->room.limit);
    bootstrap->host_room.budget = MIN(bootstrap->host_room.budget, record->room.budget);
    CPU_OR(&bootstrap->cores, &bootstrap->cores, &record->cores);
    if (IN6_IS_ADDR_UNSPECIFIED(&bootstrap->placement.reached))
        bootstrap->placement.reached = record->placement.reached;
}

struct host_round {
    struct bootstrap *bootstrap;
    struct host_record own;
};

static int visit_host(unsigned pe, const void *data, void *context)
{
    const struct host_record *record = data;
    const struct in6_addr *reached = &record->placement.reached;
    struct host_round *round = context;
    struct bootstrap *bootstrap = round->bootstrap;
    int is_neighbour = pe && record->placement.follows_neighbour
                           ? bootstrap->is_neighbour[pe - 1]
                           : neighbours_include(record->placement.id);

    if (is_neighbour < 0)
        return is_neighbour;
    if (record->providers_digest != round->own.providers_digest)
        return FAIL(EINVAL,
                    "PE %u asks for other providers; "
                    "give all PEs the same list and the same ROFI_PROVIDER",
                    pe);
    if (is_neighbour)
        add_neighbour(bootstrap, pe, record);
    heap.page = MAX(heap.page, record->page);
    bootstrap->needs_ipv6 |= !IN6_IS_ADDR_UNSPECIFIED(reached) && !IN6_IS_ADDR_V4MAPPED(reached);
    return 0;
}

/* A provider serves one IP family, and the host that needs IPv6 may not have called this one. */
static int choose_address(struct bootstrap *bootstrap)
{
    struct in6_addr chosen = bootstrap->placement.reached;
    struct addresses own = {0};
    int err = bootstrap->needs_ipv6 ? interfaces_list(&own) : 0;

    for (unsigned i = 0; i < own.count && IN6_IS_ADDR_V4MAPPED(&chosen); i++) {
        if (!IN6_IS_ADDR_V4MAPPED(&own.address[i]))
            chosen = own.address[i];
    }
    if (!IN6_IS_ADDR_UNSPECIFIED(&chosen))
        bootstrap->reachable = ip_unpack(chosen, 0);
    return err;
}

int bootstrap_hosts(struct bootstrap *bootstrap)
{
    struct host_round round = {bootstrap,
                               {bootstrap->placement, digest_providers(),
                                .room = {heap_limit(), heap_budget(job.npes)},
                                .page = (size_t)getpagesize()}};
    cpu_set_t *cores = &round.own.cores;

    if (sched_getaffinity(0, sizeof(*cores), cores)) /* more cores than the set holds */
        memset(cores, 0xff, sizeof(*cores));
    bootstrap->own_room = bootstrap->host_room = round.own.room;

    int err = graph_allgather(&round.own, sizeof(round.own), visit_host, &round);
    job.crowded = bootstrap->neighbours > (unsigned)CPU_COUNT(&bootstrap->cores);
    return err ?: choose_address(bootstrap);
}

/* Providers */

struct provider_record {
    uint32_t leader;
    uint32_t usable, has_device; /* a bit for each candidate */
};

struct provider_round {
    struct bootstrap *bootstrap;
    struct provider_record own;
    struct {
        char obstacle[ERROR_LENGTH / 2]; /* empty if every PE can use it */
        unsigned hosts_with_device;
    } candidate[MOST_CANDIDATES];
};

/* The providers asked for, then those of "auto"; null after the last. */
static const char *candidate(unsigned index)
{
    const struct names *asked = &settings.providers;
    bool may_fall_back = !settings.providers_forced;

    if (index < asked->count)
        return asked->name[index];
    for (unsigned i = 0; i < asked->count; i++)
        may_fall_back &= strcmp(asked->name[i], "shm") != 0;
    index -= asked->count;
    return may_fall_back && index < automatic_providers.count ? automatic_providers.name[index]
                                                              : NULL;
}

static struct transport_request request_for(const struct bootstrap *bootstrap, const char *provider)
{
    return (struct transport_request){
        provider, bootstrap->neighbours == job.npes, bootstrap->place,
        bootstrap->reachable.any.sa_family ? &bootstrap->reachable : NULL, &transport_services};
}

static void probe_candidates(struct provider_round *round)
{
    const char *name;

    for (unsigned i = 0; (name = candidate(i)); i++) {
        struct transport_request request = request_for(round->bootstrap, name);

        if (strcmp(name, "shm") == 0) {
            if (request.one_host)
                return;
            continue;
        }
        round->own.has_device |= (uint32_t)network_has_device(name) << i;
        if (network_for(&request))
            round->own.usable |= 1u << i;
        else
            snprintf(round->candidate[i].obstacle, sizeof(round->candidate[i].obstacle), "%s",
                     error_cause());
    }
}

static int visit_providers(unsigned pe, const void *data, void *context)
{
    const struct provider_record *record = data;
    struct provider_round *round = context;

    round->bootstrap->host_of[pe] = record->leader;
    for (unsigned i = 0; i < MOST_CANDIDATES; i++) {
        char *obstacle = round->candidate[i].obstacle;

        if ((round->own.usable & ~record->usable) >> i & 1 && !*obstacle)
            snprintf(obstacle, sizeof(round->candidate[i].obstacle), "PE %u lacks it", pe);
        round->candidate[i].hosts_with_device +=
            record->leader == pe && record->has_device >> i & 1;
    }
    return 0;
}

static void add_reason(char reasons[ERROR_LENGTH], const char *name, const char *reason)
{
    size_t length = strlen(reasons);

    snprintf(reasons + length, ERROR_LENGTH - length, "%s%s: %s", length ? "; " : "", name, reason);
}

/* @reasons are against what was asked for, and @unused against the devices that hosts have. */
static void report_choice(unsigned index, const char *reasons, const char *unused)
{
    if (index >= settings.providers.count)
        log_error("rofi_init: using %s between hosts instead (%s)", candidate(index), reasons);
    else if (settings.providers_automatic && strcmp(candidate(index), "tcp") == 0 && *unused)
        log_error("rofi_init: using tcp between hosts that have an RDMA device (%s); run rofi-info "
                  "to learn more, or set ROFI_PROVIDER='shm;tcp' to accept this",
                  unused);
}

static int choose_providers(const struct provider_round *round)
{
    struct bootstrap *bootstrap = round->bootstrap;
    char reasons[ERROR_LENGTH] = "", unused[ERROR_LENGTH] = "";
    const char *name;

    for (unsigned i = 0; (name = candidate(i)); i++) {
        const char *obstacle = round->candidate[i].obstacle;

        if (strcmp(name, "shm") == 0) {
            bootstrap->shared_memory = true;
            if (bootstrap->neighbours == job.npes)
                return 0;
        } else if (!*obstacle) {
            bootstrap->network = name;
            if (job.pe == 0)
                report_choice(i, reasons, unused);
            return 0;
        } else if (i < settings.providers.count || round->own.usable >> i & 1) {
            log_info("%s is not usable: %s", name, obstacle);
            add_reason(reasons, name, obstacle);
            if (round->candidate[i].hosts_with_device > 1)
                add_reason(unused, name, obstacle);
        }
    }
    if (!*reasons)
        return FAIL(EIO, "the job spans hosts, which \"shm\" cannot connect; %s",
                    "pass \"auto\", \"shm;verbs\" or \"shm;tcp\", or set ROFI_PROVIDER");
    return FAIL(EIO,
                "no provider can connect the PEs (%.380s); "
                "run rofi-info to see which are usable, or set ROFI_PROVIDER=auto",
                reasons);
}

int bootstrap_providers(struct bootstrap *bootstrap)
{
    struct provider_round round = {bootstrap, .own.leader = bootstrap->leader};

    bootstrap->shared_memory =
        bootstrap->neighbours == job.npes && strcmp(candidate(0), "shm") == 0;
    if (bootstrap->shared_memory)
        return 0;
    probe_candidates(&round);
    return graph_allgather(&round.own, sizeof(round.own), visit_providers, &round)
               ?: choose_providers(&round);
}

/* Addresses */

struct address_format {
    uint8_t protocol, words;
};

static int visit_format(unsigned pe, const void *record, void *context)
{
    const struct address_format *theirs = record;
    struct address_format *common = context;

    common->words = MAX(common->words, theirs->words);
    if (theirs->protocol == common->protocol)
        return 0;
    return FAIL(EIO, "PE %u's %s speaks another protocol; give all PEs %s", pe, routes.provider,
                "the same libfabric and FI_PROVIDER");
}

static int visit_address(unsigned pe, const void *address, void *context)
{
    const struct bootstrap *bootstrap = context;

    if (pe == job.pe || (bootstrap->shared_memory && bootstrap->is_neighbour[pe]))
        return 0;
    return routes.network->add_peer(pe, address);
}

int bootstrap_addresses(struct bootstrap *bootstrap)
{
    struct transport_request request = request_for(bootstrap, bootstrap->network);
    struct transport_address own = {0};
    int err;

    if (!(routes.network = network_for(&request)))
        return -EIO;
    if ((err = routes.network->open(&request, &own)))
        return err;

    /* Most providers use a sixteenth of the room, so the lengths go round first. */
    struct address_format format = {own.protocol, (uint8_t)(align_up(MAX(own.length, 1), 8) / 8)};
    struct address_format common = format;
    return graph_allgather(&format, sizeof(format), visit_format, &common)
               ?: graph_allgather(own.bytes, common.words * (size_t)8, visit_address, bootstrap);
}
