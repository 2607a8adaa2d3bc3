/* The PMI-1 text protocol on PMI_FD: rofirun, MPICH's mpiexec, and srun without libpmi2. */
#include "pmi/protocol.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/socket.h>

#define LONGEST_LINE 2048
#define GETS_AT_ONCE 32 /* Their replies must fit in the socket's buffer. */

static int fd;
static FILE *replies;
static char reply[LONGEST_LINE], kvsname[256];
static unsigned job_size;

static int lost(void)
{
    return FAIL(EIO, "the launcher closed the connection; see its output for the cause");
}

PRINTF_LIKE(1) static int request(const char *format, ...)
{
    char text[LONGEST_LINE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    for (const char *rest = text; *rest;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(fd, rest, strlen(rest), MSG_NOSIGNAL));

        if (sent < 0)
            return lost();
        rest += sent;
    }
    return 0;
}

/* Copies out the rest of the reply's word that starts with @prefix. */
static bool field(const char *prefix, char *out, size_t capacity)
{
    const char *start = strstr(reply, prefix);
    size_t size;

    if (!start)
        return false;
    start += strlen(prefix);
    size = strcspn(start, " ");
    if (size >= capacity)
        return false;
    memcpy(out, start, size);
    out[size] = '\0';
    return true;
}

static int unexpected(void)
{
    return FAIL(EIO, "the launcher answered '%.100s'; use one that serves PMI-1", reply);
}

/* Reads one line, which must be a successful @command. */
static int expect(const char *command)
{
    char word[32];
    size_t size = 0;

    /* Not fgets, which drops half a line when a signal interrupts it. */
    for (int c; size < sizeof(reply) - 1 && (c = getc_unlocked(replies)) != '\n';) {
        if (c != EOF)
            reply[size++] = (char)c;
        else if (feof(replies) || errno != EINTR)
            return lost();
    }
    reply[size] = '\0';
    if (!field("cmd=", word, sizeof(word)) || strcmp(word, command) != 0 ||
        (field(" rc=", word, sizeof(word)) && strcmp(word, "0") != 0))
        return unexpected();
    return 0;
}

static int pmi1_open(unsigned *pe, unsigned *npes)
{
    int rank = pmi_number("PMI_RANK"), size = pmi_number("PMI_SIZE"), err;

    if ((fd = pmi_socket()) < 0)
        return fd;
    if (rank < 0 || size < 0)
        return FAIL(EIO, "PMI_FD is set, but PMI_RANK or PMI_SIZE is not a number; pass the "
                         "launcher's environment on unchanged");
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) || !(replies = fdopen(fd, "r")))
        return FAIL(EIO, "cannot read from the launcher: %m; check PMI_FD");
    if ((err = request("cmd=init pmi_version=1 pmi_subversion=1\n")) ||
        (err = expect("response_to_init")) || (err = request("cmd=get_my_kvsname\n")) ||
        (err = expect("my_kvsname")) ||
        (err = field(" kvsname=", kvsname, sizeof(kvsname)) ? 0 : unexpected())) {
        fclose(replies);
        return err;
    }
    *pe = (unsigned)rank;
    *npes = job_size = (unsigned)size;
    return 0;
}

static int pmi1_publish(const char *key, const char *value)
{
    int err;

    if ((err = request("cmd=put kvsname=%s key=%s value=%s\n", kvsname, key, value)) ||
        (err = expect("put_result")) || (err = request("cmd=barrier_in\n")))
        return err;
    return expect("barrier_out");
}

/* Asks for the values of up to @count PEs from @first in one write. */
static int request_values(unsigned first, unsigned count)
{
    char text[LONGEST_LINE], key[PMI_KEY_SIZE], *end = text;

    for (unsigned pe = first; pe < first + count && pe < job_size; pe++) {
        pmi_key(key, pe);
        end += sprintf(end, "cmd=get kvsname=%s key=%s\n", kvsname, key);
    }
    return request("%s", text);
}

static int pmi1_get(unsigned pe, char value[PMI_VALUE_SIZE])
{
    /* Other servers take one request at a time. */
    unsigned batch = strcmp(kvsname, PMI_ROFIRUN_KVSNAME) ? 1 : GETS_AT_ONCE;
    int err;

    if ((pe % batch == 0 && (err = request_values(pe, batch))) || (err = expect("get_result")))
        return err;
    return field(" value=", value, PMI_VALUE_SIZE) ? 0 : unexpected();
}

/* Init may be failing, so this records no error over the cause. */
static void pmi1_close(void)
{
    static const char finalize[] = "cmd=finalize\n";
    char ack[64];

    if (TEMP_FAILURE_RETRY(send(fd, finalize, sizeof(finalize) - 1, MSG_NOSIGNAL)) > 0)
        TEMP_FAILURE_RETRY(recv(fd, ack, sizeof(ack), 0));
    fclose(replies);
}

const struct pmi_protocol pmi1_protocol = {pmi1_open, pmi1_publish, pmi1_get, pmi1_close};
