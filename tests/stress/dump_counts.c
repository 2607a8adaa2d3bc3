/* Linked into the coverage build with --wrap=_exit: a PE that ends the job keeps its counts. */
#include <signal.h>
#include <unistd.h>

void __gcov_dump(void);
_Noreturn void __real__exit(int status);

static volatile sig_atomic_t exit_status;

static void give_up(int number)
{
    (void)number;
    __real__exit(exit_status); // NOLINT(bugprone-signal-handler): it is _exit().
}

__attribute__((visibility("hidden"))) _Noreturn void __wrap__exit(int status)
{
    /* Saving opens files, which waits for ever behind a flush that is stuck. */
    exit_status = status;
    signal(SIGALRM, give_up);
    alarm(5);
    __gcov_dump();
    __real__exit(status);
}
