/* A matrix whose rows are unevenly owned and unevenly costly. Nothing here communicates. */
#ifndef STEAL_PROBLEM_H
#define STEAL_PROBLEM_H

#include <stdint.h>

#define ROWS 4000
#define COLUMNS 16

/* PE @pe owns the rows from first_row(pe) up to first_row(pe + 1). Later PEs own more. */
uint64_t first_row(unsigned pe, unsigned npes);
uint64_t rows_of(unsigned pe, unsigned npes);

void compute_row(uint64_t row, double out[COLUMNS]);

/* What each PE counts. The job's totals are the sums. */
enum { COMPUTED, STOLEN, CORRECT, COUNTS };

/* Counts the rows in @pe's @block that hold the right values. */
uint64_t count_correct(const double *block, unsigned pe, unsigned npes);

/* Prints the outcome. Returns the exit status: 0 if every row was computed exactly once. */
int report(const uint64_t totals[COUNTS], unsigned npes, const char *route, double ms);

#endif
