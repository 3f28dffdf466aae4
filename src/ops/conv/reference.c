#include "core/reference_dot.h"
#include "ops/conv/conv.h"

/* The dot of one output. */
typedef struct dot {
    const sb_conv_call *call;
    sb_work work;
    const int64_t *output;
    int64_t terms;
} dot;

/* The element of x that meets weight[tap], or +0 in the padding. */
static sb_number input_at(const dot *of, const int64_t *tap) {
    const sb_conv_call *call = of->call;
    const int64_t group = of->output[1] / call->outputs;
    int64_t index[SB_MAX_RANK] = {of->output[0], group * call->inputs + tap[1]};
    for (int axis = 2; axis < call->x->rank; axis++) {
        const sb_window_axis *along = &call->window.axis[SB_WINDOW_AXES - call->x->rank + axis];
        index[axis] =
            of->output[axis] * along->stride - along->padding + tap[axis] * along->dilation;
        if (index[axis] < 0 || index[axis] >= along->length)
            return sb_number_of(of->work, 0);
    }
    return sb_element_read(call->x, index, of->work);
}

static sb_dot_term dot_term(const void *context, int64_t k) {
    const dot *of = context;
    const sb_tensor *weight = of->call->weight;
    int64_t tap[SB_MAX_RANK];
    sb_unravel(of->output[1] * of->terms + k, weight->rank, weight->shape, tap);
    return (sb_dot_term){input_at(of, tap), sb_element_read(weight, tap, of->work)};
}

sb_status sb_conv_reference(const sb_problem *problem) {
    const sb_tensor *out = sb_output(problem);
    sb_conv_call call;
    SB_TRY(sb_read_conv(problem, &call));
    int64_t output[SB_MAX_RANK];
    const dot of = {&call, sb_working_type(problem->operands, problem->input_count + 1), output,
                    sb_tensor_count(call.weight) / call.weight->shape[0]};
    const sb_chain_rule rule = {
        sb_arithmetic_for(problem->settings, call.x->dtype, call.weight->dtype), call.x->dtype};
    for (int64_t flat = 0; flat < sb_tensor_count(out); flat++) {
        sb_unravel(flat, out->rank, out->shape, output);
        sb_number result = sb_number_dot(of.work, rule, dot_term, &of, of.terms);
        if (call.bias)
            result = sb_number_add(result, sb_element_read(call.bias, &output[1], of.work));
        sb_element_write(out, output, result);
    }
    return SB_OK;
}
