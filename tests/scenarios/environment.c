/* Containers, limits and settings: what the library needs from its process, and leaves in it. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "tests/scenarios/scenario.h"

static void set_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    OK(getrlimit(resource, &limit));
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    OK(setrlimit(resource, &limit));
}

/* As the shell's ulimit takes them: "n64", "v4000000". */
static void apply_limit(const char *text)
{
    rlim_t value = strtoull(text + 1, NULL, 10);

    if (*text == 'v' && dlsym(RTLD_DEFAULT, "__asan_init"))
        skip("AddressSanitizer cannot run under ulimit -v");
    drop_privileges();
    if (*text == 'n')
        set_limit(RLIMIT_NOFILE, value);
    else
        set_limit(*text == 'v'   ? RLIMIT_AS
                  : *text == 'f' ? RLIMIT_FSIZE
                                 : RLIMIT_MEMLOCK,
                  value * KIB);
}

/* Passes ROFI_TEST_PROVIDERS and ROFI_TEST_DOMAINS to rofi_init(), under the argument's limit. */
SCENARIO(start, .pes = {1}, .traits = DRIVEN | OWN_INIT)
{
    if (*argument)
        apply_limit(argument);
    if (rofi_init(getenv("ROFI_TEST_PROVIDERS"), getenv("ROFI_TEST_DOMAINS"))) {
        printf("init failed with %s\n", strerrorname_np(errno));
        set_limit(RLIMIT_NOFILE, 1024); /* the leak checker needs descriptors */
        return;
    }
    set_limit(RLIMIT_NOFILE, 1024);
    joined();
    exercise();
    leave();
    printf("finished\n");
}

/* Before libfabric 1.18, that leaves PE 1 with tcp;ofi_rxm, which cannot talk to net. */
SCENARIO(one_pe_hides_the_net_provider, .pes = {3}, .traits = DRIVEN | OWN_INIT)
{
    if (number_setting("PMI_RANK", 0) == 1)
        OK(setenv("FI_PROVIDER", "^net", 1));
    if (rofi_init(NULL, NULL)) {
        CHECK(errno == EIO);
        return;
    }
    joined();
    exercise();
    leave();
    printf("finished\n");
}

/* The argument is the heap's size in MiB, as a limit or a setting made it. */
SCENARIO(heap_runs_out, .pes = {2}, .traits = DRIVEN)
{
    size_t heap = strtoull(argument, NULL, 10) * MIB;
    void *half = region(heap / 2), *address = NULL;

    REFUSED(ENOMEM, rofi_alloc(me ? 1 : heap / 2 + 1, 0, &address));
    CHECK(me || strstr(rofi_last_error(), "ROFI_HEAP_SIZE"), "%s", rofi_last_error());
    exercise();
    OK(rofi_release(half));
    /* Right after a release, which the other members may not have heard of yet. */
    for (int i = 0; i < 50; i++)
        OK(rofi_release(region(heap / 2 + 1)));
}

SCENARIO(pinning_runs_out, .pes = {2}, .traits = DRIVEN | OWN_INIT)
{
    void *address = NULL;

    drop_privileges();
    join();
    exercise();
    rofi_barrier();
    if (me == 1)
        set_limit(RLIMIT_MEMLOCK, 64 * KIB);
    REFUSED(ENOMEM, rofi_alloc(8 * MIB, 0, &address));
    if (me == 1) {
        CHECK(strstr(rofi_last_error(), "ulimit -l") && strstr(rofi_last_error(), "8192 KiB"), "%s",
              rofi_last_error());
        set_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
    }
    exercise();
    leave();
}

SCENARIO(needs_no_privileges_or_ptrace, .pes = {3}, .traits = OWN_INIT)
{
    if (getenv("ROFI_SIM_PROFILE"))
        skip("the simulated fabric itself needs process_vm_writev()");
    apply_limit("l64");
    OK(prctl(PR_SET_DUMPABLE, 0)); /* closes /proc/PID/fd and process_vm_readv() to the others */
    join();
    exercise();
    leave();
    OK(prctl(PR_SET_DUMPABLE, 1)); /* for the leak checker */
}

static void write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY);

    CHECK(fd >= 0 && write(fd, text, strlen(text)) > 0, "%s", path);
    close(fd);
}

static void enter_mount_namespace(void)
{
    char user[32], group[32];

    snprintf(user, sizeof user, "%u %u 1", getuid(), getuid());
    snprintf(group, sizeof group, "%u %u 1", getgid(), getgid());
    if (!unshare(CLONE_NEWNS))
        return;
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS))
        skip("this user may not make a mount namespace");
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", user);
    write_file("/proc/self/gid_map", group);
}

