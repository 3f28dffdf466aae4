#include "core/dtype.h"
#include "io/array.h"
#include "io/json.h"
#include "prof/diff.h"

#include <math.h>

static uint64_t sign_bit(sb_dtype dtype) { return (uint64_t)1 << (8 * sb_dtype_size(dtype) - 1); }

/* A real element is both of its parts. */
static uint64_t bits_at(const sb_tensor *tensor, int64_t i, int part) {
    const int size = (int)sb_dtype_size(sb_part_dtype(tensor->dtype));
    const int64_t at = sb_is_complex(tensor->dtype) ? 2 * i + part : i;
    return io_little_endian((const unsigned char *)tensor->data + at * size, size);
}

static double float_value(sb_dtype dtype, uint64_t bits) {
    const int fraction_bits = sb_facts_of(dtype)->fraction_bits;
    const int top = (int)(sb_infinity_bits(dtype) >> fraction_bits);
    const int exponent = (int)(bits >> fraction_bits) & top;
    const uint64_t one = (uint64_t)1 << fraction_bits, fraction = bits & (one - 1);
    const double magnitude =
        exponent == top ? (fraction ? NAN : INFINITY)
        : exponent      ? ldexp((double)(one + fraction), exponent - top / 2 - fraction_bits)
                        : ldexp((double)fraction, 1 - top / 2 - fraction_bits);
    return bits & sign_bit(dtype) ? -magnitude : magnitude;
}

/* Neighbouring values are 1 apart, and the two zeros are 0 apart. */
static int64_t position_of(sb_dtype dtype, uint64_t bits) {
    const uint64_t sign = sign_bit(dtype);
    if (sb_is_float(dtype))
        return bits & sign ? -(int64_t)(bits & ~sign) : (int64_t)bits;
    return sb_is_signed_integer(dtype) ? (int64_t)((bits ^ sign) - sign) : (int64_t)bits;
}

/* NaN if either is. */
static double distance(sb_dtype dtype, uint64_t a, uint64_t b) {
    if (sb_is_float(dtype) && (isnan(float_value(dtype, a)) || isnan(float_value(dtype, b))))
        return NAN;
    const int64_t from = position_of(dtype, a), to = position_of(dtype, b);
    return (double)(from < to ? (uint64_t)to - (uint64_t)from : (uint64_t)from - (uint64_t)to);
}

static json_t *distance_json(double ulp) {
    return isnan(ulp) ? json_null() : ulp < 0x1p53 ? json_integer((json_int_t)ulp) : json_real(ulp);
}

/* As text, since JSON has no infinity and its readers round long integers. */
static json_t *value_json(const sb_tensor *tensor, int64_t i) {
    const sb_dtype dtype = sb_part_dtype(tensor->dtype);
    if (!sb_is_float(dtype))
        return json_sprintf("%" PRId64, position_of(dtype, bits_at(tensor, i, 0)));
    const double re = float_value(dtype, bits_at(tensor, i, 0)),
                 im = float_value(dtype, bits_at(tensor, i, 1));
    if (!sb_is_complex(tensor->dtype))
        return json_string(prof_exact_number(re, dtype != SB_F64).text);
    return json_sprintf("%s%c%sj", prof_exact_number(re, dtype != SB_F64).text,
                        signbit(im) ? '-' : '+', prof_exact_number(fabs(im), dtype != SB_F64).text);
}

/* Of complex elements, that of the parts that are further apart. */
static double distance_at(const sb_tensor *a, const sb_tensor *b, int64_t i) {
    const double re = distance(sb_part_dtype(a->dtype), bits_at(a, i, 0), bits_at(b, i, 0)),
                 im = distance(sb_part_dtype(a->dtype), bits_at(a, i, 1), bits_at(b, i, 1));
    return isnan(im) || im > re ? im : re;
}

json_t *prof_diff_elements(const sb_tensor *a, const sb_tensor *b) {
    const int64_t count = sb_tensor_count(a);
    int64_t first = 0, differing = 0;
    double greatest = NAN;
    for (int64_t i = count - 1; i >= 0; i--) {
        if (bits_at(a, i, 0) == bits_at(b, i, 0) && bits_at(a, i, 1) == bits_at(b, i, 1))
            continue;
        first = i;
        differing++;
        greatest = fmax(greatest, distance_at(a, b, i));
    }
    sb_tensor index = *a;
    for (int64_t axis = a->rank - 1, rest = first; axis >= 0; rest /= a->shape[axis--])
        index.shape[axis] = rest % a->shape[axis];
    return json_pack("{s:o,s:[o,o],s:o,s:I,s:I,s:o}", "index", io_json_shape(&index), "values",
                     value_json(a, first), value_json(b, first), "ulp",
                     distance_json(distance_at(a, b, first)), "differing", (json_int_t)differing,
                     "count", (json_int_t)count, "max_ulp", distance_json(greatest));
}
