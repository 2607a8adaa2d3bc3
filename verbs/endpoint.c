#include "verbs/endpoint.h"

#include "base/process.h"
#include "verbs/provider.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <sys/resource.h>

_Static_assert(sizeof(struct fi_context2) == CONTEXT_SIZE && FI_EAGAIN == EAGAIN,
               "as endpoint.h says");

struct endpoint_traits endpoint;

static struct {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_wait *wait_set;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    fi_addr_t *address_of; /* by PE */
} fi;

const char *endpoint_error(int err)
{
    return libfabric.strerror(err);
}

int endpoint_probe(const struct transport_request *request)
{
    struct fi_info *info;
    int err = provider_choose(&info, request);

    if (!err)
        libfabric.freeinfo(info);
    return err;
}

/* Opening and closing */

#define TRY(call, ...)                                                                             \
    do {                                                                                           \
        int result = (int)call(__VA_ARGS__);                                                       \
        if (result)                                                                                \
            return explain(#call, result);                                                         \
    } while (0)

static int explain(const char *call, int err)
{
    /* Providers report a lack of descriptors as other errors too. */
    const char *remedy = err == -FI_EMFILE ? "raise `ulimit -n`"
                         : err == -FI_ENOMEM && endpoint.facts.pins
                             ? "raise `ulimit -l`"
                             : "check `ulimit -n`; FI_LOG_LEVEL=warn tells more";

    return FAIL(EIO, "%s on %s: %s failed: %s; %s", routes.provider, routes.device, call,
                libfabric.strerror(-err), remedy);
}

static int open_completions(void)
{
    struct fi_cq_attr attr = {.format = FI_CQ_FORMAT_DATA,
                              .wait_obj =
                                  endpoint.facts.wakes_sleepers ? FI_WAIT_FD : FI_WAIT_NONE};

    if (endpoint.facts.older_needs_wait_set) {
        TRY(fi_wait_open, fi.fabric, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD}, &fi.wait_set);
        attr.wait_obj = FI_WAIT_SET;
        attr.wait_set = fi.wait_set;
    }

    int err = fi_cq_open(fi.domain, &attr, &fi.completions, NULL);
    if (err == -FI_ENOSYS || err == -FI_EINVAL || err == -FI_EOPNOTSUPP) {
        attr.wait_obj = FI_WAIT_NONE;
        err = fi_cq_open(fi.domain, &attr, &fi.completions, NULL);
    }
    if (err)
        return explain("fi_cq_open", err);
    /* A provider may open the queue, and have no descriptor all the same. */
    if (attr.wait_obj == FI_WAIT_NONE ||
        fi_control(fi.wait_set ? &fi.wait_set->fid : &fi.completions->fid, FI_GETWAIT,
                   &endpoint.fd))
        endpoint.fd = -1;
    return 0;
}

static int open_objects(struct transport_address *own)
{
    own->length = sizeof(own->bytes);
    TRY(libfabric.fabric, fi.info->fabric_attr, &fi.fabric, NULL);
    TRY(fi_domain, fi.fabric, fi.info, &fi.domain, NULL);
    TRY(fi_av_open, fi.domain, &(struct fi_av_attr){.type = FI_AV_TABLE, .count = job.npes},
        &fi.addresses, NULL);

    int err = open_completions();
    if (err)
        return err;
    TRY(fi_endpoint, fi.domain, fi.info, &fi.endpoint, NULL);
    TRY(fi_ep_bind, fi.endpoint, &fi.addresses->fid, 0);
    TRY(fi_ep_bind, fi.endpoint, &fi.completions->fid, FI_TRANSMIT | FI_RECV);
    TRY(fi_enable, fi.endpoint);
    TRY(fi_getname, &fi.endpoint->fid, own->bytes, &own->length);
    return 0;
}

