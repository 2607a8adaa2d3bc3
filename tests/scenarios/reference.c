#include "tests/scenarios/reference.h"

/* Wide enough for every type. Integers use only the first field, the others the rest. */
struct number {
    __int128 whole;
    double real, imaginary;
};

size_t element_size(rofi_datatype_t type)
{
    return (size_t[TYPE_COUNT]){1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16}[type];
}

bool is_integer(rofi_datatype_t type)
{
    return type <= ROFI_DATATYPE_UINT64;
}

bool is_complex(rofi_datatype_t type)
{
    return type >= ROFI_DATATYPE_FLOAT_COMPLEX;
}

static bool is_single(rofi_datatype_t type)
{
    return type == ROFI_DATATYPE_FLOAT || type == ROFI_DATATYPE_FLOAT_COMPLEX;
}

bool takes_compare(rofi_atomic_op_t op)
{
    return op >= ROFI_ATOMIC_OP_CSWAP && op <= ROFI_ATOMIC_OP_MSWAP;
}

bool makes_sense(rofi_datatype_t type, rofi_atomic_op_t op)
{
    if (op == ROFI_ATOMIC_OP_BOR || op == ROFI_ATOMIC_OP_BAND || op == ROFI_ATOMIC_OP_BXOR ||
        op == ROFI_ATOMIC_OP_MSWAP)
        return is_integer(type);
    if (op <= ROFI_ATOMIC_OP_MAX ||
        (op >= ROFI_ATOMIC_OP_CSWAP_LE && op <= ROFI_ATOMIC_OP_CSWAP_GT))
        return !is_complex(type);
    return true;
}

static struct number load(const void *element, rofi_datatype_t type)
{
    size_t size = element_size(type);
    union {
        uint64_t bits;
        float single[2];
        double wide[2];
    } raw = {.wide = {0, 0}};

    memcpy(&raw, element, size);
    if (is_single(type))
        return (struct number){0, raw.single[0], raw.single[1]};
    if (!is_integer(type))
        return (struct number){0, raw.wide[0], raw.wide[1]};
    bool negative = type % 2 == 0 && raw.bits >> (8 * size - 1);
    return (struct number){.whole = raw.bits - ((__int128)negative << 8 * size)};
}

static void store(void *element, rofi_datatype_t type, struct number number)
{
    float single[] = {(float)number.real, (float)number.imaginary};
    double wide[] = {number.real, number.imaginary};

    if (is_integer(type))
        memcpy(element, &number.whole, element_size(type));
    else
        memcpy(element, is_single(type) ? (void *)single : (void *)wide, element_size(type));
}

static struct number whole(int number)
{
    return (struct number){number, number, 0};
}

void set_element(void *element, rofi_datatype_t type, int number)
{
    store(element, type, whole(number));
}

void random_elements(void *elements, size_t count, rofi_datatype_t type, uint64_t *random)
{
    size_t size = element_size(type);

    for (size_t i = 0; i < count; i++) {
        uint64_t dice = next_random(random);
        struct number number = whole((int)(dice % 5) - 2);

        number.imaginary = (double)(dice / 5 % 3) - 1;
        if (dice / 15 % 4 == 0)
            number.whole += (__int128)1 << (8 * size - 1) % 64; /* where signed values wrap */
        if (dice / 15 % 4 == 1) {
            number.whole = next_random(random);
            number.real *= 1.5;
        }
        store((char *)elements + i * size, type, number);
    }
}

static bool equal(struct number a, struct number b)
{
    return a.whole == b.whole && a.real == b.real && a.imaginary == b.imaginary;
}

static bool less(struct number a, struct number b)
{
    return a.whole < b.whole || a.real < b.real;
}

static bool truth(struct number a)
{
    return !equal(a, whole(0));
}

static struct number product(struct number t, struct number v, rofi_datatype_t type)
{
    if (!is_complex(type))
        return (struct number){(uint64_t)t.whole * (uint64_t)v.whole, t.real * v.real, 0};
    return (struct number){0, t.real * v.real - t.imaginary * v.imaginary,
                           t.real * v.imaginary + t.imaginary * v.real};
}

static struct number combine(struct number t, struct number v, struct number c,
                             rofi_datatype_t type, rofi_atomic_op_t op)
{
    const struct number results[OP_COUNT] = {
        [ROFI_ATOMIC_OP_MIN] = less(v, t) ? v : t,
        [ROFI_ATOMIC_OP_MAX] = less(t, v) ? v : t,
        [ROFI_ATOMIC_OP_SUM] = {t.whole + v.whole, t.real + v.real, t.imaginary + v.imaginary},
        [ROFI_ATOMIC_OP_PROD] = product(t, v, type),
        [ROFI_ATOMIC_OP_LOR] = whole(truth(t) || truth(v)),
        [ROFI_ATOMIC_OP_LAND] = whole(truth(t) && truth(v)),
        [ROFI_ATOMIC_OP_BOR] = {.whole = t.whole | v.whole},
        [ROFI_ATOMIC_OP_BAND] = {.whole = t.whole & v.whole},
        [ROFI_ATOMIC_OP_LXOR] = whole(truth(t) != truth(v)),
        [ROFI_ATOMIC_OP_BXOR] = {.whole = t.whole ^ v.whole},
        [ROFI_ATOMIC_OP_READ] = t,
        [ROFI_ATOMIC_OP_CSWAP] = equal(c, t) ? v : t,
        [ROFI_ATOMIC_OP_CSWAP_NE] = !equal(c, t) ? v : t,
        [ROFI_ATOMIC_OP_CSWAP_LE] = less(c, t) || equal(c, t) ? v : t,
        [ROFI_ATOMIC_OP_CSWAP_LT] = less(c, t) ? v : t,
        [ROFI_ATOMIC_OP_CSWAP_GE] = less(t, c) || equal(c, t) ? v : t,
        [ROFI_ATOMIC_OP_CSWAP_GT] = less(t, c) ? v : t,
        [ROFI_ATOMIC_OP_MSWAP] = {.whole = (v.whole & c.whole) | (t.whole & ~c.whole)},
        [ROFI_ATOMIC_OP_WRITE] = v,
    };

    return results[op];
}

void reference_apply(void *target, const void *value, const void *compare, size_t count,
                     rofi_datatype_t type, rofi_atomic_op_t op)
{
    size_t size = element_size(type);

    for (size_t at = 0; at < count * size; at += size) {
        struct number t = load((char *)target + at, type), v = load((const char *)value + at, type);
        struct number c = compare ? load((const char *)compare + at, type) : v;

        store((char *)target + at, type, combine(t, v, c, type, op));
    }
}

void start_atomic(void *target, const void *value, const void *compare, void *result, size_t count,
                  rofi_datatype_t type, rofi_atomic_op_t op, unsigned pe)
{
    if (op == ROFI_ATOMIC_OP_READ)
        value = NULL;
    if (takes_compare(op))
        OK(rofi_compare_atomic(target, value, compare, result, count, type, op, pe));
    else if (result)
        OK(rofi_atomic_fetch(target, value, result, count, type, op, pe));
    else
        OK(rofi_atomic_op(target, value, count, type, op, pe));
}
