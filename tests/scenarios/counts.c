/* What operations cost on RDMA hardware, counted on the simulated fabric. PE 0 is the origin. */
#include "tests/fabric/control.h"
#include "tests/scenarios/scenario.h"

#define TRIES 200
#define SPACE (16 * MIB)
#define U64 ROFI_DATATYPE_UINT64
#define SUM ROFI_ATOMIC_OP_SUM

static const struct sim_control *fabric;
static struct sim_counters before; /* at the start of a try */
static char *shared, *data;
static uint64_t *word;
static const uint64_t one = 1;

#define SINCE(counter) (fabric->counters().counter - before.counter)

static uint64_t posted(void)
{
    return SINCE(sends) + SINCE(writes) + SINCE(reads);
}

static void set_up(void)
{
    CHECK((fabric = sim_control_find()));
    shared = region(SPACE);
    word = region(sizeof *word);
    data = buffer(SPACE);
    OK(rofi_get(data, shared, 8, right, ROFI_UNORDERED)); /* fetches the region's key */
}

static void tear_down(void)
{
    retire(shared);
    retire(word);
    free(data);
}

/*
 * Every PE runs @count, and the highest result is the try's. A busy machine can only add to
 * that, so one try within the limit is proof.
 */
#define AT_MOST(limit, count, ...)                                                                 \
    do {                                                                                           \
        uint64_t best = UINT64_MAX;                                                                \
        for (unsigned try = 0; try < TRIES && best > (limit); try++) {                             \
            begin_try(try);                                                                        \
            best = end_try(best, count(__VA_ARGS__));                                              \
        }                                                                                          \
        CHECK(best <= (limit), "%s(%s) is at least %lu", #count, #__VA_ARGS__, best);              \
    } while (0)

static void begin_try(unsigned try)
{
    *word = 0;
    rofi_barrier();
    SPIN_UNTIL(!fabric->counters().in_flight);
    if (me == 0) { /* the others get to where they wait */
        sleep_ms(1 + try / 10);
        fabric->reset_depth();
    }
    before = fabric->counters();
}

static uint64_t end_try(uint64_t best, uint64_t count)
{
    OK(rofi_wait());
    OK(rofi_allreduce(&count, &count, 1, U64, ROFI_ATOMIC_OP_MAX, NULL, 0));
    CHECK(count > 0, "nothing was counted");
    return count < best ? count : best;
}

/* The forms of operation, each on the place @at bytes into the region. */

typedef void operation(size_t at, size_t size);

static void put(size_t at, size_t size)
{
    OK(rofi_put(shared + at, data + at, size, 1, 0));
}

static void get(size_t at, size_t size)
{
    OK(rofi_get(data + at, shared + at, size, 1, 0));
}

static void unordered_put(size_t at, size_t size)
{
    OK(rofi_put(shared + at, data + at, size, 1, ROFI_UNORDERED));
}

static void unordered_get(size_t at, size_t size)
{
    OK(rofi_get(data + at, shared + at, size, 1, ROFI_UNORDERED));
}

static void blocking_put(size_t at, size_t size)
{
    OK(rofi_iput(shared + at, data + at, size, 1, 0));
}

static void blocking_get(size_t at, size_t size)
{
    OK(rofi_iget(data + at, shared + at, size, 1, 0));
}

static void add(size_t at, size_t size)
{
    OK(rofi_atomic_op(shared + at, &one, size / 8, U64, SUM, 1));
}

static void fetch_add(size_t at, size_t size)
{
    OK(rofi_atomic_fetch(shared + at, &one, data + at, size / 8, U64, SUM, 1));
}

static void awaited_get(size_t at, size_t size)
{
    get(at, size);
    OK(rofi_wait());
}

/* A message is work for the target's CPU, so it counts for more than any limit here. */
static uint64_t rdma_operations(operation *start, size_t size)
{
    if (me != 0)
        return 0;
    start(size, size);
    SPIN_UNTIL(posted() && !fabric->counters().in_flight);
    sleep_ms(2); /* for whatever the completion prompts */
    return SINCE(writes) + SINCE(reads) + 1000 * SINCE(sends);
}

SCENARIO(lone_transfer_is_one_rdma_operation, .pes = {2}, .traits = SIMULATION)
{
    set_up();
    AT_MOST(1, rdma_operations, get, 8);
    AT_MOST(1, rdma_operations, get, 4 * KIB);
    AT_MOST(1, rdma_operations, awaited_get, 8);
    AT_MOST(1, rdma_operations, awaited_get, MIB);
    AT_MOST(1, rdma_operations, unordered_put, 8);
    AT_MOST(1, rdma_operations, unordered_put, 1001);
    AT_MOST(1, rdma_operations, unordered_put, 4 * MIB);
    for (size_t size = 1; size <= 8 && !routed_by(right, "efa"); size *= 2)
        AT_MOST(1, rdma_operations, put, size);
    CHECK(fabric->counters().remote_completions == 0);
    tear_down();
}

static uint64_t trips_until_complete(operation *start, size_t size)
{
    if (me != 0)
        return 0;
    start(0, size);
    OK(rofi_wait());
    return fabric->depth();
}

SCENARIO(blocking_operation_is_one_round_trip, .pes = {2}, .traits = SIMULATION)
{
    set_up();
    AT_MOST(2, trips_until_complete, blocking_put, 8);
    AT_MOST(2, trips_until_complete, blocking_put, 1001);
    AT_MOST(2, trips_until_complete, blocking_put, 16 * KIB);
    AT_MOST(2, trips_until_complete, blocking_get, 8);
    AT_MOST(2, trips_until_complete, blocking_get, 16 * KIB);
    AT_MOST(2, trips_until_complete, blocking_get, 4 * MIB);
    AT_MOST(2, trips_until_complete, fetch_add, 8);
    tear_down();
}

static uint64_t trips_until_signal(size_t size)
{
    if (me == 0)
        OK(rofi_put_signal(shared, data, size, word, 1, SUM, 1, 0));
    if (me != 1)
        return 0;
    OK(rofi_wait_until(word, U64, ROFI_CMP_EQ, &one, -1));
    return fabric->depth();
}

/* Keeps PE 0 from adding trips of its own before the target has looked. */
static uint64_t trips_to_signal(size_t size)
{
    uint64_t trips = trips_until_signal(size);

    OK(rofi_broadcast(&trips, sizeof trips, 1, NULL, 0));
    return trips;
}

SCENARIO(signal_arrives_in_one_trip_or_three, .pes = {2}, .traits = SIMULATION)
{
    const unsigned long_trips = routed_by(right, "verbs") ? 1 : 3;

    set_up();
    AT_MOST(1, trips_to_signal, 8);
    AT_MOST(1, trips_to_signal, 1001);
    AT_MOST(1, trips_to_signal, 16 * KIB);
    AT_MOST(long_trips, trips_to_signal, 16 * KIB + 8);
    AT_MOST(long_trips, trips_to_signal, MIB);
    tear_down();
}

/* The target starts no RDMA, so all that comes back is received. */
static uint64_t operations_each_way(operation *start)
{
    if (me != 0)
        return 0;
    fabric->hold();
    for (size_t i = 0; i < 1024; i++)
        start(8 * i, 8);
    fabric->release();
    OK(rofi_wait());
    if (SINCE(refusals)) /* a batch grows behind a refused one, however little it would otherwise */
        return UINT32_MAX;
    return posted() > SINCE(receives) ? posted() : SINCE(receives);
}

SCENARIO(small_operations_share_fabric_operations, .pes = {2}, .traits = SIMULATION)
{
    set_up();
    AT_MOST(16, operations_each_way, put);
    AT_MOST(16, operations_each_way, get);
    AT_MOST(16, operations_each_way, add);
    AT_MOST(16, operations_each_way, fetch_add);
    tear_down();
}

/* With nothing delivered, not even an earlier write, the stream must fill the limit of 4 MiB. */
static uint64_t operations_in_stream(operation *start, size_t size)
{
    if (me != 0)
        return 0;
    fabric->hold();
    add(0, 8);
    for (size_t at = 0; at < SPACE; at += size)
        start(at, size);
    for (double end = now() + 20; SINCE(write_bytes) + SINCE(read_bytes) < 4 * MIB; sched_yield())
        CHECK(now() < end, "only %lu operations left without waiting", posted());
    CHECK(SINCE(write_bytes) + SINCE(read_bytes) == 4 * MIB, "more than that is in flight");
    fabric->release();
    OK(rofi_wait());
    return SINCE(send_bytes) < KIB ? SINCE(writes) + SINCE(reads) : UINT32_MAX;
}

SCENARIO(unordered_streams_wait_only_for_bytes_in_flight, .pes = {2}, .traits = SIMULATION)
{
    set_up();
    AT_MOST(SPACE / (128 * KIB), operations_in_stream, unordered_put, 128 * KIB);
    AT_MOST(SPACE / (128 * KIB), operations_in_stream, unordered_get, 128 * KIB);
    AT_MOST(SPACE / (4 * MIB), operations_in_stream, unordered_put, 4 * MIB);
    AT_MOST(SPACE / (4 * MIB), operations_in_stream, unordered_get, 4 * MIB);
    tear_down();
}

/* Thread 0 starts a stream while thread 1 waits for what went before it. */
static void stream_or_wait(unsigned thread, void *written)
{
    if (thread == 1) {
        OK(rofi_wait());
        *(uint64_t *)written = SINCE(write_bytes);
        return;
    }
    sleep_ms(5);
    for (int i = 0; i < 4; i++)
        unordered_put(MIB, SPACE - MIB);
    fabric->release();
}

/* The fetch asks for an acknowledgement, which the get makes too old for the wait. */
static uint64_t mib_written_during_wait(size_t size)
{
    uint64_t written;

    if (me != 0)
        return 0;
    fabric->hold();
    fetch_add(0, size);
    unordered_get(size, size);
    in_threads(2, stream_or_wait, &written);
    return written / MIB + 1;
}

SCENARIO(wait_is_not_prolonged_by_later_puts, .pes = {2}, .traits = SIMULATION)
{
    set_up();
    AT_MOST(30, mib_written_during_wait, 8);
    tear_down();
}

static void message(size_t size)
{
    if (me < 2)
        OK(me ? rofi_recv(data, size, 0) : rofi_send(1, data, size, 0));
}

static void broadcast(size_t size)
{
    OK(rofi_broadcast(data, size, 0, NULL, 0));
}

static void allgather(size_t size)
{
    OK(rofi_allgather(data, data + me * size, size, NULL, 0));
}

static void allreduce(size_t size)
{
    OK(rofi_allreduce(data, data + size, size / 8, U64, SUM, NULL, 0));
}

static void allreduce_in_place(size_t size)
{
    OK(rofi_allreduce(data, data, size / 8, U64, SUM, NULL, 0));
}

static uint64_t posted_to_reduce(size_t size)
{
    allreduce(size);
    SPIN_UNTIL(me != 0 || posted()); /* the call may return with its own part still queued */
    return me == 0 ? posted() : 0;
}

SCENARIO(short_allreduce_is_one_exchange, .pes = {2}, .traits = SIMULATION)
{
    set_up();
    AT_MOST(1, posted_to_reduce, 8);
    AT_MOST(1, posted_to_reduce, 12 * KIB);
    tear_down();
}

/* Of all that the job's PEs post, rounded up. */
static uint64_t percent_copied(void (*call)(size_t size), size_t size)
{
    call(size);
    OK(rofi_wait());

    uint64_t bytes[] = {SINCE(send_bytes), SINCE(write_bytes) + SINCE(read_bytes)};
    OK(rofi_allreduce(bytes, bytes, 2, U64, SUM, NULL, 0));
    CHECK(bytes[0] + bytes[1] >= size);
    return 100 * bytes[0] / (bytes[0] + bytes[1]) + 1;
}

SCENARIO(long_messages_and_collectives_move_by_rdma, .pes = {2, 3, 8}, .traits = SIMULATION)
{
    set_up();
    AT_MOST(10, percent_copied, message, MIB);
    AT_MOST(10, percent_copied, message, 5 * MIB + 1);
    AT_MOST(10, percent_copied, broadcast, MIB);
    AT_MOST(10, percent_copied, allgather, MIB);
    AT_MOST(10, percent_copied, allreduce, MIB);
    AT_MOST(10, percent_copied, allreduce_in_place, MIB);
    tear_down();
}

SCENARIO(ten_thousand_small_regions_share_registrations, .pes = {2}, .traits = SIMULATION)
{
    static char *regions[10000];

    CHECK((fabric = sim_control_find()));
    for (size_t i = 0; i < LENGTH(regions); i++)
        regions[i] = region(1 + i % (4 * KIB));
    for (size_t i = 0; i < LENGTH(regions); i += 97)
        OK(rofi_put(regions[i], "x", 1, right, ROFI_UNORDERED));
    rofi_barrier();
    CHECK(fabric->counters().registrations_ever < 100, "%lu",
          fabric->counters().registrations_ever);
    for (size_t i = 0; i < LENGTH(regions); i++) {
        CHECK(*regions[i] == (i % 97 ? 0 : 'x'));
        OK(rofi_release(regions[i]));
    }
}
