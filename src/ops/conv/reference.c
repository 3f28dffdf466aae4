#include "core/reference_dot.h"
#include "ops/conv/conv.h"

/* The dot of one output. */
typedef struct dot {
    sb_conv_call call;
    const sb_tensor *grad; /* NULL for conv itself */
    sb_work work;
    int64_t output[SB_MAX_RANK];
} dot;

static const sb_window_axis *window_axis(const dot *of, int axis) {
    return &of->call.window.axis[SB_WINDOW_AXES - of->call.x->rank + axis];
}

/* The element of x that meets weight[tap] in the forward result's element `at`, or +0 in the
 * padding. */
static sb_number input_at(const dot *of, const int64_t *at, const int64_t *tap) {
    const sb_conv_call *call = &of->call;
    const int64_t group = at[1] / call->outputs;
    int64_t index[SB_MAX_RANK] = {at[0], group * call->inputs + tap[1]};
    for (int axis = 2; axis < call->x->rank; axis++) {
        const sb_window_axis *along = window_axis(of, axis);
        index[axis] = at[axis] * along->stride - along->padding + tap[axis] * along->dilation;
        if (index[axis] < 0 || index[axis] >= along->length)
            return sb_number_of(of->work, 0);
    }
    return sb_element_read(call->x, index, of->work);
}

static int64_t forward_terms(const dot *of) {
    return of->call.inputs * sb_window_taps(&of->call.window);
}

static sb_dot_term forward_term(const void *context, int64_t k) {
    const dot *of = context;
    const sb_tensor *weight = of->call.weight;
    int64_t tap[SB_MAX_RANK];
    sb_unravel(of->output[1] * forward_terms(of) + k, weight->rank, weight->shape, tap);
    return (sb_dot_term){input_at(of, of->output, tap), sb_element_read(weight, tap, of->work)};
}

/* The place in grad, times the stride, from which this tap reaches the output along an axis. */
static int64_t distance(const dot *of, int axis, int64_t tap) {
    const sb_window_axis *along = window_axis(of, axis);
    return of->output[axis] + along->padding - tap * along->dilation;
}

static bool tap_counts(const dot *of, int axis, int64_t tap) {
    return distance(of, axis, tap) % window_axis(of, axis)->stride == 0;
}

static int64_t count_taps(const dot *of, int axis) {
    int64_t count = 0;
    for (int64_t tap = 0; tap < window_axis(of, axis)->kernel; tap++)
        count += tap_counts(of, axis, tap);
    return count;
}

/* The nth tap that counts, from the last one back. */
static int64_t nth_tap(const dot *of, int axis, int64_t nth) {
    for (int64_t tap = window_axis(of, axis)->kernel - 1;; tap--)
        if (tap_counts(of, axis, tap) && nth-- == 0)
            return tap;
}

static int64_t input_gradient_terms(const dot *of) {
    int64_t terms = of->call.outputs;
    for (int axis = 2; axis < of->grad->rank; axis++)
        terms *= count_taps(of, axis);
    return terms;
}

static sb_dot_term input_gradient_term(const void *context, int64_t k) {
    const dot *of = context;
    const sb_conv_call *call = &of->call;
    int64_t at[SB_MAX_RANK] = {of->output[0]}, tap[SB_MAX_RANK] = {0, of->output[1] % call->inputs};
    bool inside = true;
    for (int axis = of->grad->rank - 1; axis >= 2; axis--) {
        const int64_t taps = sb_max(count_taps(of, axis), 1);
        tap[axis] = nth_tap(of, axis, k % taps);
        k /= taps;
        at[axis] = distance(of, axis, tap[axis]) / window_axis(of, axis)->stride;
        inside &= at[axis] >= 0 && at[axis] < of->grad->shape[axis];
    }
    at[1] = tap[0] = of->output[1] / call->inputs * call->outputs + k;
    return (sb_dot_term){inside ? sb_element_read(of->grad, at, of->work)
                                : sb_number_of(of->work, 0),
                         sb_element_read(call->weight, tap, of->work)};
}

static int64_t weight_gradient_terms(const dot *of) {
    return sb_tensor_count(of->grad) / of->grad->shape[1];
}

static sb_dot_term weight_gradient_term(const void *context, int64_t k) {
    const dot *of = context;
    sb_tensor channel = *of->grad;
    channel.shape[1] = 1;
    int64_t at[SB_MAX_RANK];
    sb_unravel(k, channel.rank, channel.shape, at);
    at[1] = of->output[0];
    return (sb_dot_term){sb_element_read(of->grad, at, of->work), input_at(of, at, of->output)};
}

/* The first two inputs are the factors. */
static sb_status write_dots(const sb_problem *problem, dot *of, int64_t (*terms)(const dot *),
                            sb_dot_term_reader *term) {
    const sb_tensor *out = sb_output(problem), *bias = of->call.bias;
    const sb_dtype dtype = problem->operands[0]->dtype;
    const sb_chain_rule rule = {
        sb_arithmetic_for(problem->settings, dtype, problem->operands[1]->dtype), dtype};
    of->work = sb_working_type(problem->operands, problem->input_count + 1);
    for (int64_t flat = 0; flat < sb_tensor_count(out); flat++) {
        sb_unravel(flat, out->rank, out->shape, of->output);
        sb_number result = sb_number_dot(of->work, rule, term, of, terms(of));
        if (bias)
            result = sb_number_add(result, sb_element_read(bias, &of->output[1], of->work));
        sb_element_write(out, of->output, result);
    }
    return SB_OK;
}

sb_status sb_conv_reference(const sb_problem *problem) {
    dot of = {0};
    SB_TRY(sb_read_conv(problem, &of.call));
    return write_dots(problem, &of, forward_terms, forward_term);
}

sb_status sb_conv_input_gradient_reference(const sb_problem *problem) {
    dot of = {.grad = problem->operands[0]};
    SB_TRY(sb_read_conv_gradient(problem, sb_output(problem), &of.call));
    return write_dots(problem, &of, input_gradient_terms, input_gradient_term);
}

sb_status sb_conv_weight_gradient_reference(const sb_problem *problem) {
    dot of = {.grad = problem->operands[0]};
    SB_TRY(sb_read_conv_gradient(problem, sb_output(problem), &of.call));
    return write_dots(problem, &of, weight_gradient_terms, weight_gradient_term);
}
