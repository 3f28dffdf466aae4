#include "core/reference.h"

#include "core/packed.h"

#include <math.h>
#include <string.h>

/* Rounding an f64 sum, difference, product, quotient or root of f32 values to f32 gives the
 * correctly rounded f32 result, since f64 has more than twice the digits. */
sb_number sb_number_of(sb_work work, double value) {
    if (work == SB_WORK_I64)
        return (sb_number){.work = work, .integer = (int64_t)value};
    return (sb_number){.work = work, .real = work == SB_WORK_F32 ? (float)value : value};
}

static sb_number result(sb_work work, double real, uint64_t wrapped) {
    if (work == SB_WORK_I64)
        return (sb_number){.work = work, .integer = (int64_t)wrapped};
    return sb_number_of(work, real);
}

sb_number sb_number_add(sb_number a, sb_number b) {
    return result(a.work, a.real + b.real, (uint64_t)a.integer + (uint64_t)b.integer);
}

sb_number sb_number_subtract(sb_number a, sb_number b) {
    return result(a.work, a.real - b.real, (uint64_t)a.integer - (uint64_t)b.integer);
}

sb_number sb_number_multiply(sb_number a, sb_number b) {
    return result(a.work, a.real * b.real, (uint64_t)a.integer * (uint64_t)b.integer);
}

sb_number sb_number_divide(sb_number a, sb_number b) {
    return sb_number_of(a.work, a.real / b.real);
}

sb_number sb_number_fma(sb_number a, sb_number b, sb_number c) {
    if (a.work == SB_WORK_I64)
        return sb_number_add(sb_number_multiply(a, b), c);
    if (a.work == SB_WORK_F32)
        return sb_number_of(a.work, fmaf((float)a.real, (float)b.real, (float)c.real));
    return sb_number_of(a.work, fma(a.real, b.real, c.real));
}

bool sb_number_less(sb_number a, sb_number b) {
    return a.work == SB_WORK_I64 ? a.integer < b.integer : a.real < b.real;
}

bool sb_number_equal(sb_number a, sb_number b) {
    return a.work == SB_WORK_I64 ? a.integer == b.integer : a.real == b.real;
}

static bool below(sb_number a, sb_number b) {
    return sb_number_less(a, b) || (sb_number_equal(a, b) && signbit(a.real));
}

sb_number sb_number_maximum(sb_number a, sb_number b) {
    return isnan(b.real) || below(a, b) ? b : a;
}

sb_number sb_number_minimum(sb_number a, sb_number b) {
    return isnan(b.real) || below(b, a) ? b : a;
}

sb_number sb_number_tree(sb_number (*join)(sb_number, sb_number),
                         sb_number (*term)(const void *context, int64_t i), const void *context,
                         int64_t first, int64_t count) {
    if (count == 1)
        return term(context, first);
    int64_t half = 1;
    while (2 * half < count)
        half *= 2;
    return join(sb_number_tree(join, term, context, first, half),
                sb_number_tree(join, term, context, first + half, count - half));
}

sb_number sb_number_sum(sb_work work, sb_number (*term)(const void *context, int64_t i),
                        const void *context, int64_t count) {
    const sb_number zero = sb_number_of(work, 0);
    return count ? sb_number_add(sb_number_tree(sb_number_add, term, context, 0, count), zero)
                 : zero;
}

static sb_number array_term(const void *context, int64_t i) {
    return ((const sb_number *)context)[i];
}

sb_number sb_numbers_sum(sb_work work, const sb_number *x, int64_t count) {
    return sb_number_sum(work, array_term, x, count);
}

sb_number sb_numbers_maximum(const sb_number *x, int64_t count) {
    return sb_number_tree(sb_number_maximum, array_term, x, 0, count);
}

int64_t sb_numbers_first_extreme(const sb_number *x, int64_t count, bool largest) {
    int64_t best = 0;
    for (int64_t i = 1; i < count && !isnan(x[best].real); i++)
        if (isnan(x[i].real) ||
            (largest ? sb_number_less(x[best], x[i]) : sb_number_less(x[i], x[best])))
            best = i;
    return best;
}

void sb_label_positions(const sb_labels *labels, const sb_term *term, int64_t flat,
                        int64_t *position) {
    for (int axis = term->rank - 1; axis >= 0; axis--) {
        position[term->labels[axis]] = flat % labels->lengths[term->labels[axis]];
        flat /= labels->lengths[term->labels[axis]];
    }
}

void sb_term_index(const sb_term *term, const int64_t *position, int64_t *index) {
    for (int axis = 0; axis < term->rank; axis++)
        index[axis] = position[term->labels[axis]];
}

void sb_unravel(int64_t flat, int rank, const int64_t *shape, int64_t *index) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        index[axis] = flat % shape[axis];
        flat /= shape[axis];
    }
}

void *sb_element_at(const sb_tensor *tensor, const int64_t *index) {
    char *data = tensor->data;
    int64_t offset = 0;
    if (tensor->format == SB_PACKED)
        return data + sb_packed_offset(tensor->dtype, tensor->shape[1],
                                       tensor->shape[0] > 1 ? index[0] : 0,
                                       tensor->shape[1] > 1 ? index[1] : 0);
    for (int axis = 0; axis < tensor->rank; axis++)
        offset += tensor->shape[axis] > 1 ? index[axis] * tensor->strides[axis] : 0;
    return data + offset * sb_element_bytes(tensor->dtype);
}

