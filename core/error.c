#include "core/error.h"

#include "core/job.h"
#include "core/settings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static _Thread_local char cause[ERROR_LENGTH], sentence[ERROR_LENGTH + 48];

void error_record(const char *format, ...)
{
    char text[sizeof(cause)]; /* an argument may be the previous cause */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(cause, text, sizeof(cause));
}

void error_record_system(const char *what)
{
    const char *remedy = errno == EMFILE   ? "; raise `ulimit -n`"
                         : errno == ENOMEM ? "; raise `ulimit -v`, or lower ROFI_HEAP_SIZE"
                                           : "";

    error_record("%s: %s%s", what, strerror(errno), remedy);
}

const char *error_cause(void)
{
    return cause;
}

const char *error_sentence(void)
{
    return sentence;
}

int refuse_silently(const char *call, int err)
{
    snprintf(sentence, sizeof(sentence), "%s: %s", call, cause);
    errno = -err;
    return -1;
}

int refuse(const char *call, int err)
{
    log_error("%s: %s", call, cause);
    return refuse_silently(call, err);
}

/* One write and no stdio: lines of several PEs stay whole, and no lock can be in the way. */
static __attribute__((format(printf, 1, 0))) void print_line(const char *format, va_list arguments)
{
    char line[2 * ERROR_LENGTH] = "rofi: ";
    size_t length;

    if (job.npes)
        snprintf(line, sizeof(line), "rofi: PE %u: ", job.pe);
    length = strlen(line);
    vsnprintf(line + length, sizeof(line) - length, format, arguments);
    length = strlen(line);
    line[length] = '\n';
    (void)TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, length + 1));
}

void log_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (settings_log_level() >= LOG_LEVEL_ERROR)
        print_line(format, arguments);
    va_end(arguments);
}

void log_info(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (settings_log_level() >= LOG_LEVEL_INFO)
        print_line(format, arguments);
    va_end(arguments);
}
