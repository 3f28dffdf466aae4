/* The rules for rows that run along sharded dims. Each written step of a definition rounds on its
 * own, so these are those steps, as sharded operators in the working type. */
#include "dist/sharded/call.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* After a failure the steps do nothing, so that a rule reads as its formula. */
typedef struct formula {
    dist_job *job;
    sb_status status;
    sb_dtype working;
    int64_t dims[SB_MAX_RANK];
    sb_attr along_rows[2];
} formula;

static void begin(formula *f, dist_job *job, const dist_call *call) {
    *f = (formula){job, SB_OK, .working = dist_working_type_of(call)};
    int count = 0;
    for (int dim = 0; dim < call->inputs[0]->stack.rank; dim++)
        if (dist_inner_dims(call, 0) >> dim & 1 &&
            (call->outputs->rank != call->inputs[0]->stack.rank || !(call->sliceable >> dim & 1)))
            f->dims[count++] = dim;
    f->along_rows[0] = sb_attr_ints("axis", f->dims, count);
    f->along_rows[1] = sb_attr_int("keepdims", 1);
}

static dist_tensor *step(formula *f, const char *name, sb_dtype dtype, int attr_count,
                         const dist_tensor *const *inputs) {
    dist_tensor *made = NULL;
    if (f->status == SB_OK)
        f->status = dist_step(f->job, name, inputs, f->along_rows, attr_count, (int)dtype, &made);
    return made;
}

#define AS(f, dtype, name, ...) step(f, name, dtype, 0, DIST_INPUTS(__VA_ARGS__))
#define MAP(f, name, ...) AS(f, (f)->working, name, __VA_ARGS__)
#define OVER_ROWS(f, name, x) step(f, name, (f)->working, 2, DIST_INPUTS(x))

static dist_tensor *constant(formula *f, const sb_tensor *value, sb_dtype dtype) {
    dist_tensor *made = NULL;
    if (f->status == SB_OK &&
        (f->status = dist_new_tensor(f->job, &(sb_tensor){.dtype = dtype}, &made)) == SB_OK &&
        (f->status = dist_allocate(made)) == SB_OK)
        f->status = dist_copy(value, &made->shown.local, &f->job->options);
    return made;
}

sb_status dist_softmax(dist_job *job, dist_call *call, dist_tensor **output) {
    const sb_dtype dtype = call->outputs->dtype;
    const dist_tensor *x = call->inputs[0];
    formula f;
    begin(&f, job, call);
    const dist_tensor *d = MAP(&f, "sub", x, OVER_ROWS(&f, "max", x)), *e = MAP(&f, "exp", d),
                      *sum = OVER_ROWS(&f, "sum", e);
    *output = strcmp(call->name, "softmax") ? AS(&f, dtype, "sub", d, MAP(&f, "log", sum))
                                            : AS(&f, dtype, "mul", e, MAP(&f, "rcp", sum));
    return f.status;
}

static dist_tensor *number(formula *f, double value) {
    return constant(f, &(sb_tensor){.data = &value, .dtype = SB_F64}, f->working);
}

/* Whether every row can do without rescaling. Each rank gets the same answer. */
static bool are_ordinary(formula *f, const dist_tensor *mean, const dist_tensor *variance,
                         const dist_tensor *under_root) {
    const bool is_f32 = f->working == SB_F32;
    const dist_tensor *spread =
        MAP(f, "mul", MAP(f, "sqrt", variance), number(f, is_f32 ? 0x1p12 : 0x1p26));
    const dist_tensor *holds = AS(f, SB_BOOL, "less_equal", MAP(f, "abs", mean), spread);
    const dist_tensor *least = number(f, is_f32 ? FLT_MIN : DBL_MIN);
    holds = AS(f, SB_U8, "mul", holds, AS(f, SB_BOOL, "less_equal", least, under_root));
    holds = AS(f, SB_U8, "mul", holds, AS(f, SB_BOOL, "less", under_root, number(f, INFINITY)));
    const dist_tensor *all = AS(f, SB_U8, "min", holds);
    if (f->status == SB_OK)
        f->status = dist_resolve(f->job, all, &all);
    return f->status != SB_OK || *(const uint8_t *)all->shown.local.data;
}

