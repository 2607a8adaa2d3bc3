/* usage: workload BACKEND ["CASE KEY=NUMBER..."]...   Prints "figure VALUE" for each case. */
#include "workload.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CASE_LIMIT_S 15
#define LEAVE_LIMIT_S 2 /* MPICH on tcp sometimes hangs in MPI_Finalize. */

unsigned me, npes;
const char *backend;
static const char *running;
static double resident_before, resident_after;

size_t option(const char *key, size_t otherwise)
{
    size_t length = strlen(key);

    for (const char *space = strchr(running, ' '); space; space = strchr(space + 1, ' '))
        if (!strncmp(space + 1, key, length) && space[1 + length] == '=')
            return strtoull(space + 2 + length, NULL, 10);
    return otherwise;
}

void check(bool correct, const char *what)
{
    if (!correct)
        errx(1, "PE %u: %s: wrong data: %s", me, running, what);
}

void *zeroed(size_t size)
{
    void *memory;

    if (posix_memalign(&memory, 4096, size))
        errx(1, "no memory for %zu bytes", size);
    return memset(memory, 0, size);
}

struct region zeroed_region(size_t size)
{
    struct region region = team_allocate(size);

    memset(region.base, 0, size);
    team_barrier();
    return region;
}

/* The pattern's period is prime, so that a block in the wrong place shows. It has no zeros. */
#define PERIOD 251

static char pattern(size_t index, size_t seed)
{
    return (char)((index + seed) % PERIOD + 1);
}

void fill(char *data, size_t size, size_t seed)
{
    size_t done = 0;

    for (; done < size && done < PERIOD; done++)
        data[done] = pattern(done, seed);
    for (; done < size; done *= 2)
        memcpy(data + done, data, done < size - done ? done : size - done);
}

bool is_filled(const char *data, size_t size, size_t seed)
{
    for (size_t i = 0; i < size && i < PERIOD; i++)
        if (data[i] != pattern(i, seed))
            return false;
    return size <= PERIOD || !memcmp(data, data + PERIOD, size - PERIOD);
}

static double resident_bytes(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[128];

    while (file && fgets(line, sizeof(line), file))
        if (!strncmp(line, "Rss:", 4)) {
            fclose(file);
            return strtod(line + 4, NULL) * 1024;
        }
    errx(1, "cannot read /proc/self/smaps_rollup");
}

/* Bytes resident after init and one barrier: all, or with own=1 what those two added. */
CASE(resident)
{
    return largest(resident_after - (option("own", 0) ? resident_before : 0));
}

static double run(const char *argument)
{
    double (*body)(void);
    char name[64];

    snprintf(name, sizeof(name), "case_%.*s", (int)strcspn(argument, " "), argument);
    body = (double (*)(void))dlsym(RTLD_DEFAULT, name);
    running = argument;
    return body ? body() : UNSUPPORTED;
}

int main(int argc, char **argv)
{
    bool threaded = false;

    if (argc < 2)
        errx(2, "usage: workload BACKEND [\"CASE KEY=NUMBER...\"]...");
    backend = argv[1];
    for (int i = 2; i < argc; i++)
        threaded |= strstr(argv[i], " threads=") != NULL;
    alarm(CASE_LIMIT_S);
    resident_before = resident_bytes();
    join(threaded);
    barrier();
    resident_after = resident_bytes();
    if (me == 0)
        puts("joined");
    fflush(stdout);
    for (int i = 2; i < argc; i++) {
        alarm(CASE_LIMIT_S);
        double figure = run(argv[i]);

        barrier(); /* Every PE's checks have passed. */
        if (me == 0)
            printf("figure %g\n", figure);
        fflush(stdout);
    }
    alarm(LEAVE_LIMIT_S);
    leave();
    return 0;
}
