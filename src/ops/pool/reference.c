#include "core/reference.h"
#include "ops/pool/pool.h"

/* The real elements under one output, which are numbered in row-major order. */
typedef struct elements {
    const sb_tensor *x;
    sb_work work;
    int64_t first[SB_MAX_RANK], lengths[SB_MAX_RANK], steps[SB_MAX_RANK]; /* by axis of x */
    int64_t count, padded_count;
} elements;

static void add_sliding_axis(elements *under, int axis, const sb_window_axis *along,
                             int64_t output) {
    int64_t real = 0, padded = 0;
    for (int64_t tap = 0; tap < along->kernel; tap++) {
        const int64_t at = output * along->stride - along->padding + tap * along->dilation;
        if (at >= 0 && at < along->length && real++ == 0)
            under->first[axis] = at;
        padded += at < along->length + along->padding;
    }
    under->lengths[axis] = real;
    under->steps[axis] = along->dilation;
    under->padded_count *= padded;
}

static void add_adaptive_axis(elements *under, int axis, const sb_window_axis *along,
                              int64_t output) {
    const __int128 length = along->length, size = along->outputs;
    under->first[axis] = (int64_t)(output * length / size);
    under->lengths[axis] =
        (int64_t)(((output + 1) * length + size - 1) / size) - under->first[axis];
    under->steps[axis] = 1;
}

static elements find_elements(const sb_problem *problem, const sb_window *window,
                              const int64_t *output) {
    const sb_tensor *x = problem->operands[0];
    elements under = {x, sb_pool_work(problem), {output[0], output[1]}, {1, 1}, {0}, 1, 1};
    for (int axis = 2; axis < x->rank; axis++) {
        const sb_window_axis *along = &window->axis[SB_WINDOW_AXES - x->rank + axis];
        (window->adaptive ? add_adaptive_axis : add_sliding_axis)(&under, axis, along,
                                                                  output[axis]);
        under.count *= under.lengths[axis];
    }
    return under;
}

static void locate(const elements *under, int64_t number, int64_t *index) {
    sb_unravel(number, under->x->rank, under->lengths, index);
    for (int axis = 0; axis < under->x->rank; axis++)
        index[axis] = under->first[axis] + index[axis] * under->steps[axis];
}

static sb_number element(const void *context, int64_t number) {
    const elements *under = context;
    int64_t index[SB_MAX_RANK];
    locate(under, number, index);
    return sb_element_read(under->x, index, under->work);
}

static void write_largest(const elements *under, bool as_index, const sb_tensor *out,
                          const int64_t *output) {
    int64_t best = 0, index[SB_MAX_RANK], flat = 0;
    for (int64_t i = 1; i < under->count; i++)
        if (sb_numbers_first_extreme((sb_number[]){element(under, best), element(under, i)}, 2,
                                     true))
            best = i;
    locate(under, best, index);
    for (int axis = 2; axis < under->x->rank; axis++)
        flat = flat * under->x->shape[axis] + index[axis];
    if (as_index)
        sb_element_write(out, output, (sb_number){.work = SB_WORK_I64, .integer = flat});
    else
        sb_element_copy(out, output, under->x, index);
}

static sb_number average(const elements *under, const sb_pool_call *call) {
    const int64_t n = call->divisor         ? call->divisor
                      : call->count_padding ? under->padded_count
                                            : under->count;
    return sb_number_divide(sb_number_sum(under->work, element, under, under->count),
                            sb_number_of(under->work, (double)n));
}

sb_status sb_pool_reference(const sb_problem *problem) {
    const sb_tensor *out = sb_output(problem);
    sb_pool_call call;
    sb_window window;
    SB_TRY(sb_read_pool(problem, &call, &window));
    for (int64_t flat = 0, output[SB_MAX_RANK]; flat < sb_tensor_count(out); flat++) {
        sb_unravel(flat, out->rank, out->shape, output);
        const elements under = find_elements(problem, &window, output);
        if (call.kind < SB_AVG_POOL)
            write_largest(&under, call.kind == SB_MAX_POOL_INDICES, out, output);
        else
            sb_element_write(out, output, average(&under, &call));
    }
    return SB_OK;
}
