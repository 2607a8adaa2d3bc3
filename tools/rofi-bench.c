/* rofi-bench: measures puts and gets between PE 0 and one other PE, size by size. */
#include <rofi.h>

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define USAGE_STATUS 2
#define SAMPLE_S 0.02
#define MOST_IN_FLIGHT 1024
#define STREAM_BYTES ((size_t)4 << 20) /* Streams of large transfers are shorter. */

static const char help[] =
    "Usage: rofirun -n 2 --bind core rofi-bench [OPTION]...\n"
    "Measures puts and gets from PE 0 to another PE, at sizes that double. Any launcher works.\n"
    "\n"
    "  --min-size SIZE  the first size (8); K, M and G are powers of 1024\n"
    "  --max-size SIZE  the last size (4M)\n"
    "  --peer PE        the other PE (the last one, which is the likeliest to be on another host)\n"
    "  --csv            print comma-separated values, not a table\n"
    "  --help           print this\n"
    "\n"
    "Latency is the time of one blocking call, so a round trip on a network. Bandwidth and rate\n"
    "are those of up to 1024 transfers started before each wait. ROFI_PROVIDER picks the "
    "backend.\n";

typedef int transfer_call(void *dst, const void *src, size_t size, unsigned pe,
                          unsigned long flags);

struct settings {
    size_t min_size, max_size, peer;
    bool csv;
};

struct transfer {
    char *dst, *src;
    size_t size;
    unsigned peer;
};

static size_t parse_number(const char *option, const char *text, const char *units)
{
    char *end;
    size_t number, scale = 1;

    errno = 0;
    number = strtoul(text, &end, 10);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;

    if (unit) {
        scale <<= 10 * (unit - units + 1);
        end += strcasecmp(end + 1, "iB") == 0 ? 2 : 1;
    }
    end += *units && strcasecmp(end, "B") == 0;
    if (!isdigit((unsigned char)*text) || *end || errno || number >= SIZE_MAX / scale)
        errx(USAGE_STATUS, "--%s takes %s, not \"%s\"", option,
             *units ? "a size such as 4096 or 64K" : "a PE's number", text);
    return number * scale;
}

static struct settings parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        {"min-size", required_argument, NULL, 'm'}, {"max-size", required_argument, NULL, 'M'},
        {"peer", required_argument, NULL, 'p'},     {"csv", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},           {0}};
    struct settings settings = {.min_size = 8, .max_size = 4 << 20, .peer = SIZE_MAX};

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'm')
            settings.min_size = parse_number("min-size", optarg, "KMG");
        else if (option == 'M')
            settings.max_size = parse_number("max-size", optarg, "KMG");
        else if (option == 'p')
            settings.peer = parse_number("peer", optarg, "");
        else if (option == 'c')
            settings.csv = true;
        else if (option == 'h')
            exit(fputs(help, stdout) == EOF);
        else
            errx(USAGE_STATUS, "--help lists the options");
    }
    if (optind < argc)
        errx(USAGE_STATUS, "unexpected argument \"%s\"; --help lists the options", argv[optind]);
    if (settings.min_size == 0 || settings.min_size > settings.max_size)
        errx(USAGE_STATUS, "--min-size (%zu) must be from 1 to --max-size (%zu)", settings.min_size,
             settings.max_size);
    return settings;
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Seconds per transfer. With @in_flight above 0, that many are started before each wait. */
static double measure(transfer_call *call, struct transfer t, size_t in_flight)
{
    const size_t batch = in_flight ? in_flight : 1;
    double elapsed;

    /* The early, short samples double as the warm-up. */
    for (size_t repeats = 1;; repeats *= 2) {
        double start = now();
        int failed = 0;

        for (size_t i = 0; i < repeats; i++) {
            for (size_t at = 0; at < batch * t.size; at += t.size)
                failed |= call(t.dst + at, t.src + at, t.size, t.peer, 0);
            if (in_flight)
                failed |= rofi_wait();
        }
        elapsed = now() - start;
        if (failed)
            rofi_abort(EXIT_FAILURE);
        if (elapsed >= SAMPLE_S && repeats > 1)
            return elapsed / (double)(repeats * batch);
    }
}

