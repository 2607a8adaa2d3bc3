#include "problem.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

uint64_t first_row(unsigned pe, unsigned npes)
{
    return (uint64_t)ROWS * pe * pe / npes / npes;
}

uint64_t rows_of(unsigned pe, unsigned npes)
{
    return first_row(pe + 1, npes) - first_row(pe, npes);
}

static double exact(uint64_t row, unsigned column)
{
    return (double)(row + column + 1);
}

/* Finds each value as the root of its square by Newton's method, with up to 64 times the steps. */
void compute_row(uint64_t row, double out[COLUMNS])
{
    unsigned steps = 24U << __builtin_ctzll((row * 2654435761U >> 16) | 64);

    for (unsigned column = 0; column < COLUMNS; column++) {
        double square = exact(row, column) * exact(row, column), root = 1;

        for (unsigned step = 0; step < steps; step++)
            root = (root + square / root) / 2;
        out[column] = root;
    }
}

uint64_t count_correct(const double *block, unsigned pe, unsigned npes)
{
    uint64_t correct = 0;

    for (uint64_t row = first_row(pe, npes); row < first_row(pe + 1, npes); row++) {
        unsigned close = 0;

        for (unsigned column = 0; column < COLUMNS; column++)
            close += fabs(*block++ - exact(row, column)) < 1e-9;
        correct += close == COLUMNS;
    }
    return correct;
}

/* If every row is right and no more than that were computed, none was computed twice. */
int report(const uint64_t totals[COUNTS], unsigned npes, const char *route, double ms)
{
    if (totals[COMPUTED] != ROWS || totals[CORRECT] != ROWS) {
        fprintf(stderr,
                "steal: wrong result: of %d rows, %" PRIu64 " computed and %" PRIu64 " right\n",
                ROWS, totals[COMPUTED], totals[CORRECT]);
        return 1;
    }
    printf("steal: %u PEs over %s: %d rows computed once each, %" PRIu64 " stolen, in %.3f ms\n",
           npes, route, ROWS, totals[STOLEN], ms);
    return 0;
}
