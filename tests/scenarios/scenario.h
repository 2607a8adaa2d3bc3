/* A scenario is the body of a job: every PE runs it, through the public interface alone. */
#pragma once

#include <errno.h>
#include <rofi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/scenarios/traits.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define MAX_PES 64
#define LENGTH(array) (sizeof(array) / sizeof *(array))

struct scenario {
    const char *name;
    void (*body)(void);
    unsigned pes[MAX_PE_COUNTS]; /* ascending; the body must work with any count from the first */
    unsigned traits;
    struct scenario *next;
};

/* SCENARIO(name, .pes = {2, 3}, .traits = LAZY) { body } */
#define SCENARIO(id, ...)                                                                          \
    static void id(void);                                                                          \
    __attribute__((constructor)) static void register_##id(void)                                   \
    {                                                                                              \
        static struct scenario entry = {.name = #id, .body = (id), __VA_ARGS__};                   \
        add_scenario(&entry);                                                                      \
    }                                                                                              \
    static void id(void)

void add_scenario(struct scenario *scenario);

/* The job (main.c) */

extern unsigned me, npes, left, right; /* the neighbours in a ring */
extern const char *running;            /* the scenario's name */
extern const char *argument;           /* what followed "NAME:" on the command line, or "" */

void join(void);   /* rofi_init(), then joined() */
void joined(void); /* sets the above, and checks the routes against ROFI_TEST_ROUTES */
void leave(void);
__attribute__((noreturn)) void exit_without_finit(void);
bool routed_by(unsigned pe, const char *provider);

/* Checks (check.c) */

#define CHECK(condition, ...)                                                                      \
    ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, " " __VA_ARGS__))
#define OK(call) ((call) == 0 ? (void)0 : fail(__FILE__, __LINE__, #call, " %s", rofi_last_error()))

/* The call returns -1 or NULL with errno @error, and prints one line. One thread at a time. */
#define REFUSED(error, call) CHECK_FAILURE(error, call, #call, true)
/* The same, but it prints nothing. */
#define DECLINED(error, call) CHECK_FAILURE(error, call, #call, false)
#define CHECK_FAILURE(error, call, text, loud)                                                     \
    (capture_stderr(),                                                                             \
     check_failure(__FILE__, __LINE__, text, (intptr_t)(call) == FAILURE_OF(call), error, loud))
#define FAILURE_OF(call)                                                                           \
    _Generic((call), void * : 0, const char * : 0, unsigned : 0, uint64_t : 0, default : -1)

__attribute__((noreturn, format(printf, 4, 5))) void
fail(const char *file, int line, const char *expression, const char *format, ...);
__attribute__((noreturn)) void skip(const char *reason);
void capture_stderr(void);
const char *captured_stderr(void); /* ends the capture, and keeps errno */
void check_failure(const char *file, int line, const char *call, bool failed, int error, bool loud);

/* Data and sizes (support.c) */

/* Spins on plain memory. It yields, because tests run more PEs than there are cores. */
#define SPIN_UNTIL(condition)                                                                      \
    while (!(condition))                                                                           \
    sched_yield()
#define LOAD(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)

struct team {
    uint64_t pes[MAX_PES], count;
};

/* The PEs whose bits are set, in an order that differs from PE to PE. */
struct team team_of(uint64_t mask);
uint64_t everyone(void);
bool has(uint64_t mask, unsigned pe);

uint64_t number_setting(const char *name, uint64_t fallback);
size_t scaled(size_t amount); /* divided by ROFI_TEST_SCALE, but at least 2 */
bool is_slow_bed(void);       /* the scale is 16 or more */
size_t stride(void); /* through a list of cases: 1, or a prime that samples it at large scales */
void *region(size_t size);  /* rofi_alloc() */
void retire(void *address); /* a barrier, then rofi_release() */
void *buffer(size_t size);  /* calloc() */
uint64_t next_random(uint64_t *state);
void fill(void *data, size_t size, uint64_t seed);
bool filled(const void *data, size_t size, uint64_t seed);
bool all_bytes(const void *data, size_t size, int byte);
void set_flag(uint64_t *flag, uint64_t value, unsigned pe);
size_t send_until_full(unsigned pe, size_t size); /* counts the sends before EAGAIN */
void exercise(void);                              /* a little of everything, checked */

/* The process (support.c) */

void in_threads(unsigned count, void (*body)(unsigned thread, void *shared), void *shared);
void sleep_ms(unsigned ms);
double now(void);
bool is_stopped(pid_t pid);
/* What is left of root is then an ordinary user, who can still read the build. */
void drop_privileges(void);
size_t resident_bytes(const void *address, size_t size); /* in memory, whoever touched them */
size_t process_status(const char *field);                /* its number in /proc/self/status */
/* Prints a line that tests/long judges. */
void report_memory(uint64_t count, const char *things, size_t resident_kib);

/* Covers @path with an empty tmpfs, for this process alone (environment.c). */
void mount_privately(const char *path, const char *options);