sb_status dist_norm(dist_job *job, dist_call *call, dist_tensor **output) {
    const dist_tensor *d = call->inputs[0];
    const bool centres = !strcmp(call->name, "layer_norm");
    double eps;
    formula f;
    begin(&f, job, call);
    SB_TRY(dist_scalar(job, call, "eps", &eps));
    /* The operator knows whether such an eps is valid. */
    if (!(eps >= 0 && eps < 0x1p127))
        return dist_apply_sliced(job, call, output);
    const dist_tensor *mean = centres ? OVER_ROWS(&f, "mean", d) : number(&f, 0);
    if (centres)
        d = MAP(&f, "sub", d, mean);
    const dist_tensor *variance = OVER_ROWS(&f, "mean", MAP(&f, "mul", d, d));
    const dist_tensor *under_root = MAP(&f, "add", variance, number(&f, eps));
    /* Rescaling is rare, so it is left to the operator, on whole rows. */
    if (!are_ordinary(&f, mean, variance, under_root))
        return dist_apply_sliced(job, call, output);
    const dist_tensor *operands[] = {MAP(&f, "rsqrt", under_root), call->inputs[1],
                                     call->inputs[2]};
    for (int i = 0; i < call->input_count && i < SB_COUNT(operands); i++)
        d = *output = AS(&f, i + 1 == call->input_count ? call->outputs->dtype : f.working,
                         i < 2 ? "mul" : "add", d, operands[i]);
    return f.status;
}

/* Each element's index in its row. It is sharded as x is along the rows, and has no other dims. */
static dist_tensor *indices_of(formula *f, const dist_tensor *x, int64_t *length) {
    const int count = f->along_rows->count;
    sb_tensor whole = {.dtype = SB_I64, .rank = x->stack.rank};
    dist_tensor *made = NULL;
    for (int dim = 0; dim < whole.rank; dim++)
        whole.shape[dim] = 1;
    for (int i = 0; i < count; i++)
        whole.shape[f->dims[i]] = x->stack.shape[f->dims[i]];
    *length = sb_tensor_count(&whole);
    if (f->status != SB_OK || (f->status = dist_new_tensor(f->job, &whole, &made)) != SB_OK)
        return NULL;
    for (int i = 0; i < count; i++)
        dist_shard_like(made, (int)f->dims[i], x, (int)f->dims[i]);
    if ((f->status = dist_allocate(made)) != SB_OK)
        return NULL;
    const sb_sharded *shown = &made->shown;
    const int64_t elements = sb_tensor_count(&shown->local);
    for (int64_t at = 0; at < elements; at++) {
        int64_t index = 0;
        for (int i = 0; i < count; i++) {
            const int64_t dim = f->dims[i];
            index +=
                (at / shown->local.strides[dim] % shown->local.shape[dim] + shown->offsets[dim]) *
                shown->whole.strides[dim];
        }
        ((int64_t *)shown->local.data)[at] = index;
    }
    return made;
}

/* The least index among the NaNs, or if there is none, among the elements equal to the extreme. */
sb_status dist_argument(dist_job *job, dist_call *call, dist_tensor **output) {
    int64_t length;
    formula f;
    begin(&f, job, call);
    if (call->outputs->dtype != SB_I64) /* which the operator refuses */
        return dist_apply_sliced(job, call, output);
    const dist_tensor *indices = indices_of(&f, call->inputs[0], &length),
                      *none = constant(&f, &(sb_tensor){.data = &length, .dtype = SB_I64}, SB_I64),
                      *x = MAP(&f, "cast", call->inputs[0]),
                      *extreme = OVER_ROWS(&f, call->name + strlen("arg"), x),
                      *is_extreme = AS(&f, SB_BOOL, "equal", x, extreme),
                      *is_nan = AS(&f, SB_BOOL, "not_equal", x, x),
                      *candidates = AS(&f, SB_I64, "where", is_nan, indices,
                                       AS(&f, SB_I64, "where", is_extreme, indices, none));
    SB_TRY(f.status);
    return dist_step(job, "min", DIST_INPUTS(candidates), call->attrs, call->attr_count, SB_I64,
                     output);
}
