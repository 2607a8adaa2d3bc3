/* The provider string, the settings, and starting under tight limits. */
#include <stdio.h>

#include "tests/job.h"

#define PES 2

/* The settings replace the suite's own provider. */
#define STARTS_ON(routes, ...)                                                                     \
    expect_start("start", PES,                                                                     \
                 STRINGS("ROFI_PROVIDER=", "ROFI_TEST_LIBFABRIC=", ("ROFI_TEST_ROUTES=" routes),   \
                         __VA_ARGS__))

static void expect_start(const char *scenario, unsigned pes, const char *const *env)
{
    struct process *job = job_passes((struct job){scenario, pes, env});

    JOB_ASSERT(lines_with(job->out, "finished", "") == (pes ? pes : 1));
}

static void expect_init_to_fail(const char *error, const char *reason, const char *const *env)
{
    struct process *job = job_run((struct job){"start", PES, env});

    JOB_ASSERT(job->status == 0 && lines_with(job->out, "init failed with ", error) == PES);
    JOB_ASSERT(lines_with(job->err, "rofi_init: ", reason) == PES);
}

JOB_TEST(no_launcher_means_one_pe, ONE_HOST)
{
    expect_start("start", 0, NULL);
}

JOB_TEST(one_host_uses_shared_memory_by_default, SHM)
{
    STARTS_ON("shm", "ROFI_TEST_PROVIDERS");
    STARTS_ON("shm", "ROFI_TEST_PROVIDERS=");
    STARTS_ON("shm", "ROFI_TEST_PROVIDERS=auto");
    STARTS_ON("shm", "ROFI_TEST_PROVIDERS= SHM ; verbs");
    STARTS_ON("shm", "ROFI_TEST_PROVIDERS=shm,tcp", "ROFI_TEST_DOMAINS=absent0");
}

JOB_TEST(one_host_falls_back_silently, SHM)
{
    STARTS_ON("shm", "ROFI_TEST_PROVIDERS=absent");
    /* The device is named so that a host with RDMA has none to offer either. */
    STARTS_ON("shm", "ROFI_TEST_PROVIDERS=verbs;ofi_rxm", "ROFI_TEST_DOMAINS=absent0");
}

JOB_TEST(first_usable_entry_wins, TCP)
{
    STARTS_ON("tcp", "ROFI_TEST_PROVIDERS=absent, TCP ;shm", "ROFI_TEST_DOMAINS=absent0,lo");
}

JOB_TEST(variables_override_the_arguments, TCP2)
{
    STARTS_ON("shm", "ROFI_TEST_PROVIDERS=tcp", "ROFI_PROVIDER=shm");
    STARTS_ON("tcp", "ROFI_TEST_PROVIDERS=shm", "ROFI_PROVIDER= Tcp ", "ROFI_TEST_DOMAINS=absent0",
              "ROFI_DOMAIN=lo");
}

JOB_TEST(forced_provider_never_falls_back, TCP)
{
    expect_init_to_fail("EIO", "absent", STRINGS("ROFI_PROVIDER=absent"));
    expect_init_to_fail("EIO", "ROFI_DOMAIN", STRINGS("ROFI_DOMAIN=absent0"));
}

JOB_TEST(providers_that_differ_talk_or_are_refused, TCP)
{
    struct process *job = job_run((struct job){"one_pe_hides_the_net_provider", 3, NULL});

    JOB_ASSERT(job->status == 0);
    JOB_ASSERT(lines_with(job->out, "finished", "") == 3 ||
               lines_with(job->err, "rofi_init: ", "speaks another protocol") == 3);
}

JOB_TEST(verbs_is_chosen_as_programs_ask_for_it, VERBS)
{
    STARTS_ON("verbs", "ROFI_TEST_PROVIDERS=verbs;ofi_rxm", "ROFI_TEST_DOMAINS=rxe0");
}

