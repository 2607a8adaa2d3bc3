#include "tests/process.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_LIMIT 30
#define READ_SIZE 65536

double now_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

const char *built(const char *name)
{
    /* Listed, so that each is made once and the leak checker can reach it. */
    static struct path {
        struct path *next;
        char text[PATH_MAX];
    } * paths;
    struct path *path = calloc(1, sizeof *path);
    char runner[PATH_MAX] = "";

    if (!path || readlink("/proc/self/exe", runner, sizeof runner - 1) < 0)
        abort();
    snprintf(path->text, sizeof path->text, "%s/%s", dirname(dirname(runner)), name);
    for (const struct path *known = paths; known; known = known->next) {
        if (!strcmp(known->text, path->text)) {
            free(path);
            return known->text;
        }
    }
    path->next = paths;
    paths = path;
    return path->text;
}

static void become(struct command command, int in, int out, int err)
{
    setpgid(0, 0);
    /* A test that fails an assertion or times out never reaches process_finish(). */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(in, STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    for (const char *const *entry = command.env; entry && *entry; entry++) {
        if (strchr(*entry, '='))
            putenv((char *)*entry);
        else
            unsetenv(*entry);
    }
    execvp(command.argv[0], (char *const *)command.argv);
    perror(command.argv[0]);
    _exit(127);
}

struct process process_start(struct command command)
{
    struct process process = {.out = strdup(""), .err = strdup(""), .started = now_seconds()};
    const char *input = command.input ? command.input : "";
    int in = memfd_create("stdin", 0), out[2] = {-1, -1}, err[2] = {-1, -1};

    cr_assert(in >= 0 && !pipe(out) && !pipe(err));
    cr_assert(pwrite(in, input, strlen(input), 0) == (ssize_t)strlen(input));
    process.pid = fork();
    cr_assert(process.pid >= 0);
    if (!process.pid)
        become(command, in, out[1], err[1]);
    setpgid(process.pid, 0); /* whichever side runs first, the group exists from here on */
    close(in);
    close(out[1]);
    close(err[1]);
    process.out_fd = out[0];
    process.err_fd = err[0];
    process.exit_fd = (int)syscall(SYS_pidfd_open, process.pid, 0);
    cr_assert(process.exit_fd >= 0);
    process.deadline = process.started + (command.limit > 0 ? command.limit : DEFAULT_LIMIT);
    return process;
}

static void retire(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void append(int *fd, char **text, size_t *size)
{
    char *grown = realloc(*text, *size + READ_SIZE + 1);

    if (!grown)
        abort();
    ssize_t count = read(*fd, grown + *size, READ_SIZE);
    if (count > 0)
        *size += (size_t)count;
    else
        retire(fd);
    grown[*size] = '\0';
    *text = grown;
}

/* Handles the next event. False when there can be none, or time is up. */
static bool advance(struct process *process)
{
    struct pollfd events[] = {
        {process->out_fd, POLLIN, 0}, {process->err_fd, POLLIN, 0}, {process->exit_fd, POLLIN, 0}};
    double left = process->deadline - now_seconds();

    if (process->out_fd < 0 && process->err_fd < 0 && process->exit_fd < 0)
        return false;
    if (left <= 0) {
        process->timed_out = true;
        return false;
    }
    poll(events, 3, (int)(left * 1000) + 1);
    if (events[0].revents)
        append(&process->out_fd, &process->out, &process->out_size);
    if (events[1].revents)
        append(&process->err_fd, &process->err, &process->err_size);
    if (events[2].revents)
        retire(&process->exit_fd);
    return true;
}

bool process_await(struct process *process, const char *text)
{
    while (!strstr(process->out, text))
        if (!advance(process))
            return false;
    return true;
}

void process_finish(struct process *process)
{
    int status = 0;

    while (advance(process))
        continue;
    process->seconds = now_seconds() - process->started;
    kill(-process->pid, SIGKILL); /* before reaping, while the id cannot be anyone else's */
    waitpid(process->pid, &status, 0);
    process->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    retire(&process->out_fd);
    retire(&process->err_fd);
    retire(&process->exit_fd);
}

struct process process_run(struct command command)
{
    struct process process = process_start(command);

    process_finish(&process);
    return process;
}

void process_free(struct process *process)
{
    free(process->out);
    free(process->err);
}
