/*
 * Messages and data collectives, on size bytes from malloc, among the first members PEs. The first
 * element changes and is checked in every repeat, and the rest at the end.
 */
#include "workload.h"

#include <stdlib.h>

static size_t size, stream;
static unsigned members;
static bool probes;
static char *src, *dst;
static unsigned char turn;

static void begin(void)
{
    size = option("size", 8);
    members = (unsigned)option("members", npes);
    src = zeroed(size);
    dst = zeroed(size * members);
    fill(src + 1, size - 1, me);
    turn = 0;
    choose_team(members);
}

static void check_came_from(const char *block, unsigned pe)
{
    check(me >= members || is_filled(block + 1, size - 1, pe), "a received block");
}

static double end(double figure)
{
    choose_team(npes);
    free(src);
    free(dst);
    return figure;
}

static void send_turn(unsigned pe)
{
    src[0] = (char)turn;
    send_to(pe, src, size);
}

static void receive_turn(unsigned pe)
{
    check(!probes || probe_size() == size, "a probed length");
    receive_from(pe, dst, size);
    check(dst[0] == (char)turn, "a message");
}

/* PE 0 sends a stream of messages, and the last PE answers with one. */
static void converse(size_t repeats)
{
    const unsigned last = npes - 1;

    for (size_t i = 0; i < repeats && (me == 0 || me == last); i++) {
        for (size_t j = 0; j < stream; j++) {
            turn++;
            me ? receive_turn(0) : send_turn(last);
        }
        me ? send_turn(0) : receive_turn(last);
    }
}

/* Per message, so one way in a ping-pong. With probe=1, the receiver first asks for the length. */
CASE(message)
{
    double figure;

    begin();
    stream = option("stream", 1);
    probes = option("probe", 0);
    figure = time_together(converse, npes) / (double)(stream + 1);
    if (me == 0 || me == npes - 1)
        check_came_from(dst, npes - 1 - me);
    return end(figure);
}

/* The root moves on each time. A fixed root would run ahead, and the figure would be a rate. */
static void broadcast_in_turn(size_t repeats)
{
    for (size_t i = 0; i < repeats; i++)
        for (unsigned root = 0; root < members; root++) {
            char *buffer = root == me ? src : dst;

            src[0] = (char)++turn;
            team_broadcast(buffer, size, root);
            check(buffer[0] == (char)turn, "a broadcast");
        }
}

CASE(broadcast)
{
    double figure;

    begin();
    figure = time_together(broadcast_in_turn, members) / members;
    check_came_from(dst, me == members - 1 ? members - 2 : members - 1);
    return end(figure);
}

static void gather(size_t repeats)
{
    const char *neighbour = dst + (me + 1) % members * size;

    for (size_t i = 0; i < repeats; i++) {
        src[0] = (char)++turn;
        team_allgather(dst, src, size);
        check(*neighbour == (char)turn, "a gathered block");
    }
}

CASE(allgather)
{
    double figure;

    begin();
    figure = time_together(gather, members);
    for (unsigned pe = 0; pe < members; pe++)
        check_came_from(dst + pe * size, pe);
    return end(figure);
}

static void sum(size_t repeats)
{
    double *terms = (double *)src, *sums = (double *)dst;

    for (size_t i = 0; i < repeats; i++) {
        terms[0] = ++turn;
        team_sum(sums, terms, size / sizeof(double));
        check(sums[0] == turn * members, "a sum");
    }
}

/* A sum of doubles. */
CASE(allreduce)
{
    double figure;

    begin();
    for (size_t i = 0; i < size / sizeof(double); i++)
        ((double *)src)[i] = (double)(i * (me + 1));
    figure = time_together(sum, members);
    for (size_t i = 1; me < members && i < size / sizeof(double); i++)
        check(2 * ((double *)dst)[i] == (double)(i * members * (members + 1)), "a sum");
    return end(figure);
}
