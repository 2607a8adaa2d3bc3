/* Data, member sets, threads and measurements that many scenarios need. */
#include <linux/capability.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "tests/scenarios/scenario.h"

#define MAX_THREADS 16

uint64_t everyone(void)
{
    return UINT64_MAX >> (MAX_PES - npes);
}

bool has(uint64_t mask, unsigned pe)
{
    return mask >> pe & 1;
}

struct team team_of(uint64_t mask)
{
    struct team team = {0};

    for (unsigned i = 0; i < npes; i++)
        if (has(mask, (me + npes - i) % npes))
            team.pes[team.count++] = (me + npes - i) % npes;
    return team;
}

uint64_t number_setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    char *end;

    if (!text || !*text)
        return fallback;
    uint64_t number = strtoull(text, &end, 10);
    CHECK(!*end, "%s=%s is not a whole number", name, text);
    return number;
}

size_t scaled(size_t amount)
{
    size_t scale = number_setting("ROFI_TEST_SCALE", 1);

    CHECK(scale > 0);
    return amount / scale < 2 ? 2 : amount / scale;
}

bool is_slow_bed(void)
{
    return number_setting("ROFI_TEST_SCALE", 1) >= 16;
}

size_t stride(void)
{
    return is_slow_bed() ? 17 : 1;
}

void *region(size_t size)
{
    void *address = NULL;

    OK(rofi_alloc(size, 0, &address));
    return address;
}

void retire(void *address)
{
    rofi_barrier();
    OK(rofi_release(address));
}

void *buffer(size_t size)
{
    void *data = calloc(1, size ? size : 1);

    CHECK(data);
    return data;
}

uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
}

/* No byte is 0, so none can pass for untouched memory. */
static uint64_t next_word(uint64_t *seed)
{
    return next_random(seed) | 0x0101010101010101;
}

void fill(void *data, size_t size, uint64_t seed)
{
    char *at = data;
    uint64_t word = next_word(&seed);

    for (; size >= 8; at += 8, size -= 8, word = next_word(&seed))
        memcpy(at, &word, 8);
    memcpy(at, &word, size);
}

bool filled(const void *data, size_t size, uint64_t seed)
{
    const char *at = data;
    uint64_t word = next_word(&seed), found;

    for (; size >= 8; at += 8, size -= 8, word = next_word(&seed)) {
        memcpy(&found, at, 8);
        if (found != word)
            return false;
    }
    return !memcmp(at, &word, size);
}

bool all_bytes(const void *data, size_t size, int byte)
{
    const unsigned char *bytes = data;

    return !size || (bytes[0] == byte && !memcmp(bytes, bytes + 1, size - 1));
}

void set_flag(uint64_t *flag, uint64_t value, unsigned pe)
{
    OK(rofi_put(flag, &value, sizeof value, pe, 0));
}

size_t send_until_full(unsigned pe, size_t size)
{
    char *data = buffer(size);
    size_t count = 0;

    while (!rofi_send(pe, data, size, ROFI_NOWAIT))
        CHECK(++count * (size + 16) < 128 * MIB, "there is no limit");
    CHECK(errno == EAGAIN, "%s", rofi_last_error());
    free(data);
    return count;
}

void exercise(void)
{
    const size_t size = 256 * KIB;
    char *shared = region(size), *data = buffer(size);
    uint64_t *counter = region(sizeof *counter), one = 1, total = 0;

    fill(data, size, me);
    OK(rofi_put(shared, data, size, right, 0));
    OK(rofi_atomic_op(counter, &one, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, 0));
    OK(rofi_send(right, data, size, 0));
    rofi_barrier();
    CHECK(filled(shared, size, left) && *counter == (me ? 0 : npes));
    OK(rofi_recv(data, size, 0));
    CHECK(filled(data, size, left));
    OK(rofi_iget(data, shared, size, right, 0));
    CHECK(filled(data, size, me));
    OK(rofi_allreduce(&total, &one, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, NULL, 0));
    CHECK(total == npes);
    OK(rofi_release(shared));
    OK(rofi_release(counter));
    free(data);
}

struct thread {
    pthread_t id;
    unsigned index;
    void (*body)(unsigned, void *);
    void *shared;
};

static void *run_thread(void *start)
{
    const struct thread *thread = start;

    thread->body(thread->index, thread->shared);
    return NULL;
}

void in_threads(unsigned count, void (*body)(unsigned thread, void *shared), void *shared)
{
    struct thread threads[MAX_THREADS];

    CHECK(count <= MAX_THREADS);
    for (unsigned i = 0; i < count; i++) {
        threads[i] = (struct thread){.index = i, .body = body, .shared = shared};
        OK(pthread_create(&threads[i].id, NULL, run_thread, &threads[i]));
    }
    for (unsigned i = 0; i < count; i++)
        OK(pthread_join(threads[i].id, NULL));
}

void sleep_ms(unsigned ms)
{
    struct timespec rest = {ms / 1000, ms % 1000 * 1000000L};

    while (nanosleep(&rest, &rest))
        continue;
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

size_t resident_bytes(const void *address, size_t size)
{
    size_t page = (size_t)getpagesize(), pages = (size + page - 1) / page, count = 0;
    unsigned char *resident = buffer(pages);

    CHECK(!mincore((void *)address, size, resident) || errno == ENOMEM); /* ENOMEM: not mapped */
    for (size_t i = 0; i < pages; i++)
        count += resident[i] & 1;
    free(resident);
    return count * page;
}

size_t process_status(const char *field)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    bool found = false;

    CHECK(status);
    while (!found && fgets(line, sizeof line, status))
        found = !strncmp(line, field, strlen(field));
    fclose(status);
    CHECK(found, "%s", field);
    return strtoull(line + strlen(field) + 1, NULL, 10);
}

void report_memory(uint64_t count, const char *things, size_t resident_kib)
{
    malloc_trim(0); /* What the allocator keeps for reuse is not a leak. */
    struct mallinfo2 heap = mallinfo2();

    printf("%s: %lu %s so far, %zu KiB from malloc, %zu KiB resident\n", running, count, things,
           (heap.uordblks + heap.hblkhd) / KIB, resident_kib);
}

bool is_stopped(pid_t pid)
{
    char path[64], state = 0;

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*s %*s %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

void drop_privileges(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {0};

    OK(syscall(SYS_capset, &header, none));
}
