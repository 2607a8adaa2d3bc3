#include "plan.h"
#include "../common.h"

#include <rofi.h>
#include <string.h>

static uint32_t needed_from(const struct part *part, unsigned pe)
{
    return part->halo_start[pe + 1] - part->halo_start[pe];
}

/* A request is a position in the halo, then the elements that are wanted there. */
static void send_request(const struct part *part, unsigned pe)
{
    uint32_t count = needed_from(part, pe), *request = zeroed(1 + count, sizeof(*request));

    request[0] = part->halo_start[pe];
    memcpy(request + 1, part->halo_source + request[0], count * sizeof(*request));
    must(rofi_send(pe, request, (1 + count) * sizeof(*request), 0));
    free(request);
}

static void receive_request(struct plan *plan)
{
    unsigned pe;
    size_t size;

    must(rofi_probe(&pe, &size, -1));
    uint32_t count = (uint32_t)(size / sizeof(uint32_t)) - 1, *request = zeroed(1, size);

    must(rofi_recv(request, size, 0));
    plan->route[pe] = (struct route){.from = plan->packed_size, .count = count, .to = request[0]};
    memcpy(plan->index + plan->packed_size, request + 1, count * sizeof(*request));
    plan->packed_size += count;
    free(request);
}

struct plan make_plan(const struct part *part, unsigned long flags)
{
    const unsigned npes = rofi_get_size();
    struct plan plan = {.part = part,
                        .index = zeroed((size_t)npes * part->local.rows, sizeof(*plan.index)),
                        .route = zeroed(npes, sizeof(*plan.route))};

    /* A send does not wait for its receiver, so everyone may send first. */
    for (unsigned pe = 0; pe < npes; pe++)
        send_request(part, pe);
    for (unsigned pe = 0; pe < npes; pe++)
        receive_request(&plan);
    for (int i = 0; i < 2; i++)
        must(rofi_alloc(part->halo_size * sizeof(double), flags, (void **)&plan.halo[i]));
    must(rofi_alloc(npes * sizeof(*plan.arrived), 0, (void **)&plan.arrived));
    return plan;
}

void free_plan(struct plan *plan)
{
    must(rofi_release(plan->arrived));
    must(rofi_release(plan->halo[0]));
    must(rofi_release(plan->halo[1]));
    free(plan->route);
    free(plan->index);
}

/*
 * Neighbours signal each other every step, even if data flows only one way. So neither gets more
 * than a step ahead, and two halos are enough to keep a put off one that is still being read.
 */
static int is_neighbour(const struct plan *plan, unsigned pe)
{
    return plan->route[pe].count > 0 || needed_from(plan->part, pe) > 0;
}

void start_exchange(const struct plan *plan, const double *packed, uint64_t step)
{
    for (unsigned pe = 0; pe < rofi_get_size(); pe++) {
        const struct route *route = &plan->route[pe];

        if (is_neighbour(plan, pe))
            must(rofi_put_signal(plan->halo[step % 2] + route->to, packed + route->from,
                                 route->count * sizeof(double), &plan->arrived[rofi_get_id()],
                                 step + 1, ROFI_ATOMIC_OP_WRITE, pe, 0));
    }
}

const double *finish_exchange(const struct plan *plan, uint64_t step)
{
    for (unsigned pe = 0; pe < rofi_get_size(); pe++)
        if (is_neighbour(plan, pe))
            must(rofi_wait_until(&plan->arrived[pe], ROFI_DATATYPE_UINT64, ROFI_CMP_GT, &step, -1));
    return plan->halo[step % 2];
}
