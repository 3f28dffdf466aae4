/* Each rank computes its own slice of the outputs, from the slices of the inputs that it needs. */
#include "dist/sharded/call.h"

static bool is_grouped(const dist_call *call, int input, int dim) {
    return call->group > 1 && dim == call->head_dim && (input == 1 || input == 2);
}

static void shard_dim(const dist_call *call, dist_tensor *output, int dim) {
    const uint32_t axes = call->axes[dim];
    const int parts = dist_part_count(output->shown.mesh, axes),
              input = call->deciders[__builtin_ctz(axes)];
    const dist_tensor *model = call->inputs[input];
    int64_t *bounds = dist_shard(output, dim + output->is_partial, axes);
    dist_split_evenly(bounds, parts, call->outputs->shape[dim], 0);
    for (int own = 0; own < model->stack.rank; own++)
        if (call->along[dim][input] >> own & 1 && model->axes[own] == axes)
            for (int part = 0; part <= parts; part++)
                bounds[part] =
                    model->bounds[own][part] * (is_grouped(call, input, dim) ? call->group : 1);
}

void dist_shard_output(const dist_call *call, dist_tensor *output) {
    for (int dim = 0; dim < call->outputs->rank; dim++)
        if (call->axes[dim])
            shard_dim(call, output, dim);
}

/* Narrows the dims of an input that run along `dim`, to serve that run of the output. */
static void follow(const dist_call *call, int input, int dim, int64_t first, int64_t count,
                   dist_box *box) {
    const sb_tensor *whole = &call->inputs[input]->stack;
    if (is_grouped(call, input, dim)) {
        count = count ? sb_divide_up(first + count, call->group) - first / call->group : 0;
        first /= call->group;
    }
    for (int own = 0; own < whole->rank; own++) {
        if (call->along[dim][input] >> own & 1 && whole->shape[own] != 1) {
            box->first[own] = first;
            box->count[own] = count;
        }
    }
}

void dist_needed_box(const dist_call *call, int input, const dist_tensor *output, int rank,
                     dist_box *box) {
    dist_box part = {0};
    dist_box_of(output, rank, &part);
    for (int dim = 0; dim < call->outputs->rank; dim++)
        if (call->axes[dim])
            follow(call, input, dim, part.first[dim + output->is_partial],
                   part.count[dim + output->is_partial], box);
}

typedef struct need {
    const dist_call *call;
    int input;
    const dist_tensor *output;
} need;

static bool needed_region(const void *context, int rank, dist_region *region) {
    const need *of = context;
    dist_box part = {0};
    dist_box_of(of->output, rank, &part);
    dist_needed_box(of->call, of->input, of->output, rank, &region->box);
    bool has_work = true;
    for (int dim = 0; dim < of->output->stack.rank; dim++)
        has_work &= part.count[dim] > 0;
    return has_work || of->call->output_count > 1;
}

/* A rank's heads may start and end within a group, and each of those is a call of its own. */
static sb_status compute_by_groups(dist_job *job, const dist_call *call, const sb_tensor *operands,
                                   int64_t first) {
    const int dim = call->head_dim, count = call->input_count;
    const int64_t end = first + operands[count].shape[dim];
    for (int64_t at = first, next; at < end; at = next) {
        next = at % call->group || end - at < call->group
                   ? sb_min((at / call->group + 1) * call->group, end)
                   : end - end % call->group;
        sb_tensor parts[SB_MAX_INPUTS + 1];
        for (int i = 0; i < count; i++) {
            dist_box held = {0}, wanted = {0};
            follow(call, i, dim, first, end - first, &held);
            follow(call, i, dim, at, next - at, &wanted);
            parts[i] = operands[i];
            for (int own = 0; own < parts[i].rank; own++)
                if (wanted.count[own])
                    parts[i] = dist_slice(parts[i], own, wanted.first[own] - held.first[own],
                                          wanted.count[own]);
        }
        parts[count] = dist_slice(operands[count], dim, at - first, next - at);
        SB_TRY(dist_compute(job, call->name, parts, count + 1, call->attrs, call->attr_count));
    }
    return SB_OK;
}

/* To the longest dim that also splits the deciding input, so that this is not gathered. */
static void move_inner_axis(const sb_mesh *mesh, dist_call *call, int axis) {
    int best = -1;
    int64_t longest = 1;
    for (int dim = 0; dim < call->outputs->rank; dim++) {
        const int64_t length = call->outputs->shape[dim] / dist_part_count(mesh, call->axes[dim]);
        if (call->along[dim][call->deciders[axis]] && length > longest) {
            best = dim;
            longest = length;
        }
    }
    if (best >= 0)
        call->axes[best] |= 1U << axis;
}

sb_status dist_apply_sliced(dist_job *job, dist_call *call, dist_tensor **outputs) {
    sb_tensor operands[SB_MAX_INPUTS + SB_MAX_OUTPUTS] = {0};
    for (int axis = 0; axis < SB_MAX_MESH_AXES; axis++)
        if (call->inner_axes >> axis & 1)
            move_inner_axis(job->mesh, call, axis);
    for (int i = 0; i < call->output_count; i++) {
        SB_TRY(dist_new_tensor(job, &call->outputs[i], &outputs[i]));
        dist_shard_output(call, outputs[i]);
        SB_TRY(dist_allocate(outputs[i]));
        operands[call->input_count + i] = outputs[i]->shown.local;
    }
    for (int i = 0; i < call->input_count; i++) {
        const dist_wish wish = {needed_region, &(need){call, i, *outputs}, .is_operand = true};
        SB_TRY(dist_fetch(job, call->inputs[i], &wish, &operands[i]));
    }
    if (call->group > 1 && sb_tensor_count(&operands[call->input_count]))
        return compute_by_groups(job, call, operands, (*outputs)->shown.offsets[call->head_dim]);
    return dist_compute(job, call->name, operands, call->input_count + call->output_count,
                        call->attrs, call->attr_count);
}
