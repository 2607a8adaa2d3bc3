/*
 * Sharing a large copy between two regions with the PE at the other end. The caller posts it as an
 * errand and works from the front; if that PE is waiting in the library, it works from the back.
 * The caller does whatever is not taken, and waits only for a part that is being copied.
 */
#pragma once

#include "core/heap.h"

#define ERRAND_MINIMUM (2 * MIB)

/* Copies from or to neighbour @pe's heap; or returns false if that PE could not help. */
bool errand_copy(char *to, const char *from, size_t size, unsigned pe);

/* For a waiting thread: copies one part of an errand for this PE, if there is one. */
bool errand_help(void);