/* What the library asks for in a job that is too large for the guest. */
JOB_TEST(verbs_works_with_a_shared_receive_queue, VERBS)
{
    expect_start("start", PES, STRINGS("FI_OFI_RXM_USE_SRX=1", "FI_UNIVERSE_SIZE=64"));
}

JOB_TEST(hosts_find_a_network, HOSTS)
{
    STARTS_ON("tcp", "ROFI_TEST_PROVIDERS=tcp");
    expect_start("start", 4, STRINGS("ROFI_PROVIDER=", "ROFI_TEST_ROUTES=shm;tcp"));
}

JOB_TEST(hosts_fall_back_with_one_line, HOSTS)
{
    struct process *job = job_run((struct job){
        "start", 4,
        STRINGS("ROFI_PROVIDER=", "ROFI_TEST_PROVIDERS=verbs", "ROFI_TEST_ROUTES=shm;tcp")});

    JOB_ASSERT(job->status == 0 && lines_with(job->out, "finished", "") == 4);
    JOB_ASSERT(lines_with(job->err, "", "") == 1 && lines_with(job->err, "rofi: PE 0: ", "tcp"));
}

JOB_TEST(tcp_beside_rdma_devices_is_explained, HOSTS)
{
    struct job both = {"hosts_have_an_unusable_device:2", 4,
                       STRINGS("ROFI_PROVIDER=", "ROFI_TEST_ROUTES=shm;tcp")};
    struct process *job = job_run(both);

    JOB_ASSERT(job->status == 0 && lines_with(job->err, "", "") == 1);
    JOB_ASSERT(lines_with(job->err, "PE 0: rofi_init: using tcp", "(cxi: libfabric has no"));
    job_passes((struct job){"hosts_have_an_unusable_device:1", 4, both.env});
    job_passes((struct job){both.scenarios, 4, NULL}); /* which asks for tcp */
}

JOB_TEST(shared_memory_alone_cannot_span_hosts, HOSTS)
{
    expect_init_to_fail("EIO", "shm;", STRINGS("ROFI_PROVIDER=", "ROFI_TEST_PROVIDERS=shm"));
}

JOB_TEST(log_info_names_the_routes, ONE_HOST)
{
    struct process *job = job_run((struct job){"start", PES, STRINGS("ROFI_LOG=info")});

    JOB_ASSERT(job->status == 0 && lines_with(job->err, "rofi: PE ", backend()->provider));
}

JOB_TEST(bad_settings_are_named, SHM)
{
    for (const char *const *setting = STRINGS(
             "ROFI_LOG=loud", "ROFI_TIMEOUT=soon", "ROFI_TIMEOUT=-1", "ROFI_TIMEOUT=0",
             "ROFI_TIMEOUT=5 5", "ROFI_HANG_REPORT=nan", "ROFI_HEAP_SIZE=4X", "ROFI_HEAP_SIZE=-4G",
             "ROFI_HEAP_SIZE=1", "ROFI_HEAP_SIZE=G", "ROFI_HEAP_SIZE=0x20M", "ROFI_TIMEOUT=1e2",
             "ROFI_HANG_REPORT=-0", "ROFI_HEAP_SIZE=99999999999999999999999G");
         *setting; setting++) {
        char name[32];

        snprintf(name, sizeof name, "%.*s", (int)strcspn(*setting, "="), *setting);
        expect_init_to_fail("EINVAL", name, STRINGS(*setting));
    }
}

/* PE 7 is three levels down the tree, and most PEs have no link to it. */
static void expect_all_to_name_pe_7(const char *setting, const char *its_reason, const char *others)
{
    char scenario[96];

    snprintf(scenario, sizeof scenario, "starts_at_the_second_try:%s", setting);
    struct process *job = job_run((struct job){scenario, 13, NULL});

    JOB_ASSERT(job->status == 0 && lines_with(job->err, "", "") == 13);
    JOB_ASSERT(lines_with(job->err, "PE 7: rofi_init: ", its_reason) == 1);
    JOB_ASSERT(lines_with(job->err, "rofi_init: ", others) == 12);
}

