/* A tensor product as a call of `contract`. */
#include "simd/half.h"
#include "tapp/tapp.h"

#include <stdlib.h>
#include <string.h>

enum { A, B, C, D, TENSOR_COUNT };

typedef struct operand {
    sb_tensor tensor;
    int64_t indices[SB_MAX_RANK];
} operand;

typedef struct product {
    TAPP_error fault;
    operand operands[TENSOR_COUNT];
    bool conjugates[TENSOR_COUNT];
    bool needs_f64;
    bool sums_in_f64; /* by request, which no tensor core can serve */
    char spec[3 * SB_MAX_RANK + 4];
} product;

static bool is_wide(const sb_tensor *x) { return x->dtype == SB_F64 || x->dtype == SB_C128; }

static int mode_of(const operand *in, int64_t index) {
    for (int mode = 0; mode < in->tensor.rank; mode++)
        if (in->indices[mode] == index)
            return mode;
    return -1;
}

static bool extents_differ(const operand *x, const operand *y) {
    for (int mode = 0; mode < x->tensor.rank; mode++) {
        const int other = mode_of(y, x->indices[mode]);
        if (other >= 0 && x->tensor.shape[mode] != y->tensor.shape[other])
            return true;
    }
    return false;
}

static TAPP_error check_indices(const operand *all) {
    static const struct {
        int x, y;
        tapp_code code;
    } pairs[] = {{A, A, TAPP_EXTENTS_AA}, {A, B, TAPP_EXTENTS_AB}, {A, D, TAPP_EXTENTS_AD},
                 {B, B, TAPP_EXTENTS_BB}, {B, D, TAPP_EXTENTS_BD}, {D, D, TAPP_EXTENTS_DD}};
    const operand *c = &all[C], *d = &all[D];
    for (int mode = 0; mode < d->tensor.rank; mode++)
        if (mode_of(&all[A], d->indices[mode]) < 0 && mode_of(&all[B], d->indices[mode]) < 0)
            return TAPP_INDEX_ONLY_IN_D;
    for (int i = 0; i < SB_COUNT(pairs); i++)
        if (extents_differ(&all[pairs[i].x], &all[pairs[i].y]))
            return pairs[i].code;
    if (c->tensor.rank != d->tensor.rank)
        return TAPP_MODES_CD;
    if (memcmp(c->indices, d->indices, (size_t)d->tensor.rank * sizeof(int64_t)) != 0)
        return TAPP_INDICES_CD;
    return extents_differ(c, d) ? TAPP_EXTENTS_CD : TAPP_OK;
}

/* An einsum's output cannot repeat a label. */
static void take_diagonals(operand *x) {
    const operand whole = *x;
    x->tensor.rank = 0;
    for (int mode = 0; mode < whole.tensor.rank; mode++) {
        int kept = mode_of(x, whole.indices[mode]);
        if (kept < 0) {
            kept = x->tensor.rank++;
            x->indices[kept] = whole.indices[mode];
            x->tensor.shape[kept] = whole.tensor.shape[mode];
            x->tensor.strides[kept] = 0;
        }
        x->tensor.strides[kept] =
            (int64_t)((uint64_t)x->tensor.strides[kept] + (uint64_t)whole.tensor.strides[mode]);
    }
}

/* An index's letter is its first mode: small in A, and else capital in B. */
static char *spell(char *to, const operand *all, int which) {
    for (int mode = 0; mode < all[which].tensor.rank; mode++) {
        const int64_t index = all[which].indices[mode];
        const int in_a = mode_of(&all[A], index);
        *to++ = (char)(in_a >= 0 ? 'a' + in_a : 'A' + mode_of(&all[B], index));
    }
    return to;
}

static void prepare(product *made) {
    operand *all = made->operands;
    if ((made->fault = check_indices(all)))
        return;
    take_diagonals(&all[C]);
    take_diagonals(&all[D]);
    char *end = spell(made->spec, all, A);
    *end++ = ',';
    end = spell(end, all, B);
    *end++ = '-';
    *end++ = '>';
    spell(end, all, D);
}

TAPP_error
TAPP_create_tensor_product(TAPP_tensor_product *result, TAPP_handle handle, TAPP_element_op op_a,
                           TAPP_tensor_info a, const int64_t *indices_a, TAPP_element_op op_b,
                           TAPP_tensor_info b, const int64_t *indices_b, TAPP_element_op op_c,
                           TAPP_tensor_info c, const int64_t *indices_c, TAPP_element_op op_d,
                           TAPP_tensor_info d, const int64_t *indices_d, TAPP_prectype precision) {
    const TAPP_element_op ops[] = {op_a, op_b, op_c, op_d};
    const TAPP_tensor_info infos[] = {a, b, c, d};
    const int64_t *const indices[] = {indices_a, indices_b, indices_c, indices_d};
    (void)handle;
    if (precision < TAPP_DEFAULT_PREC || precision > TAPP_BF16BF16_ACCUM_F32)
        return TAPP_REFUSE("there is no precision %d", precision);
    const bool sums_in_f64 = precision == TAPP_F64F64_ACCUM_F64;
    product made = {.needs_f64 = sums_in_f64, .sums_in_f64 = sums_in_f64};
    for (int i = 0; i < TENSOR_COUNT; i++) {
        const sb_tensor *tensor = tapp_object(infos[i]);
        if (!tensor || (tensor->rank && !indices[i]))
            return TAPP_REFUSE("the description of %c is 0, or its indices are NULL", 'A' + i);
        if (ops[i] != TAPP_IDENTITY && ops[i] != TAPP_CONJUGATE)
            return TAPP_REFUSE("there is no element operation %d", ops[i]);
        made.operands[i].tensor = *tensor;
        for (int mode = 0; mode < tensor->rank; mode++)
            made.operands[i].indices[mode] = indices[i][mode];
        made.conjugates[i] = ops[i] == TAPP_CONJUGATE;
        made.needs_f64 |= is_wide(tensor);
    }
    prepare(&made);
    return tapp_create(result, &made, sizeof made);
}

