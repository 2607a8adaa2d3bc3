/*
 * Finding the PEs of this host, and sharing heaps with them. Each PE has a beacon, a Unix socket
 * with a random name, and those that can reach each other's are neighbours. Host names, boot ids
 * and process ids would all mislead in containers.
 */
#pragma once

#include "core/base.h"

int beacon_open(uint64_t id);
void beacon_close(void);

/* Returns 1 if the beacon named by @id is on this host, 0 if not, or an error. */
int beacon_reaches(uint64_t id);

/* Passes the heaps' descriptors round the @count PEs of this host, and maps each. */
int neighbours_share_heaps(uint64_t next_id, unsigned count);

/* Moves this thread to the core that its @place on the host gives it, and binds nothing. */
void neighbours_spread_out(unsigned place);
