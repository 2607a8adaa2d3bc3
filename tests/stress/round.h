/* One checked use of each kind of call, for any number of PEs. */
#pragma once

#include <rofi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/scenarios/traits.h"

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition),       \
                    _exit(STATUS_FAILED)))

/* Survives one refusal of any call, provided that all members of a collective share it. */
void run_round(void);
