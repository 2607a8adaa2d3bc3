/* Cases whose figure is a latency between PE 0 and the last PE. */
#include "workload.h"

#include <stdlib.h>
#include <string.h>

static struct region region; /* a word, then the payload: a small one shares its cache line */
static place remote_word, remote_payload;
static uint64_t turn;
static unsigned partner;
static size_t size;
static char *payload;

static void begin(size_t payload_size)
{
    size_t offset = payload_size < 64 ? 8 : 64;

    size = payload_size;
    region = zeroed_region((offset + size + 63) / 64 * 64);
    remote_word = place_in(region, 0);
    remote_payload = place_in(region, offset);
    payload = region.base + offset;
    partner = npes - 1 - me;
    turn = 0;
}

static double end(double figure)
{
    team_release(region);
    return figure;
}

static bool takes_part(void)
{
    return me == 0 || me == npes - 1;
}

static void add_ones(size_t repeats)
{
    const place word = remote_word;
    const unsigned pe = partner;
    uint64_t expected = turn, wrong = 0;

    for (size_t i = 0; i < repeats; i++)
        wrong |= fetch_add(word, 1, pe) ^ expected++;
    check(!wrong, "a fetched value");
    turn = expected;
}

CASE(fetch_add)
{
    begin(0);
    return end(time_alone(add_ones));
}

static inline void bounce(size_t repeats, void wait(const uint64_t *, uint64_t))
{
    const uint64_t *word = (uint64_t *)region.base;

    for (size_t i = 0; i < repeats && takes_part(); i++) {
        turn++;
        if (me == 0)
            notify(remote_word, turn, partner);
        wait(word, turn);
        check(peek(word) == turn, "the ball");
        if (me != 0)
            notify(remote_word, turn, partner);
    }
}

static void bounce_polled(size_t repeats)
{
    bounce(repeats, await);
}

static void bounce_plainly(size_t repeats)
{
    bounce(repeats, await_plainly);
}

/* One way. With plain=1, both PEs spin on memory and never poll the library. */
CASE(ping_pong)
{
    begin(0);
    return end(time_together(option("plain", 0) ? bounce_plainly : bounce_polled, npes) / 2);
}

static uint64_t *outgoing; /* Each cache line starts with the turn, so the source is fresh too. */

static void hand_over(void)
{
    for (size_t at = 0; at < size / 8; at += 8)
        outgoing[at] = turn;
    put_signal(remote_payload, outgoing, size, remote_word, turn, partner);
}

static void bounce_signals(size_t repeats)
{
    for (size_t i = 0; i < repeats && takes_part(); i++) {
        uint64_t wrong = 0;

        turn++;
        if (me == 0)
            hand_over();
        await((uint64_t *)region.base, turn);
        for (size_t at = 0; at < size / 8; at += 8)
            wrong |= ((uint64_t *)payload)[at] ^ turn;
        check(!wrong, "the payload ahead of a signal");
        if (me != 0)
            hand_over();
    }
    complete(remote_word, partner);
}

/* One way: write size bytes, put them with a signal, and read them at once at the target. */
CASE(signal)
{
    double figure;

    begin(option("size", 8));
    outgoing = zeroed(size);
    figure = time_together(bounce_signals, npes) / 2;
    free(outgoing);
    return end(figure);
}

#define BURSTS 9
#define BURST_LENGTH 100
#define COMPUTE_S 0.005

/* How long a burst's last put takes to arrive while its sender computes. PEs share the clock. */
CASE(burst)
{
    double delays[BURSTS] = {0}, delay;

    begin(8);
    for (size_t burst = 0; burst < BURSTS; burst++) {
        uint64_t stamp;

        barrier();
        if (me == 0) {
            for (size_t i = 1; i < BURST_LENGTH; i++)
                put(remote_payload, &burst, sizeof(burst), partner);
            stamp = (uint64_t)(now() * 1e9);
            put(remote_word, &stamp, sizeof(stamp), partner);
            while (now() < (double)stamp * 1e-9 + COMPUTE_S)
                ;
            complete(remote_word, partner);
        } else if (takes_part()) {
            await((uint64_t *)region.base, turn + 1);
            turn = peek((uint64_t *)region.base);
            delays[burst] = now() - (double)turn * 1e-9;
        }
    }
    barrier();
    check(me != npes - 1 || *(size_t *)payload == BURSTS - 1, "the burst");
    delay = largest(median(delays, BURSTS));
    return end(delay < COMPUTE_S ? delay : STALLED);
}