int endpoint_open(const struct transport_request *request, struct transport_address *own)
{
    int err = provider_choose(&fi.info, request);

    if (err)
        return err;
    snprintf(routes.provider, sizeof(routes.provider), "%.*s", (int)strcspn(request->provider, ";"),
             request->provider);
    snprintf(routes.device, sizeof(routes.device), "%s", fi.info->domain_attr->name);
    endpoint = (struct endpoint_traits){
        .facts = provider_facts(fi.info),
        .needs_descriptors = fi.info->domain_attr->mr_mode & FI_MR_LOCAL,
        /* Only where it was asked for: a provider may claim it, and have no lock there. */
        .registers_concurrently = facts_by_provider(fi.info->fabric_attr->prov_name)->pins &&
                                  fi.info->domain_attr->threading == FI_THREAD_SAFE,
        .largest_transfer = fi.info->ep_attr->max_msg_size,
        .inject_size = fi.info->tx_attr->inject_size,
        .most_receives = fi.info->rx_attr->size,
    };
    own->protocol = (uint8_t)fi.info->ep_attr->protocol; /* one name can lead to several */
    fi.address_of = must_allocate(job.npes * sizeof(*fi.address_of));
    if (endpoint.facts.over_tcp)
        allow_descriptors(job.npes);

    char **environment = provider_environment();
    err = WITHOUT_SIGNALS(open_objects(own));
    environment_restore(environment);
    return err;
}

int endpoint_add_peer(unsigned pe, const void *address)
{
    if (WITHOUT_SIGNALS(fi_av_insert(fi.addresses, address, 1, &fi.address_of[pe], 0, NULL)) != 1)
        return FAIL(EIO, "%s cannot use PE %u's address; set ROFI_DOMAIN to a common network",
                    routes.provider, pe);
    return 0;
}

bool endpoint_listener(unsigned pe, union ip_address *address)
{
    return endpoint.facts.over_tcp &&
           fi_av_lookup(fi.addresses, fi.address_of[pe], address, &(size_t){sizeof(*address)}) == 0;
}

#define CLOSE(object) ((object) && fi_close(&(object)->fid) == 0 ? (object) = NULL : NULL)

/* Where registrations are bound to the endpoint, it closes only after them, in the second step. */
void endpoint_close_queues(void)
{
    if (fi.endpoint && !(fi.info->domain_attr->mr_mode & FI_MR_ENDPOINT))
        CLOSE(fi.endpoint);
}

void endpoint_close(void)
{
    if (!fi.info)
        return;
    CLOSE(fi.endpoint);
    CLOSE(fi.completions);
    CLOSE(fi.wait_set);
    CLOSE(fi.addresses);
    CLOSE(fi.domain);
    CLOSE(fi.fabric);
    libfabric.freeinfo(fi.info);
    free(fi.address_of);
    memset(&fi, 0, sizeof(fi));
}

/* Memory */

static int explain_registration(size_t size, int err)
{
    struct rlimit limit;

    if (endpoint.facts.pins && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY && err != -FI_ENOSPC)
        return FAIL(ENOMEM,
                    "%s cannot pin another %zu KiB (%s), with `ulimit -l` at %zu KiB; "
                    "raise that limit",
                    routes.provider, align_up(size, KIB) / KIB, libfabric.strerror(-err),
                    (size_t)limit.rlim_cur / KIB);
    return FAIL(ENOMEM, "%s cannot register %zu bytes (%s); ask for less, or for fewer regions",
                routes.provider, size, libfabric.strerror(-err));
}

int endpoint_register(struct registration *registration, const void *base, size_t size,
                      unsigned access)
{
    const struct fi_domain_attr *domain = fi.info->domain_attr;
    uint64_t key = 0, flags = (access & FOR_SENDING ? FI_SEND | FI_WRITE : 0) |
                              (access & FOR_RECEIVING ? FI_RECV | FI_READ : 0) |
                              (access & FOR_PEERS ? FI_REMOTE_READ | FI_REMOTE_WRITE : 0);
    struct fid_mr *made;
    int err;
    NO_CANCELLATION;

    /* Where the choice is ours, a key is all that stands between a stranger and the memory. */
    for (int tries = 0;
         !(err = random_fill(&key, MIN(domain->mr_key_size, sizeof(key)))) &&
         (err = fi_mr_reg(fi.domain, base, size, flags, 0, key, 0, &made, NULL)) == -FI_ENOKEY &&
         tries < 8;
         tries++) /* short keys can collide */
        ;
    if (!err && domain->mr_mode & FI_MR_ENDPOINT &&
        ((err = fi_mr_bind(made, &fi.endpoint->fid, 0)) || (err = fi_mr_enable(made))))
        fi_close(&made->fid);
    if (err)
        return explain_registration(size, err);
    *registration = (struct registration){
        made,
        fi_mr_desc(made),
        {domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)base : 0, fi_mr_key(made)}};
    return 0;
}