/* ---- The 16-bit floats, by their number of fraction bits ---- */

static int fraction_bits(sb_dtype dtype) { return dtype == SB_F16 ? 10 : 7; }
static int infinity_bits(int fraction) { return 0x7fff >> fraction << fraction; }
static int exponent_bias(int fraction) { return (1 << (14 - fraction)) - 1; }

static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The pattern of infinity decodes as the next power of two, which is where rounding sees it. */
static double magnitude_of(int bits, int fraction) {
    const int exponent = bits >> fraction, digits = bits & ((1 << fraction) - 1);
    return (exponent ? digits + (1 << fraction) : digits) *
           power_of_two((exponent ? exponent : 1) - exponent_bias(fraction) - fraction);
}

static double widen(uint16_t bits, int fraction) {
    const int magnitude = bits & 0x7fff, infinity = infinity_bits(fraction);
    const double value = magnitude > infinity    ? NAN
                         : magnitude == infinity ? INFINITY
                                                 : magnitude_of(magnitude, fraction);
    return bits & 0x8000 ? -value : value;
}

/* Bisects for the two neighbours, and takes the nearer one, or the even one in a tie. */
static uint16_t narrow(double value, int fraction) {
    int low = 0, high = infinity_bits(fraction);
    if (isnan(value))
        return (uint16_t)(high | 1 << (fraction - 1));
    const double size = signbit(value) ? -value : value;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        *(magnitude_of(middle, fraction) <= size ? &low : &high) = middle;
    }
    const double tie = (magnitude_of(low, fraction) + magnitude_of(high, fraction)) / 2;
    const int nearest = size < tie || (size == tie && low % 2 == 0) ? low : high;
    return (uint16_t)(nearest | (signbit(value) ? 0x8000 : 0));
}

/* ---- Reading and writing ---- */

sb_number sb_element_read(const sb_tensor *tensor, const int64_t *index, sb_work work) {
    const void *at = sb_element_at(tensor, index);
    if (tensor->dtype == SB_F32)
        return sb_number_of(work, *(const float *)at);
    if (tensor->dtype == SB_F64)
        return sb_number_of(work, *(const double *)at);
    if (sb_is_float(tensor->dtype))
        return sb_number_of(work, widen(*(const uint16_t *)at, fraction_bits(tensor->dtype)));
    const int64_t value = sb_read_integer(at, tensor->dtype, 0);
    return result(work, work == SB_WORK_F32 ? (float)value : (double)value, (uint64_t)value);
}

/* An integer as an f64 that rounds to a narrower float just as the integer would: its lowest
 * digits, where they would not fit, only matter for being zero or not. */
static double integer_for_narrowing(int64_t value) {
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    if (size >> 53 && size % 4096)
        size = size - size % 4096 + 2048;
    return value < 0 ? -(double)size : (double)size;
}

static int64_t saturate(double value, sb_dtype dtype) {
    const bool is_signed = sb_is_signed_integer(dtype);
    const int digits = 8 * sb_element_bytes(dtype) - is_signed;
    const int64_t highest = (int64_t)(((uint64_t)1 << digits) - 1);
    const int64_t lowest = is_signed ? -highest - 1 : 0;
    if (isnan(value))
        return 0;
    return value >= power_of_two(digits) ? highest
           : value <= (double)lowest     ? lowest
                                         : (int64_t)value;
}

void sb_element_write(const sb_tensor *tensor, const int64_t *index, sb_number value) {
    const sb_dtype dtype = tensor->dtype;
    double real = value.real;
    if (value.work == SB_WORK_I64)
        real = dtype == SB_F64 ? (double)value.integer : integer_for_narrowing(value.integer);

    uint64_t bits = 0; /* little-endian, so its first bytes are the narrower patterns */
    if (dtype == SB_F32) {
        const float narrowed = isnan(real) ? NAN : (float)real;
        memcpy(&bits, &narrowed, sizeof narrowed);
    } else if (dtype == SB_F64) {
        real = isnan(real) ? (double)NAN : real;
        memcpy(&bits, &real, sizeof real);
    } else if (sb_is_float(dtype)) {
        bits = narrow(real, fraction_bits(dtype));
    } else if (dtype == SB_BOOL) {
        bits = real != 0;
    } else {
        bits = (uint64_t)(value.work == SB_WORK_I64 ? value.integer : saturate(real, dtype));
    }
    memcpy(sb_element_at(tensor, index), &bits, (size_t)sb_element_bytes(dtype));
}

void sb_element_copy(const sb_tensor *to, const int64_t *to_index, const sb_tensor *from,
                     const int64_t *from_index) {
    memmove(sb_element_at(to, to_index), sb_element_at(from, from_index), sb_dtype_size(to->dtype));
}

void sb_tensor_copy(const sb_tensor *to, const sb_tensor *from) {
    const int64_t count = sb_tensor_count(to);
    for (int64_t flat = 0, index[SB_MAX_RANK] = {0}; flat < count; flat++) {
        sb_element_copy(to, index, from, index);
        for (int axis = to->rank - 1; axis >= 0 && ++index[axis] == to->shape[axis]; axis--)
            index[axis] = 0;
    }
}
