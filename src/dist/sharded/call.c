#include "dist/sharded/call.h"

#include <string.h>

static const struct {
    const char *name;
    dist_rule *rule;
} rules[] = {{"sum", dist_sum},
             {"mean", dist_sum},
             {"prod", dist_sum},
             {"max", dist_extreme},
             {"min", dist_extreme},
             {"argmax", dist_argument},
             {"argmin", dist_argument},
             {"einsum", dist_contraction},
             {"contract", dist_contraction},
             {"matmul", dist_contraction},
             {"linear", dist_contraction},
             {"softmax", dist_softmax},
             {"log_softmax", dist_softmax},
             {"rms_norm", dist_norm},
             {"layer_norm", dist_norm},
             {"embedding", dist_embedding}};

/* Attention is sliced by heads as if k and v had one for each of q's. */
static void ungroup_heads(dist_call *call, sb_tensor *wholes) {
    call->group = 1;
    if (!strstr(call->name, "attention") || wholes[0].rank < 3)
        return;
    const bool is_dense =
        !strcmp(call->name, "attention") || !strcmp(call->name, "attention_with_sinks");
    const int dim = call->head_dim = is_dense ? wholes[0].rank - 3 : 1;
    if (wholes[1].shape[dim] < 2 || !wholes[0].shape[dim])
        return;
    call->group = wholes[0].shape[dim] / wholes[1].shape[dim];
    for (int i = 1; i <= 2; i++) {
        wholes[i].shape[dim] = wholes[0].shape[dim];
        wholes[i] = dist_view(NULL, wholes[i].dtype, wholes[i].rank, wholes[i].shape);
    }
}

static sb_status infer(dist_call *call) {
    const sb_op_info *op;
    sb_tensor wholes[SB_MAX_INPUTS];
    const sb_tensor *operands[SB_MAX_INPUTS + SB_MAX_OUTPUTS];
    SB_TRY(sb_op_find(call->name, &op));
    for (int i = 0; i < call->input_count; i++) {
        wholes[i] = call->inputs[i]->shown.whole;
        operands[i] = &wholes[i];
    }
    SB_TRY(sb_infer(call->name, operands, call->input_count, call->attrs, call->attr_count,
                    call->outputs));
    if (call->outputs->format != SB_STRIDED)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "%s: a sharded tensor cannot be packed", call->name);
    if (call->dtype != SB_INHERIT)
        call->outputs->dtype = (sb_dtype)call->dtype;
    call->output_count = op->output_count;
    bool are_alike = true;
    for (int i = 0; i < op->output_count; i++) {
        operands[call->input_count + i] = &call->outputs[i];
        are_alike &= dist_same_shape(call->outputs, &call->outputs[i]);
    }
    ungroup_heads(call, wholes);
    for (int dim = 0; are_alike && dim < call->outputs->rank; dim++) {
        const sb_status status =
            sb_infer_slicing(call->name, operands, call->input_count + op->output_count,
                             call->attrs, call->attr_count, dim, call->along[dim]);
        if (status == SB_OK)
            call->sliceable |= 1U << dim;
        else if (status == SB_ERROR_UNSUPPORTED)
            memset(call->along[dim], 0, sizeof call->along[dim]);
        else
            return status;
    }
    return SB_OK;
}

/* A dim of length 1 cannot share out any work. */
static void decide(dist_call *call, int axis) {
    int chosen = -1, chosen_dim = 0;
    for (int i = 0; i < call->input_count; i++) {
        const sb_sharded *input = &call->inputs[i]->shown;
        const sb_placement *placement = &input->placements[axis];
        if (placement->kind == SB_SHARD && input->whole.shape[placement->dim] != 1 &&
            (chosen < 0 || dist_bytes(&input->whole) > dist_bytes(&call->inputs[chosen]->stack))) {
            chosen = i;
            chosen_dim = placement->dim;
        }
    }
    if ((call->deciders[axis] = chosen) < 0)
        return;
    uint32_t *axes = &call->inner_axes;
    for (int dim = 0; dim < call->outputs->rank; dim++)
        if (call->along[dim][chosen] >> chosen_dim & 1)
            axes = &call->axes[dim];
    *axes |= 1U << axis;
}

sb_status dist_study(dist_job *job, dist_call *call) {
    SB_TRY(infer(call));
    for (int i = 0; i < call->input_count; i++)
        SB_TRY(dist_resolve(job, call->inputs[i], &call->inputs[i]));
    for (int axis = 0; axis < job->mesh->shown.axis_count; axis++)
        decide(call, axis);
    return SB_OK;
}

