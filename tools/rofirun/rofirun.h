/*
 * rofirun is two processes. The front is the one that the user started; it only passes on signals
 * and the exit status. Its child, the supervisor, starts the PEs and serves them PMI-1. When either
 * is killed, the other is there to end the job.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* The shell's conventions. */
enum { EXIT_USAGE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

struct options {
    unsigned npes;
    bool bind;
    char **command;
};

/* main.c */

/* Returns @result. If that is negative, exits instead, saying that rofirun cannot @action. */
int must(int result, const char *action);

/* supervisor.c */

/*
 * Runs the job and returns its exit status. Each byte from the socket @front is a signal for the
 * PEs, and end of file kills them. The PEs start with the signal mask @mask.
 */
int supervise(const struct options *options, int front, const sigset_t *mask);

/* Names the cause and starts to end the job. Only the first failure counts. */
__attribute__((format(printf, 2, 3))) void fail_job(int status, const char *format, ...);

/* process.c */

/* Readies this process for start_pe(). */
void prepare_pes(const struct options *options, const sigset_t *mask);

/* Starts PE @pe with @pmi_fd as its connection. Returns its process id, or -1 with errno. */
pid_t start_pe(const struct options *options, unsigned pe, int pmi_fd);

/* Why a PE could not execute the program, as an errno value; otherwise 0. */
int start_error(void);

/* Makes orphaned descendants children of this process, so that kill_descendants() finds them. */
void adopt_orphans(void);
void kill_descendants(void);

/* server.c */

void server_open(unsigned npes);
void server_attach(unsigned pe, int fd);

/* Answers what @pe has sent so far, and closes its connection at end of file. */
void server_serve(unsigned pe);

/* Closes the connection of a PE that has exited. */
void server_detach(unsigned pe);

/* A PE that has gone while others wait for it in a barrier, or -1. */
int server_missing_pe(void);
