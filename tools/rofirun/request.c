#include "request.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const char *const command_names[] = {
    [REQUEST_INIT] = "init",
    [REQUEST_GET_MAXES] = "get_maxes",
    [REQUEST_GET_APPNUM] = "get_appnum",
    [REQUEST_GET_UNIVERSE_SIZE] = "get_universe_size",
    [REQUEST_GET_KVSNAME] = "get_my_kvsname",
    [REQUEST_PUT] = "put",
    [REQUEST_GET] = "get",
    [REQUEST_BARRIER] = "barrier_in",
    [REQUEST_FINALIZE] = "finalize",
    [REQUEST_ABORT] = "abort",
};

/* Copies out the rest of the word that starts with @prefix. False if absent or too long. */
static bool field(const char *line, size_t length, const char *prefix, char *out, size_t capacity)
{
    size_t skip = strlen(prefix);

    for (size_t at = 0; at < length;) {
        const char *word = line + at, *space = memchr(word, ' ', length - at);
        size_t size = space ? (size_t)(space - word) : length - at;

        if (size >= skip && !memcmp(word, prefix, skip)) {
            if (size - skip >= capacity)
                return false;
            memcpy(out, word + skip, size - skip);
            out[size - skip] = '\0';
            return true;
        }
        at += size + 1;
    }
    return false;
}

const char *request_parse(struct request *request, const char *line, size_t length)
{
    const size_t known = sizeof(command_names) / sizeof(*command_names);
    size_t command = 0;
    char word[32];

    request->exit_code = 1;
    request->key[0] = request->value[0] = '\0';
    if (memchr(line, '\0', length))
        return "it is not text";
    if (!field(line, length, "cmd=", word, sizeof(word)))
        return "it has no command";
    while (command < known && strcmp(word, command_names[command]) != 0)
        command++;
    if (command == known)
        return "its command is unknown";
    request->command = (enum request_command)command;

    if (command == REQUEST_INIT &&
        (!field(line, length, "pmi_version=", word, sizeof(word)) || strcmp(word, "1") != 0))
        return "it asks for a version other than PMI-1";
    if ((command == REQUEST_PUT || command == REQUEST_GET) &&
        !field(line, length, "key=", request->key, sizeof(request->key)))
        return "its key is missing or too long";
    if (command == REQUEST_PUT &&
        !field(line, length, "value=", request->value, sizeof(request->value)))
        return "its value is missing or too long";
    if (command == REQUEST_ABORT && field(line, length, "exitcode=", word, sizeof(word)))
        request->exit_code = (int)(strtol(word, NULL, 10) & 0xff);
    return NULL;
}
