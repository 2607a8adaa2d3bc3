/* What each atomic operation means, written from rofi.h and sharing no code with the library. */
#pragma once

#include "tests/scenarios/scenario.h"

#define TYPE_COUNT (ROFI_DATATYPE_DOUBLE_COMPLEX + 1)
#define OP_COUNT (ROFI_ATOMIC_OP_WRITE + 1)
#define LARGEST_ELEMENT 16

size_t element_size(rofi_datatype_t type);
bool is_integer(rofi_datatype_t type);
bool is_complex(rofi_datatype_t type);
bool takes_compare(rofi_atomic_op_t op);
bool makes_sense(rofi_datatype_t type, rofi_atomic_op_t op);

/* Stores a small whole number as an element. */
void set_element(void *element, rofi_datatype_t type, int number);

/* Often equal to each other, zero or extreme. Sums and products of a few are exact. */
void random_elements(void *elements, size_t count, rofi_datatype_t type, uint64_t *random);

/* @compare may be NULL unless @op takes it. */
void reference_apply(void *target, const void *value, const void *compare, size_t count,
                     rofi_datatype_t type, rofi_atomic_op_t op);

/* Starts @op through the call that takes it; rofi_atomic_op() if @result is NULL. */
void start_atomic(void *target, const void *value, const void *compare, void *result, size_t count,
                  rofi_datatype_t type, rofi_atomic_op_t op, unsigned pe);
