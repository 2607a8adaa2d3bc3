#include "problem.h"
#include "../common.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define PER_ROW 8
#define BAND 100

static uint32_t first_row(unsigned pe, unsigned npes)
{
    return (uint32_t)((uint64_t)ORDER * pe / npes);
}

/* A row's first entry is on the diagonal. The others are near it, but for a few anywhere. */
static uint32_t column_of(uint32_t row, uint32_t entry)
{
    uint64_t hash = (row * PER_ROW + entry + 1) * UINT64_C(0x9e3779b97f4a7c15);

    hash = (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32;
    if (entry == 0)
        return row;
    if (hash % 64 == 0)
        return (uint32_t)(hash / 64 % ORDER);
    return (uint32_t)((row + ORDER - BAND + hash / 64 % (2 * BAND + 1)) % ORDER);
}

/* Rows sum to one, and mix so slowly that one stale halo still shows in the last result. */
static double value_of(uint32_t entry)
{
    return entry == 0 ? 1 - (PER_ROW - 1) / 1024.0 : 1 / 1024.0;
}

static struct matrix empty_matrix(uint32_t rows)
{
    size_t most = (size_t)rows * PER_ROW;

    return (struct matrix){rows, zeroed(rows + 1, sizeof(uint32_t)), zeroed(most, sizeof(uint32_t)),
                           zeroed(most, sizeof(double))};
}

static void append(struct matrix *a, uint32_t row, uint32_t column, double value)
{
    uint32_t at = a->start[row + 1]++;

    a->column[at] = column;
    a->value[at] = value;
}

/* Lays the halo out by owner, and renumbers the remote block's columns to match. */
static void find_halo(struct part *part, unsigned npes)
{
    uint32_t *column = part->remote.column, entries = part->remote.start[part->remote.rows];
    uint32_t *position = zeroed(ORDER, sizeof(*position)); /* counted from 1; 0: not needed */

    for (uint32_t i = 0; i < entries; i++)
        position[column[i]] = 1;
    part->halo_start = zeroed(npes + 1, sizeof(uint32_t));
    part->halo_source = zeroed(entries, sizeof(uint32_t));
    for (unsigned pe = 0; pe < npes; pe++) {
        for (uint32_t c = first_row(pe, npes); c < first_row(pe + 1, npes); c++)
            if (position[c]) {
                part->halo_source[part->halo_size] = c - first_row(pe, npes);
                position[c] = ++part->halo_size;
            }
        part->halo_start[pe + 1] = part->halo_size;
    }
    for (uint32_t i = 0; i < entries; i++)
        column[i] = position[column[i]] - 1;
    free(position);
}

struct part make_part(unsigned pe, unsigned npes)
{
    uint32_t first = first_row(pe, npes), rows = first_row(pe + 1, npes) - first;
    struct part part = {.first = first, .local = empty_matrix(rows), .remote = empty_matrix(rows)};

    for (uint32_t row = 0; row < rows; row++) {
        part.local.start[row + 1] = part.local.start[row];
        part.remote.start[row + 1] = part.remote.start[row];
        for (uint32_t entry = 0; entry < PER_ROW; entry++) {
            uint32_t column = column_of(first + row, entry);

            if (column >= first && column < first + rows)
                append(&part.local, row, column - first, value_of(entry));
            else
                append(&part.remote, row, column, value_of(entry));
        }
    }
    find_halo(&part, npes);
    return part;
}

static void free_matrix(struct matrix *a)
{
    free(a->start);
    free(a->column);
    free(a->value);
}

void free_part(struct part *part)
{
    free_matrix(&part->local);
    free_matrix(&part->remote);
    free(part->halo_start);
    free(part->halo_source);
}

void first_operand(const struct part *part, double *x)
{
    for (uint32_t i = 0; i < part->local.rows; i++)
        x[i] = sin(part->first + i);
}

static double row_times(const struct matrix *a, uint32_t row, const double *x)
{
    double sum = 0;

    for (uint32_t i = a->start[row]; i < a->start[row + 1]; i++)
        sum += a->value[i] * x[a->column[i]];
    return sum;
}

void multiply(double *y, const struct matrix *a, const double *x)
{
    for (uint32_t row = 0; row < a->rows; row++)
        y[row] = row_times(a, row, x);
}

void multiply_add(double *y, const struct matrix *a, const double *x)
{
    for (uint32_t row = 0; row < a->rows; row++)
        y[row] += row_times(a, row, x);
}

void gather(double *packed, const double *x, const uint32_t *index, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        packed[i] = x[index[i]];
}

uint64_t count_wrong(const struct part *part, const double *x)
{
    struct part whole = make_part(0, 1);
    double(*serial)[ORDER] = zeroed(2, sizeof(*serial));
    uint64_t wrong = 0;

    first_operand(&whole, serial[0]);
    for (unsigned step = 0; step < STEPS; step++)
        multiply(serial[(step + 1) % 2], &whole.local, serial[step % 2]);
    for (uint32_t i = 0; i < part->local.rows; i++) /* Only the order of the additions differs. */
        wrong += !(fabs(x[i] - serial[STEPS % 2][part->first + i]) < 1e-12);
    free(serial);
    free_part(&whole);
    return wrong;
}

int report(uint64_t wrong, unsigned npes, const char *route, double ms)
{
    if (wrong)
        fprintf(stderr, "spmv: wrong result: %" PRIu64 " of %d elements differ\n", wrong, ORDER);
    else
        printf("spmv: %u PEs over %s: %d products match the serial result, in %.3f ms\n", npes,
               route, STEPS, ms);
    return wrong != 0;
}
