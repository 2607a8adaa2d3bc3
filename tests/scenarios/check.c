/* How a scenario fails, and how it checks that a call did. */
#include <stdarg.h>
#include <sys/mman.h>

#include "tests/scenarios/scenario.h"

static int real_stderr = -1;

void fail(const char *file, int line, const char *expression, const char *format, ...)
{
    char detail[1024];
    va_list values;

    va_start(values, format);
    vsnprintf(detail, sizeof detail, format, values);
    va_end(values);
    dprintf(real_stderr >= 0 ? real_stderr : STDERR_FILENO,
            "%s:%d: %s failed on PE %u of %u: %s%s\n", file, line, running, me, npes, expression,
            detail);
    _exit(STATUS_FAILED);
}

void skip(const char *reason)
{
    puts(reason);
    exit(STATUS_SKIPPED);
}

void capture_stderr(void)
{
    int file = memfd_create("stderr", 0);

    real_stderr = dup(STDERR_FILENO);
    CHECK(file >= 0 && real_stderr >= 0 && dup2(file, STDERR_FILENO) >= 0);
    close(file);
    errno = 0;
}

const char *captured_stderr(void)
{
    static char text[2048];
    int error = errno;
    ssize_t size = pread(STDERR_FILENO, text, sizeof text - 1, 0);

    CHECK(size >= 0 && dup2(real_stderr, STDERR_FILENO) >= 0);
    close(real_stderr);
    real_stderr = -1;
    text[size] = '\0';
    errno = error;
    return text;
}

/* One line: "rofi: PE 1: rofi_put: cause; remedy". Outside a job there is no PE to name. */
static bool explains(const char *text, const char *call)
{
    char pe[32], name[64];
    const char *newline = strchr(text, '\n');

    snprintf(pe, sizeof pe, npes ? "rofi: PE %u: " : "rofi: ", me);
    snprintf(name, sizeof name, " %.*s: ", (int)strcspn(call, "("), call);
    return !strncmp(text, pe, strlen(pe)) && strstr(text, name) && strstr(text, "; ") && newline &&
           !newline[1] && *rofi_last_error() && strstr(text, rofi_last_error());
}

void check_failure(const char *file, int line, const char *call, bool failed, int error, bool loud)
{
    const char *text = captured_stderr();

    if (!failed)
        fail(file, line, call, " was accepted");
    if (errno != error)
        fail(file, line, call, " set %s, not %s: %s", strerrorname_np(errno),
             strerrorname_np(error), text);
    if (loud ? !explains(text, call) : *text != '\0')
        fail(file, line, call, " printed \"%s\"; the last error is \"%s\"", text,
             rofi_last_error());
}