void endpoint_deregister(struct registration *registration)
{
    if (registration->handle)
        UNCANCELLED(fi_close(&registration->handle->fid));
    *registration = (struct registration){0};
}

/* Operations. All flags are given with each, since these calls ignore the endpoint's own. */

int endpoint_send(unsigned pe, const void *data, size_t size, void *descriptor, void *context)
{
    struct iovec local = {(void *)data, size};
    struct fi_msg message = {&local, &descriptor, 1, fi.address_of[pe], context, 0};
    NO_CANCELLATION;

    return (int)(context ? fi_sendmsg(fi.endpoint, &message, FI_COMPLETION)
                         : fi_inject(fi.endpoint, data, size, fi.address_of[pe]));
}

int endpoint_receive(void *buffer, size_t size, void *descriptor, void *context)
{
    return (int)UNCANCELLED(
        fi_recv(fi.endpoint, buffer, size, descriptor, FI_ADDR_UNSPEC, context));
}

int endpoint_transfer(bool writes, unsigned pe, struct remote_key remote, void *local, size_t size,
                      void *descriptor, void *context, uint32_t data)
{
    struct iovec own = {local, size};
    struct fi_rma_iov other = {remote.address, size, remote.key};
    struct fi_msg_rma transfer = {&own,   &descriptor, 1,       fi.address_of[pe],
                                  &other, 1,           context, data};
    NO_CANCELLATION;

    if (!writes)
        return (int)fi_readmsg(fi.endpoint, &transfer, FI_COMPLETION);
    return (int)fi_writemsg(fi.endpoint, &transfer,
                            FI_COMPLETION | (endpoint.facts.write_order == TARGET_COUNTS
                                                 ? FI_REMOTE_CQ_DATA
                                                 : FI_DELIVERY_COMPLETE));
}

static size_t read_failure(ssize_t result, struct completion *done)
{
    struct fi_cq_err_entry failure = {0};

    if (result != -FI_EAVAIL)
        failure.err = (int)-result;
    else if (fi_cq_readerr(fi.completions, &failure, 0) != 1 ||
             (!failure.op_context && !endpoint.facts.rdma_device)) /* a stranger can cause those */
        return 0;
    *done = (struct completion){failure.op_context, .err = failure.err ? failure.err : FI_EOTHER};
    return 1;
}

size_t endpoint_poll(struct completion done[COMPLETIONS_AT_ONCE])
{
    struct fi_cq_data_entry entries[COMPLETIONS_AT_ONCE];
    size_t count = 0;
    NO_CANCELLATION;

    ssize_t result = fi_cq_read(fi.completions, entries, COUNT_OF(entries));
    if (result < 0)
        return result == -FI_EAGAIN ? 0 : read_failure(result, done);
    for (const struct fi_cq_data_entry *entry = entries; entry < entries + result; entry++) {
        if (entry->flags & FI_REMOTE_WRITE && endpoint.facts.write_order == TARGET_COUNTS)
            done[count++] = (struct completion){.data = (uint32_t)entry->data};
        else if (entry->op_context)
            done[count++] = (struct completion){entry->op_context, .size = entry->len};
    }
    return count;
}

bool endpoint_may_sleep(void)
{
    struct fid *queue = &fi.completions->fid;

    if (fi.wait_set)
        return fi_wait(fi.wait_set, 0) == -FI_ETIMEDOUT;
    return endpoint.fd < 0 || fi_trywait(fi.fabric, &queue, 1) != -FI_EAGAIN;
}
