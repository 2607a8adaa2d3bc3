/* The launcher, through which the PEs first meet. Only rofi_init() uses it. */
#pragma once

#include <stddef.h>

#define PMI_MAX_RECORD 400 /* bytes; in hex, this fits every launcher's values */
#define PMI_MAX_PES 65536

/* By this name for its table, rofirun tells a PE that it may send several requests at once. */
#define PMI_ROFIRUN_KVSNAME "rofirun"

/* Connects to the launcher, if there is one; with none, the job is PE 0 of 1. */
int pmi_open(unsigned *pe, unsigned *npes);

/* Collects a record of @size bytes from each PE into @all, by PE. No PE returns early. */
int pmi_allgather(void *all, const void *mine, size_t size);

/* Tells the launcher that this PE is done with it, and closes the connection. */
void pmi_close(void);

/* Names the launcher and protocol that pmi_open() would use, without connecting. */
const char *pmi_launcher(void);
