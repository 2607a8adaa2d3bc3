/* Which ranges of this PE's heap are free. Regions take from below, and pipes from the top. */
#pragma once

#include "core/heap.h"

#define NO_ROOM SIZE_MAX

void room_start(void);
void room_stop(void);

/* The lowest free range at or above @floor, now taken; or NO_ROOM. */
size_t room_take(size_t size, size_t alignment, size_t floor);
void room_give_back(size_t offset, size_t size);

/* The lowest offset that room_take() has given out and not got back; or NO_ROOM. */
size_t room_first_taken(void);

/* Takes a range from the top for good; or NO_ROOM. */
size_t room_take_top(size_t size);
/* What has been taken from the top, and what still can be. */
size_t room_above_regions(void);
