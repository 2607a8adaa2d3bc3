/* Requests in the PMI-1 text protocol: one line of name=value words, the first being cmd. */
#pragma once

#include <stddef.h>

#define REQUEST_MAX_KEY 64     /* with the terminator */
#define REQUEST_MAX_VALUE 1024 /* likewise */
#define REQUEST_MAX_LINE 2048

enum request_command {
    REQUEST_INIT,
    REQUEST_GET_MAXES,
    REQUEST_GET_APPNUM,
    REQUEST_GET_UNIVERSE_SIZE,
    REQUEST_GET_KVSNAME,
    REQUEST_PUT,
    REQUEST_GET,
    REQUEST_BARRIER,
    REQUEST_FINALIZE,
    REQUEST_ABORT,
};

struct request {
    enum request_command command;
    int exit_code;                 /* abort: 0 to 255 */
    char key[REQUEST_MAX_KEY];     /* put and get */
    char value[REQUEST_MAX_VALUE]; /* put */
};

/*
 * Parses @length bytes, without the newline, and touches nothing but @request.
 * Returns NULL, or what is wrong with the line.
 */
const char *request_parse(struct request *request, const char *line, size_t length);
