/* Starting with no launcher, on loopback. tests/launchers does so across hosts. */
#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

#include "base/siphash.h"
#include "tests/job.h"

static struct sockaddr_in address;
static char root_setting[64];
static int holder;

/* A bound socket keeps the port from other tests, and still lets PE 0 listen there. */
static void choose_port(void)
{
    socklen_t size = sizeof address;

    address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    holder = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert(!setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    cr_assert(!bind(holder, (struct sockaddr *)&address, size));
    cr_assert(!getsockname(holder, (struct sockaddr *)&address, &size));
    snprintf(root_setting, sizeof root_setting, "ROFI_ROOT=127.0.0.1:%u", ntohs(address.sin_port));
}

TestSuite(root, .init = choose_port, .timeout = TEST_TIME_LIMIT);

/* A PE of a job of three. The later settings win. */
#define START(scenario, ...)                                                                       \
    process_start(                                                                                 \
        (struct command){.argv = STRINGS(built("tests/scenario"), scenario),                       \
                         .env = STRINGS(root_setting, "ROFI_SIZE=3", "ROFI_SECRET=open sesame",    \
                                        "ROFI_TIMEOUT=20", __VA_ARGS__)})
#define PE(...) START("start", __VA_ARGS__)

static void expect(struct process pe, const char *out, const char *err)
{
    process_finish(&pe);
    cr_expect(!pe.timed_out && pe.status == 0 && strstr(pe.out, out) &&
                  (*err ? strstr(pe.err, err) != NULL : !*pe.err),
              "wanted '%s' and '%s'; status %d\n%s%s", out, err, pe.status, pe.out, pe.err);
    process_free(&pe);
}

static void expect_all_to_finish(struct process first, struct process second, struct process third)
{
    expect(first, "finished", "");
    expect(second, "finished", "");
    expect(third, "finished", "");
}

static int connect_to_root(void)
{
    for (;; usleep(1000)) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);

        if (!connect(fd, (struct sockaddr *)&address, sizeof address))
            return fd;
        close(fd);
    }
}

/* The paper's example, and the first of its reference outputs. */
Test(root, siphash_matches_its_specification)
{
    struct siphash_key key = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    const char message[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};

    cr_expect_eq(siphash(key, message, sizeof message), 0xa129ca6149be45e5);
    cr_expect_eq(siphash(key, message, 0), 0x726fdb47dd0e0e31);
}

Test(root, pes_start_in_any_order_and_ignore_a_launcher)
{
    for (const char *const *route = STRINGS("ROFI_PROVIDER=shm", "ROFI_PROVIDER=tcp"); *route;
         route++) {
        struct process late = PE("ROFI_RANK=2", *route, "PMI_FD=99", "PMIX_RANK=0");
        struct process other = PE("ROFI_RANK= 1 ", *route, "ROFI_SECRET= open sesame\n");

        usleep(100000);
        expect_all_to_finish(late, other, PE("ROFI_RANK=0", *route, "WORLD_SIZE=7"));
    }
}

Test(root, size_one_needs_nothing_else)
{
    expect(PE("ROFI_SIZE=1", "ROFI_ROOT", "ROFI_SECRET", "PMI_FD=99"), "finished", "");
}

