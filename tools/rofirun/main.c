/* The command line, and the front process. */
#include "rofirun.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pmi/pmi.h"
#include "rofi.h"

static const char help[] =
    "Usage: rofirun -n N [--bind core] PROGRAM [ARGS...]\n"
    "Run N copies of PROGRAM on this host as the PEs of one job.\n"
    "\n"
    "  -n N          the number of PEs (also -np N)\n"
    "  --bind core   pin PE i to the i-th allowed CPU, wrapping around\n"
    "  --bind none   leave placement to the system (the default)\n"
    "  -h, --help    print this help\n"
    "  --version     print the version\n"
    "\n"
    "Standard input goes to PE 0 and signals go to every PE. The exit status is that of the\n"
    "first PE to fail; the others then have one second to exit before they are killed.\n";

int must(int result, const char *action)
{
    if (result < 0)
        err(EXIT_FAILURE, "cannot %s", action);
    return result;
}

static unsigned parse_count(const char *text)
{
    char *end;
    unsigned long count = strtoul(text, &end, 10);

    if (!isdigit((unsigned char)*text) || *end || count < 1 || count > PMI_MAX_PES)
        errx(EXIT_USAGE, "-n takes a number from 1 to %d, not '%s'", PMI_MAX_PES, text);
    return (unsigned)count;
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option names[] = {{"np", required_argument, NULL, 'n'},
                                          {"bind", required_argument, NULL, 'b'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, 'V'},
                                          {0}};
    struct options options = {0};

    for (int option; (option = getopt_long_only(argc, argv, "+:n:h", names, NULL)) != -1;) {
        switch (option) {
        case 'n':
            options.npes = parse_count(optarg);
            break;
        case 'b':
            options.bind = !strcasecmp(optarg, "core");
            if (!options.bind && strcasecmp(optarg, "none") != 0)
                errx(EXIT_USAGE, "--bind takes core or none, not '%s'", optarg);
            break;
        case 'h':
        case 'V':
            fputs(option == 'h' ? help : "rofirun " ROFI_VERSION "\n", stdout);
            exit(must(fflush(stdout), "write to standard output"));
        case ':':
            errx(EXIT_USAGE, "%s needs a value; see rofirun --help", argv[optind - 1]);
        default:
            errx(EXIT_USAGE, "unknown option '%s'; see rofirun --help", argv[optind - 1]);
        }
    }
    if (!options.npes)
        errx(EXIT_USAGE, "give the number of PEs before the program: rofirun -n N PROGRAM");
    if (optind == argc)
        errx(EXIT_USAGE, "give a program to run: rofirun -n N PROGRAM");
    options.command = argv + optind;
    return options;
}

/* Otherwise a connection could take the number of a closed stream, and receive a PE's output. */
static void fill_standard_streams(void)
{
    int fd;

    do
        fd = must(open("/dev/null", O_RDWR), "open /dev/null");
    while (fd <= STDERR_FILENO);
    close(fd);
}

/* Passes @signals on through @channel until the supervisor ends, and returns its wait status. */
static int relay_signals(pid_t supervisor, int channel, const sigset_t *signals, bool *interrupted)
{
    int status;

    while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);

        if (number < 0 || number == SIGCHLD)
            continue;
        *interrupted |= number == SIGINT;
        /* The PEs share our process group, so the terminal's keys have already reached them. */
        if (info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT))
            continue;
        send(channel, &(char){(char)number}, 1, MSG_NOSIGNAL);
    }
    return status;
}

int main(int argc, char **argv)
{
    static const int handled[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,
                                  SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    struct options options = parse_options(argc, argv);
    sigset_t signals, original;
    bool interrupted = false;
    int channel[2], status;
    pid_t supervisor;

    /* One write per line, or the PEs' output would land inside ours. */
    setvbuf(stderr, NULL, _IOLBF, 0);
    fill_standard_streams();
    signal(SIGCHLD, SIG_DFL); /* If our parent ignored it, exit statuses would be discarded. */
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof(handled) / sizeof(*handled); i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, &original);

    adopt_orphans();
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel), "create a socket");
    supervisor = must(fork(), "start a process");
    if (!supervisor) {
        close(channel[0]);
        _exit(supervise(&options, channel[1], &original));
    }
    close(channel[1]);

    status = relay_signals(supervisor, channel[0], &signals, &interrupted);
    if (WIFSIGNALED(status)) {
        kill_descendants();
        errx(EXIT_SIGNALLED + WTERMSIG(status), "the supervisor was killed by signal %d (%s)",
             WTERMSIG(status), strsignal(WTERMSIG(status)));
    }
    /* A shell leaves a loop on Ctrl-C only if its command died of the signal. */
    if (interrupted && WEXITSTATUS(status) == EXIT_SIGNALLED + SIGINT) {
        sigprocmask(SIG_SETMASK, &original, NULL);
        raise(SIGINT);
    }
    return WEXITSTATUS(status);
}
