/* What the three protocols have in common: a table of text values, and a barrier. */
#pragma once

#include "core/error.h"
#include "pmi/pmi.h"

#define PMI_KEY_SIZE 32
#define PMI_VALUE_SIZE 1024

struct pmi_protocol {
    int (*open)(unsigned *pe, unsigned *npes);
    /* Publishes this PE's value, then waits for every PE to do so. */
    int (*publish)(const char *key, const char *value);
    /* Called for each PE in turn, from 0. */
    int (*get)(unsigned pe, char value[PMI_VALUE_SIZE]);
    void (*close)(void);
};

extern const struct pmi_protocol pmi1_protocol, pmi2_protocol, pmix_protocol;

/* The key of @pe's record in the current round. */
void pmi_key(char key[PMI_KEY_SIZE], unsigned pe);

/* The environment variable @name as a number from 0 to INT_MAX, or -1. */
int pmi_number(const char *name);

/* The socket that PMI_FD names. */
int pmi_socket(void);

/* Whether Slurm's libpmi2 can be loaded. */
bool pmi2_load(void);