static void measure_size(const struct settings *settings, char *region, size_t size)
{
    size_t in_flight = size < STREAM_BYTES ? STREAM_BYTES / size : 1;

    if (in_flight > MOST_IN_FLIGHT)
        in_flight = MOST_IN_FLIGHT;
    const size_t bytes = in_flight * size;
    char *sent = malloc(bytes), *fetched = calloc(bytes, 1);

    if (!sent || !fetched)
        errx(EXIT_FAILURE, "no memory for two buffers of %zu bytes; lower --max-size", bytes);
    for (size_t i = 0; i < bytes; i++)
        sent[i] = (char)((i + size) % 251 + 1);

    const struct transfer put = {region, sent, size, (unsigned)settings->peer};
    const struct transfer get = {fetched, region, size, (unsigned)settings->peer};
    const double put_latency = measure(rofi_iput, put, 0);
    const double get_latency = measure(rofi_iget, get, 0);
    const double put_rate = 1 / measure(rofi_put, put, in_flight);
    const double get_rate = 1 / measure(rofi_get, get, in_flight);

    if (memcmp(sent, fetched, bytes) != 0)
        errx(EXIT_FAILURE, "at %zu bytes, the gets did not return what was put", size);
    printf(settings->csv ? "%zu,%.4f,%.4f,%.1f,%.1f,%.0f,%.0f\n"
                         : "%10zu %11.4f %11.4f %11.1f %11.1f %11.0f %11.0f\n",
           size, put_latency * 1e6, get_latency * 1e6, put_rate * (double)size / 1e6,
           get_rate * (double)size / 1e6, put_rate, get_rate);
    fflush(stdout);
    free(sent);
    free(fetched);
}

static void measure_all(const struct settings *settings, char *region)
{
    if (settings->csv)
        puts("bytes,put_us,get_us,put_mb_per_s,get_mb_per_s,puts_per_s,gets_per_s");
    else
        printf("PE 0 to PE %zu over %s\n%10s %23s %23s %23s\n%10s %11s %11s %11s %11s %11s %11s\n",
               settings->peer, rofi_get_provider((unsigned)settings->peer), "", "latency (us)",
               "bandwidth (MB/s)", "rate (per second)", "bytes", "put", "get", "put", "get", "put",
               "get");
    for (size_t size = settings->min_size; size < settings->max_size; size *= 2)
        measure_size(settings, region, size);
    measure_size(settings, region, settings->max_size);
}

/* Every PE comes to the same answer, so PE 0 alone explains it. */
static bool choose_peer(struct settings *settings)
{
    const unsigned npes = rofi_get_size();

    if (settings->peer == SIZE_MAX)
        settings->peer = npes - 1;
    if (settings->peer > 0 && settings->peer < npes)
        return true;
    if (npes == 1)
        warnx("needs two PEs: run `rofirun -n 2 rofi-bench`, or use your cluster's launcher");
    else if (rofi_get_id() == 0)
        warnx("--peer must be from 1 to %u, not %zu", npes - 1, settings->peer);
    return false;
}

int main(int argc, char **argv)
{
    struct settings settings = parse_arguments(argc, argv);
    size_t bytes = settings.max_size > STREAM_BYTES ? settings.max_size : STREAM_BYTES;
    int status = EXIT_SUCCESS;
    void *region;

    if (rofi_init(NULL, NULL) != 0)
        return EXIT_FAILURE;
    if (!choose_peer(&settings))
        status = USAGE_STATUS;
    else if (rofi_alloc(rofi_get_id() == settings.peer ? bytes : 0, 0, &region) != 0)
        status = EXIT_FAILURE;
    else if (rofi_get_id() == 0)
        measure_all(&settings, region);
    rofi_finit(); /* The other PEs wait here, serving PE 0. */
    return status;
}