TAPP_error TAPP_destroy_tensor_product(TAPP_tensor_product plan) {
    free(tapp_object(plan));
    return TAPP_OK;
}

static void read_scale(const void *from, sb_dtype dtype, double parts[2]) {
    parts[1] = dtype == SB_C64    ? ((const float *)from)[1]
               : dtype == SB_C128 ? ((const double *)from)[1]
                                  : 0;
    parts[0] = dtype == SB_F16                      ? sb_from_f16(*(const uint16_t *)from)
               : dtype == SB_BF16                   ? sb_from_bf16(*(const uint16_t *)from)
               : dtype == SB_F32 || dtype == SB_C64 ? *(const float *)from
                                                    : *(const double *)from;
}

/* One f64 operand makes all the arithmetic f64. `memory` is the caller's to free. */
static sb_status widen(sb_tensor *x, const sb_options *options, void **memory) {
    const sb_tensor narrow = *x;
    SB_TRY(sb_tensor_init(x, NULL, narrow.dtype == SB_C64 ? SB_C128 : SB_F64, narrow.rank,
                          narrow.shape));
    SB_TRY(sb_device_alloc(SB_CPU, sb_tensor_bytes(x), memory));
    x->data = *memory;
    return sb_call("cast", (const sb_tensor *[]){&narrow, x}, 2, NULL, 0, options, NULL);
}

/* Conjugating the result is conjugating everything that it is made of. */
static sb_status contract(const product *self, sb_tensor *tensors, const double alpha[2],
                          const double beta[2]) {
    const bool flips = self->conjugates[D];
    const int inputs = tensors[C].data ? 3 : 2;
    int64_t conjugated[3];
    int count = 0;
    for (int i = 0; i < inputs; i++)
        if (self->conjugates[i] != flips)
            conjugated[count++] = i;
    const sb_attr attrs[] = {sb_attr_text("spec", self->spec),
                             sb_attr_ints("conj", conjugated, count),
                             sb_attr_scalar("alpha", alpha[0]),
                             sb_attr_scalar("beta", beta[0]),
                             sb_attr_scalar("alpha_imag", flips ? -alpha[1] : alpha[1]),
                             sb_attr_scalar("beta_imag", flips ? -beta[1] : beta[1])};
    sb_options options = SB_OPTIONS_INIT;
    options.device = SB_CPU;
    if (self->sums_in_f64)
        options.arithmetic = SB_ARITHMETIC_IEEE;
    void *memory = NULL;
    const int smaller = sb_tensor_count(&tensors[B]) < sb_tensor_count(&tensors[A]);
    bool widens = self->needs_f64 && !is_wide(&tensors[D]);
    for (int i = 0; i < inputs; i++)
        widens &= !is_wide(&tensors[i]);
    sb_status status = widens ? widen(&tensors[smaller], &options, &memory) : SB_OK;
    const sb_tensor *const operands[] = {&tensors[A], &tensors[B], &tensors[inputs == 3 ? C : D],
                                         &tensors[D]};
    if (status == SB_OK)
        status = sb_call("contract", operands, inputs + 1, attrs, SB_COUNT(attrs), &options, NULL);
    sb_device_free(SB_CPU, memory);
    return status;
}

TAPP_error TAPP_execute_product(TAPP_tensor_product plan, TAPP_executor executor,
                                TAPP_status *status, const void *alpha, const void *a,
                                const void *b, const void *beta, const void *c, void *d) {
    const product *self = tapp_object(plan);
    const void *const data[] = {a, b, c, d};
    (void)executor;
    if (status)
        *status = 0;
    if (!self || !alpha || !beta)
        return TAPP_REFUSE("the product is 0, or alpha or beta is NULL");
    TAPP_TRY(self->fault);
    sb_tensor tensors[TENSOR_COUNT];
    for (int i = 0; i < TENSOR_COUNT; i++) {
        tensors[i] = self->operands[i].tensor;
        tensors[i].data = (void *)data[i];
    }
    double scales[2][2];
    read_scale(alpha, tensors[D].dtype, scales[0]);
    read_scale(beta, tensors[D].dtype, scales[1]);
    if (scales[1][0] == 0 && scales[1][1] == 0)
        tensors[C].data = NULL;
    else if (!c && sb_tensor_count(&tensors[C]))
        return TAPP_NO_C;
    const sb_status outcome = contract(self, tensors, scales[0], scales[1]);
    if (outcome == SB_ERROR_INVALID && strstr(sb_last_error(), "let elements overlap"))
        return TAPP_ALIASING_IN_D;
    return tapp_code_of(outcome);
}

TAPP_error TAPP_execute_batched_product(TAPP_tensor_product plan, TAPP_executor executor,
                                        TAPP_status *status, int count, const void *alpha,
                                        const void **a, const void **b, const void *beta,
                                        const void **c, void **d) {
    if (status)
        *status = 0;
    if (count < 0 || (count && (!a || !b || !d)))
        return TAPP_REFUSE("a batch needs a count of 0 or more, and lists of A, B and D");
    for (int i = 0; i < count; i++)
        TAPP_TRY(TAPP_execute_product(plan, executor, NULL, alpha, a[i], b[i], beta,
                                      c ? c[i] : NULL, d[i]));
    return TAPP_OK;
}
