/*
 * The histogram and the index-gather, with one plain call for each word. Options:
 *
 *   threads     that share the histogram's words
 *   compute_ms  spent outside the library before each pass, and not counted
 */
#include "scatter.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>

#define MOST_THREADS 16

static struct problem problem;
static struct region table;
static one_pass *timed_pass;
static uint64_t passes;
static size_t threads;
static double compute_s;
static pthread_barrier_t in_step;

static struct access *accesses_of(unsigned pe)
{
    struct access *accesses = zeroed(ACCESSES * sizeof(*accesses));
    unsigned short state[3] = {1, 2, (unsigned short)pe};

    for (size_t i = 0; i < ACCESSES; i++) {
        accesses[i].pe = (uint32_t)nrand48(state) % npes;
        accesses[i].word = (uint32_t)nrand48(state) % TABLE_WORDS;
    }
    return accesses;
}

static void set_up(one_pass *pass)
{
    table = zeroed_region(TABLE_WORDS * sizeof(uint64_t));
    problem = (struct problem){accesses_of(me), (uint64_t *)table.base, place_in(table, 0),
                               zeroed(ACCESSES * sizeof(uint64_t))};
    timed_pass = pass;
    passes = 0;
    compute_s = (double)option("compute_ms", 0) / 1000;
}

static double tear_down(double figure)
{
    barrier();
    team_release(table);
    free(problem.accesses);
    free(problem.gathered);
    return (figure - compute_s) / ACCESSES;
}

static void repeat(size_t repeats)
{
    for (size_t i = 0; i < repeats; i++, passes++) {
        for (double start = now(); now() - start < compute_s;)
            ;
        timed_pass(&problem);
        barrier();
    }
}

double time_histogram(one_pass *pass)
{
    set_up(pass);

    double figure = time_together(repeat, npes);
    for (unsigned pe = 0; pe < npes; pe++) {
        struct access *accesses = accesses_of(pe);

        for (size_t i = 0; i < ACCESSES; i++)
            problem.table[accesses[i].word] -= accesses[i].pe == me ? passes : 0;
        free(accesses);
    }
    for (size_t word = 0; word < TABLE_WORDS; word++)
        check(!problem.table[word], "a count");
    return tear_down(figure);
}

static uint64_t value_at(struct access access)
{
    return (uint64_t)(access.pe + 1) << 32 | access.word;
}

double time_index_gather(one_pass *pass)
{
    set_up(pass);
    for (uint32_t word = 0; word < TABLE_WORDS; word++)
        problem.table[word] = value_at((struct access){me, word});

    double figure = time_together(repeat, npes);
    for (size_t i = 0; i < ACCESSES; i++)
        check(problem.gathered[i] == value_at(problem.accesses[i]), "a gathered word");
    return tear_down(figure);
}

static void complete_everywhere(place remote)
{
    for (unsigned pe = 0; pe < npes; pe++)
        complete(remote, pe);
}

static void add_share(const struct access *access)
{
    const struct access *end = access + ACCESSES / threads;
    const place remote = problem.remote;

    for (; access < end; access++)
        add_one(place_after(remote, access->word * sizeof(uint64_t)), access->pe);
    complete_everywhere(remote);
}

/* The threads outlive the passes, as a runtime's do. Starting one takes a tenth of its share. */
static void *help(void *number)
{
    for (pthread_barrier_wait(&in_step); timed_pass; pthread_barrier_wait(&in_step)) {
        add_share(problem.accesses + (size_t)number * (ACCESSES / threads));
        pthread_barrier_wait(&in_step);
    }
    return NULL;
}

static void add_plainly(const struct problem *p)
{
    pthread_barrier_wait(&in_step);
    add_share(p->accesses);
    pthread_barrier_wait(&in_step);
}

CASE(histogram)
{
    pthread_t helpers[MOST_THREADS];
    const size_t count = threads = option("threads", 1);

    if (!count || MOST_THREADS % count)
        errx(1, "threads must divide %d", MOST_THREADS);
    pthread_barrier_init(&in_step, NULL, (unsigned)count);
    for (size_t i = 1; i < count; i++)
        if (pthread_create(&helpers[i], NULL, help, (void *)i))
            errx(1, "cannot start thread %zu", i);

    double figure = time_histogram(add_plainly);
    timed_pass = NULL;
    pthread_barrier_wait(&in_step);
    for (size_t i = 1; i < count; i++)
        pthread_join(helpers[i], NULL);
    pthread_barrier_destroy(&in_step);
    return figure;
}

static void get_plainly(const struct problem *original)
{
    const struct problem p = *original; /* In registers, although the calls might change it. */

    for (size_t i = 0; i < ACCESSES; i++)
        get(&p.gathered[i], place_after(p.remote, p.accesses[i].word * sizeof(uint64_t)),
            sizeof(uint64_t), p.accesses[i].pe);
    complete_everywhere(p.remote);
}

CASE(index_gather)
{
    return time_index_gather(get_plainly);
}