JOB_TEST(one_pes_failure_fails_all_and_they_may_try_again, SHM | TCP2)
{
    if (backend()->bit == TCP2) {
        expect_all_to_name_pe_7("ROFI_DOMAIN=absent0", "ROFI_DOMAIN", "PE 7 lacks it");
        return;
    }
    expect_all_to_name_pe_7("ROFI_TIMEOUT=soon", "ROFI_TIMEOUT", "PE 7 could not start");
    expect_all_to_name_pe_7("ROFI_PROVIDER=auto", "PE 0 asks for other", "PE 7 asks for other");
    expect_all_to_name_pe_7("ROFI_HEAP_SIZE=8T", "room for only", "PE 7 could not start");
}

JOB_TEST(settings_work_as_people_type_them, SHM)
{
    for (const char *const *setting =
             STRINGS("ROFI_LOG=OFF", "ROFI_LOG= error", "ROFI_LOG=", "ROFI_TIMEOUT=30",
                     "ROFI_TIMEOUT=90s", "ROFI_HANG_REPORT=0", "ROFI_HEAP_SIZE=4G",
                     "ROFI_HEAP_SIZE=4GiB", "ROFI_HEAP_SIZE=1.5 gb", "ROFI_HEAP_SIZE=67108864");
         *setting; setting++)
        STARTS_ON("shm", *setting);
}

JOB_TEST(full_heap_refuses_and_recovers, ONE_HOST | HOSTS)
{
    job_passes((struct job){"heap_runs_out:64", PES, STRINGS("ROFI_HEAP_SIZE=64M")});
}

/* Doubles or steps the limit until the job runs. Until then, init must say what to raise. */
static void raise_until_it_runs(char resource, unsigned limit, unsigned step, unsigned enough)
{
    char scenario[32], remedy[] = {' ', '-', resource, '\0'};

    for (unsigned first = limit;; limit += step ? step : limit) {
        snprintf(scenario, sizeof scenario, "start:%c%u", resource, limit);
        struct process *job = job_run((struct job){scenario, PES, NULL});

        if (lines_with(job->out, "finished", "") == PES) {
            JOB_ASSERT(job->status == 0 && !*job->err && limit > first);
            return;
        }
        JOB_ASSERT(job->status <= 1 && lines_with(job->err, "ulimit", remedy) && limit < enough);
    }
}

JOB_TEST(few_descriptors, SHM | TCP2)
{
    raise_until_it_runs('n', 4, (unsigned)quick_or_long(3, 1), 64);
}

JOB_TEST(little_address_space, SHM | TCP2)
{
    raise_until_it_runs('v', 8 << 10, 0, 1 << 20);
}

JOB_TEST(small_file_size_limit, SHM | TCP2)
{
    raise_until_it_runs('f', 1 << 10, 0, 64 << 10);
}

JOB_TEST(usual_tight_limits_suffice, TCP1)
{
    for (const char *const *scenario = STRINGS("start:n64", "start:v1000000", "start:f65536");
         *scenario; scenario++)
        expect_start(*scenario, PES, NULL);
}

/* These need jobs of their own, so the slow beds would otherwise leave them out. */
JOB_TEST(signal_handlers_stay, VERBS | HOSTS)
{
    job_passes((struct job){"handlers_stay_and_signals_break_no_wait", PES, NULL});
}

JOB_TEST(finit_cleans_up, HOSTS)
{
    job_passes((struct job){"finit_leaves_no_thread_or_descriptor", 4, NULL});
}

JOB_TEST(verbs_names_the_memory_lock_limit, VERBS)
{
    struct process *job = job_run((struct job){"start:l64", PES, NULL});

    JOB_ASSERT(lines_with(job->out, "init failed with EIO", "") == PES);
    JOB_ASSERT(lines_with(job->err, "ulimit -l", "64"));
    job_passes((struct job){"pinning_runs_out", PES, NULL});
}