sb_status dist_apply(dist_job *job, dist_call *call, dist_tensor **outputs) {
    SB_TRY(dist_study(job, call));
    for (int i = 0; call->inner_axes && sb_tensor_count(call->outputs) && i < SB_COUNT(rules); i++)
        if (!strcmp(call->name, rules[i].name))
            return rules[i].rule(job, call, outputs);
    return dist_apply_sliced(job, call, outputs);
}

sb_status dist_step(dist_job *job, const char *name, const dist_tensor *const *inputs,
                    const sb_attr *attrs, int attr_count, int dtype, dist_tensor **output) {
    dist_call call = {name, .attrs = attrs, .attr_count = attr_count, .dtype = dtype};
    for (; inputs[call.input_count]; call.input_count++)
        call.inputs[call.input_count] = inputs[call.input_count];
    return dist_apply(job, &call, output);
}

sb_dtype dist_working_type_of(const dist_call *call) {
    uint32_t dtypes = 1U << call->outputs->dtype;
    for (int i = 0; i < call->input_count; i++)
        dtypes |= 1U << call->inputs[i]->stack.dtype;
    return dist_working_type(dtypes);
}

uint32_t dist_inner_dims(const dist_call *call, int input) {
    uint32_t dims = (1U << call->inputs[input]->stack.rank) - 1;
    for (int dim = 0; dim < call->outputs->rank; dim++)
        dims &= ~call->along[dim][input];
    return dims;
}

/* It may be a text, so the library is asked to scale 1 by it. */
sb_status dist_scalar(dist_job *job, const dist_call *call, const char *name, double *value) {
    const sb_op_info *op;
    SB_TRY(sb_op_find(call->name, &op));
    *value = 1;
    for (int i = 0; i < op->attr_count; i++)
        if (!strcmp(op->attrs[i]->name, name))
            *value = op->attrs[i]->default_value;
    for (int i = 0; i < call->attr_count; i++) {
        sb_attr scale = call->attrs[i];
        const bool is_it = !strcmp(scale.name, name);
        scale.name = "alpha";
        if (is_it)
            return dist_run(job, "permute",
                            (sb_tensor[]){{.data = &(double){1}, .dtype = SB_F64},
                                          {.data = value, .dtype = SB_F64}},
                            2, &scale, 1);
    }
    return SB_OK;
}

static void note_attribute(dist_job *job, const sb_attr *attr) {
    dist_note_bytes(job, attr->name, strlen(attr->name));
    if (attr->kind == SB_ATTR_TEXT)
        dist_note_bytes(job, attr->value.text, strlen(attr->value.text));
    else if (attr->kind == SB_ATTR_INTS)
        dist_note_bytes(job, attr->value.integers, (size_t)attr->count * sizeof(int64_t));
    else
        dist_note_bytes(job, &attr->value.integer, sizeof attr->value.integer);
}

static sb_status call_on(dist_job *job, dist_call *call, const sb_sharded *const *inputs,
                         dist_tensor **outputs) {
    if (call->input_count > SB_MAX_INPUTS)
        return SB_INVALID("an operator takes at most %d inputs", SB_MAX_INPUTS);
    for (int i = 0; i < call->input_count; i++) {
        if (!inputs[i] || inputs[i]->mesh != job->mesh)
            return SB_INVALID("input %d is NULL, or on another mesh than input 0", i);
        dist_note_tensor(job, call->inputs[i] = (const dist_tensor *)inputs[i]);
    }
    dist_call trial = *call; /* which checks the attributes, before they are read here */
    SB_TRY(infer(&trial));
    for (int i = 0; i < call->attr_count; i++)
        note_attribute(job, &call->attrs[i]);
    dist_note_bytes(job, &call->dtype, sizeof call->dtype);
    return dist_apply(job, call, outputs);
}

sb_status sb_sharded_call(const char *name, const sb_sharded *const *inputs, int input_count,
                          const sb_attr *attrs, int attr_count, int dtype,
                          const sb_sharded **outputs) {
    if (!inputs || input_count < 1 || !inputs[0])
        return SB_INVALID("a sharded operator needs an input, to find its mesh");
    dist_job job;
    dist_tensor *made[SB_MAX_OUTPUTS] = {0};
    dist_call call = {name, input_count, .attrs = attrs, .attr_count = attr_count, .dtype = dtype};
    sb_status status = dist_begin_job(&job, inputs[0]->mesh, name ? name : "");
    if (status == SB_OK)
        status = outputs ? call_on(&job, &call, inputs, made)
                         : SB_INVALID("the place for the outputs is NULL");
    return dist_end_job(&job, status, made, (int)sb_max(call.output_count, 1), outputs);
}