Test(root, bad_settings_are_named)
{
    static const char *const cases[][2] = {
        {"ROFI_SIZE=0", "ROFI_SIZE is"},         {"ROFI_SIZE=65537", "ROFI_SIZE is"},
        {"ROFI_SIZE", "ROFI_SIZE is"},           {"ROFI_RANK=3", "ROFI_RANK is"},
        {"ROFI_RANK=-1", "ROFI_RANK is"},        {"ROFI_RANK=1x", "ROFI_RANK is"},
        {"ROFI_RANK", "ROFI_RANK is"},           {"ROFI_ROOT", "ROFI_ROOT is"},
        {"ROFI_ROOT=localhost", "ROFI_ROOT is"}, {"ROFI_ROOT=localhost:70000", "ROFI_ROOT is"},
        {"ROFI_ROOT=::1", "ROFI_ROOT is"},       {"ROFI_ROOT=tcp://localhost:1", "ROFI_ROOT is"},
        {"ROFI_SECRET= ", "ROFI_SECRET is not"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect(PE("ROFI_RANK=1", cases[i][0]), "EINVAL", cases[i][1]);
}

Test(root, strangers_and_mistakes_harm_nothing)
{
    struct process first = PE("ROFI_RANK=0");
    char junk[4096];

    memset(junk, 'x', sizeof junk);
    for (size_t i = 0; i < 100; i++) /* some stay silent, and all stay connected */
        cr_assert(send(connect_to_root(), junk, i % 2 * i * 8 + i % 3, MSG_NOSIGNAL) >= 0);
    expect(PE("ROFI_RANK=1", "ROFI_SECRET=Open sesame"), "EIO", "has another secret");
    expect(PE("ROFI_RANK=1", "ROFI_SIZE=4"), "EIO", "ROFI_SIZE is 4 here, but 3 on PE 0");
    expect(PE("ROFI_RANK=0"), "EIO", "already PE 0");
    expect_all_to_finish(first, PE("ROFI_RANK=1"), PE("ROFI_RANK=2"));
}

/* Under another name for the root, as from another host, only PE 0 can tell. */
Test(root, rank_given_twice_is_refused_and_the_missing_pe_named)
{
    char alias[64];

    snprintf(alias, sizeof alias, "ROFI_ROOT=localhost:%u", ntohs(address.sin_port));
    struct process twins[] = {PE("ROFI_RANK=1"), PE("ROFI_RANK=1", alias)};
    expect(PE("ROFI_RANK=0", "ROFI_TIMEOUT=2"), "EIO", "PE 2 has not come");
    process_finish(&twins[0]);
    process_finish(&twins[1]);

    bool second_won = strstr(twins[0].err, "already PE 1");
    cr_expect(strstr(twins[!second_won].err, "already PE 1"), "%s", twins[!second_won].err);
    cr_expect(strstr(twins[second_won].err, "PE 2 has not come"), "%s", twins[second_won].err);
    process_free(&twins[0]);
    process_free(&twins[1]);
}

Test(root, missing_root_is_named)
{
    expect(PE("ROFI_RANK=1", "ROFI_TIMEOUT=1"), "EIO", "cannot reach PE 0 at 127.0.0.1:");
}

Test(root, busy_port_is_named_and_is_told_nothing)
{
    char heard[256];

    cr_assert(!listen(holder, 16));
    expect(PE("ROFI_RANK=0"), "EIO", "give ROFI_ROOT a free port");
    expect(PE("ROFI_RANK=1", "ROFI_TIMEOUT=1"), "EIO", "what listens there is not a PE 0");
    cr_expect_eq(read(accept(holder, NULL, NULL), heard, sizeof heard), 0);
}

/* The limit is a hard one, and binds the PEs alone. It also bounds their descriptors in flight. */
Test(root, pe_0_needs_no_descriptor_for_each_pe)
{
    for (const char *const *size = STRINGS("16", "128"); *size; size++) {
        struct process job = process_run((struct command){
            .argv =
                STRINGS(built("bin/rofirun"), "-n", *size, "--size", *size, "--rank", "0", "--root",
                        strchr(root_setting, '=') + 1, "sh", "-c",
                        "ulimit -n 96 && exec \"$0\" costs:unprivileged", built("tests/scenario")),
            .env = STRINGS("ROFI_SECRET=open sesame"),
            .limit = 50});

        cr_expect(job.status == 0 && !*job.err, "%s PEs: %.2000s", *size, job.err);
        cr_expect_eq(lines_with(job.out, "", ""), strtoul(*size, NULL, 10));
        process_free(&job);
    }
}

Test(root, one_pes_bad_setting_fails_all)
{
    struct process first = PE("ROFI_RANK=0"), second = PE("ROFI_RANK=1");

    expect(PE("ROFI_RANK=2", "ROFI_HEAP_SIZE=big"), "EINVAL", "ROFI_HEAP_SIZE");
    expect(first, "EIO", "PE 2 could not start");
    expect(second, "EIO", "PE 2 could not start");
}

Test(root, helper_cannot_take_a_pes_place)
{
    struct process first = START("starts_a_helper", "ROFI_RANK=0", "ROFI_SIZE=2");

    expect(START("starts_a_helper", "ROFI_RANK=1", "ROFI_SIZE=2"), "init failed with EIO",
           "ROFI_SIZE=1");
    expect(first, "passed", "");
}
