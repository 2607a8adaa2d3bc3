/* A sparse matrix, its partition by rows, and the serial answer. Nothing here communicates. */
#ifndef SPMV_PROBLEM_H
#define SPMV_PROBLEM_H

#include <stdint.h>

#define ORDER 10000 /* rows, and columns */
#define STEPS 400   /* products; each one's result is the next one's operand */

/* Compressed rows: row r's entries are those from start[r] up to start[r + 1]. */
struct matrix {
    uint32_t rows;
    uint32_t *start, *column;
    double *value;
};

/* One PE's rows. The halo is the elements of x that they need and other PEs own. */
struct part {
    uint32_t first;       /* row, and element of x */
    struct matrix local;  /* Its columns index this PE's elements of x. */
    struct matrix remote; /* Its columns index the halo. */
    uint32_t halo_size;
    uint32_t *halo_start;  /* PE p's elements lie from halo_start[p] up to halo_start[p + 1], */
    uint32_t *halo_source; /* and this is where each one is among p's own. */
};

struct part make_part(unsigned pe, unsigned npes);
void free_part(struct part *part);

/* Sets @x to this part's elements of the first operand. */
void first_operand(const struct part *part, double *x);

void multiply(double *y, const struct matrix *a, const double *x);     /* y = A x */
void multiply_add(double *y, const struct matrix *a, const double *x); /* y += A x */
void gather(double *packed, const double *x, const uint32_t *index, uint32_t count);

/* Counts the elements of this part's @x that differ from those of STEPS serial products. */
uint64_t count_wrong(const struct part *part, const double *x);

/* Prints the outcome. Returns the exit status: 0 if the job's count is 0. */
int report(uint64_t wrong, unsigned npes, const char *route, double ms);

#endif