void mount_privately(const char *path, const char *options)
{
    enter_mount_namespace();
    if (mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("none", path, "tmpfs", 0, options))
        skip("this user may not mount a file system");
}

SCENARIO(needs_no_dev_shm, .pes = {2}, .traits = OWN_INIT | NO_TRACE)
{
    const size_t size = 128 * MIB;

    mount_privately("/dev/shm", "size=64m");
    join();
    char *shared = region(size);
    memset(shared, 1, size / 2);
    OK(rofi_put(shared + size / 2, shared, size / 2, right, 0));
    rofi_barrier();
    CHECK(all_bytes(shared, size, 1));
    leave();
}

static size_t entries(const char *path)
{
    DIR *directory = opendir(path);
    size_t count = 0;

    CHECK(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static bool has_a_name(int fd)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;
    struct stat file;

    if (!getsockname(fd, (struct sockaddr *)&address, &size))
        return address.sun_family == AF_UNIX && address.sun_path[0];
    return !fstat(fd, &file) && S_ISREG(file.st_mode) && file.st_nlink &&
           (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

/* What has no name while the job runs cannot be left behind, however the job ends. */
SCENARIO(nothing_has_a_name, .pes = {2}, .traits = OWN_JOB | NO_TRACE)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];

    exercise();
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        CHECK(!strstr(line, " rw-s ") || strstr(line, "/memfd:") || strstr(line, "/dev/zero"), "%s",
              line);
    fclose(maps);
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        CHECK(!has_a_name(fd), "descriptor %d", fd);
}

SCENARIO(only_a_network_loads_libfabric, .pes = {2}, .traits = OWN_INIT)
{
    CHECK(!dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD));
    join();
    exercise();
    CHECK(!dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD) == routed_by(right, "shm"));
    leave();
}

SCENARIO(finit_leaves_no_thread_or_descriptor, .pes = {3}, .traits = OWN_INIT)
{
    size_t threads = process_status("Threads"), descriptors = entries("/proc/self/fd");

    join();
    exercise();
    leave();
    CHECK(entries("/proc/self/fd") <= descriptors);
    /* A joined thread is counted for a moment longer. */
    for (double limit = now() + 5; process_status("Threads") > threads; sleep_ms(1))
        CHECK(now() < limit);
}

SCENARIO(locked_pages_are_released_too, .pes = {2})
{
    char *shared = region(64 * KIB);

    OK(mlock(shared, 32 * KIB));
    memset(shared, 1, 64 * KIB);
    OK(rofi_release(shared));
    rofi_barrier();
    shared = region(64 * KIB);
    CHECK(all_bytes(shared, 64 * KIB, 0));
    retire(shared);
}

static void work_and_vanish(unsigned thread, void *counter)
{
    uint64_t one = 1;

    OK(rofi_atomic_op(counter, &one, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, right));
    OK(thread % 2 ? rofi_send(right, &one, 8, 0) : rofi_recv(&one, 8, 0));
    if (thread == 0)
        OK(rofi_release(region(8)));
}

SCENARIO(threads_come_and_go, .pes = {2})
{
    uint64_t *counter = region(8);

    for (size_t round = 0; round < scaled(200); round++)
        in_threads(4, work_and_vanish, counter);
    rofi_barrier();
    CHECK(*counter == 4 * scaled(200));
    retire(counter);
}

static void *run_call(void *call)
{
    ((void (*)(void))call)();
    return NULL;
}

SCENARIO(any_small_thread_may_start_and_end_the_job, .pes = {2}, .traits = OWN_INIT)
{
    void (*const calls[])(void) = {join, exercise, leave};
    pthread_attr_t small;
    pthread_t thread;

    OK(pthread_attr_init(&small));
    OK(pthread_attr_setstacksize(&small, 256 * KIB));
    for (size_t i = 0; i < LENGTH(calls); i++) {
        OK(pthread_create(&thread, &small, run_call, (void *)calls[i]));
        OK(pthread_join(thread, NULL));
    }
    pthread_attr_destroy(&small);
}

SCENARIO(init_keeps_a_crowds_bindings, .pes = {5}, .traits = OWN_INIT)
{
    cpu_set_t before = {0}, after;

    CPU_SET(sched_getcpu(), &before);
    CHECK(number_setting("PMI_RANK", 0) != 1 || sched_setaffinity(0, sizeof before, &before) == 0);
    CHECK(sched_getaffinity(0, sizeof before, &before) == 0);
    join();
    CHECK(sched_getaffinity(0, sizeof after, &after) == 0 && CPU_EQUAL(&before, &after));
    leave();
}
