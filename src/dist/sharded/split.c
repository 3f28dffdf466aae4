#include "dist/sharded/split.h"

#include <stdlib.h>

typedef struct work {
    const dist_split *split;
    int64_t *runs; /* where each part's starts, and then the length */
    dist_tensor *output;
    int input;
} work;

/* The deciding input's own shards, if they are runs of the index that start at leaves. */
static bool keep_runs(const dist_split *split, int parts, int64_t *runs) {
    const dist_call *call = split->call;
    const int input = call->deciders[__builtin_ctz(call->inner_axes)];
    const dist_tensor *x = call->inputs[input];
    const dist_flat *flat = &split->flats[input];
    int at = 0;
    while (at < flat->count && x->stack.shape[flat->dims[at]] == 1)
        at++;
    if (!split->length || at == flat->count || x->axes[flat->dims[at]] != call->inner_axes)
        return false;
    const int dim = flat->dims[at];
    bool are_aligned = true;
    for (int part = 0; part <= parts; part++) {
        runs[part] = x->bounds[dim][part] * (split->length / x->stack.shape[dim]);
        are_aligned &= runs[part] % split->leaf == 0 || runs[part] == split->length;
    }
    return are_aligned;
}

/* Of the largest subtree that starts at `first` and ends by `end`. */
static int64_t subtree_end(const dist_split *split, int64_t first, int64_t end) {
    if (split->in_any_order)
        return end;
    int64_t size = first ? first & -first : sb_power_of_two_at_least(split->length);
    while (sb_min(first + size, split->length) > end)
        size /= 2;
    return sb_min(first + size, split->length);
}

/* Returns the number of slots. Either list may be NULL. */
static int64_t list_slots(const work *state, int parts, int64_t *bounds, int64_t *starts) {
    int64_t count = 0;
    for (int part = 0; part < parts; part++) {
        const int64_t end = state->runs[part + 1];
        for (int64_t at = state->runs[part]; at < end; count++) {
            at = subtree_end(state->split, at, end);
            if (starts)
                starts[count + 1] = at;
        }
        if (bounds)
            bounds[part + 1] = count;
    }
    return count;
}

static bool needed_region(const void *context, int rank, dist_region *region) {
    const work *state = context;
    const dist_call *call = state->split->call;
    const int part = dist_part_of(state->output->shown.mesh, call->inner_axes, rank);
    dist_needed_box(call, state->input, state->output, rank, &region->box);
    if (state->split->flats[state->input].count) {
        region->first = state->runs[part];
        region->count = state->runs[part + 1] - region->first;
    }
    return state->runs[part + 1] > state->runs[part];
}

static sb_status lay_out(dist_job *job, work *state) {
    const dist_split *split = state->split;
    const dist_call *call = split->call;
    const int parts = dist_part_count(job->mesh, call->inner_axes);
    sb_tensor runs = dist_vector(NULL, SB_I64, parts + 1);
    SB_TRY(dist_scratch(job, &runs));
    if (!keep_runs(split, parts, state->runs = runs.data))
        dist_split_evenly(state->runs, parts, split->length, split->leaf);
    const int64_t slots = list_slots(state, parts, NULL, NULL);
    SB_TRY(dist_new_partial(job, call->outputs, slots, split->slot_dtype, &state->output));
    dist_finish *finish = &state->output->finish;
    finish->reduction = split->reduction;
    if (!split->in_any_order && !(finish->starts = calloc((size_t)slots + 1, sizeof(int64_t))))
        return DIST_NO_MEMORY;
    list_slots(state, parts, dist_shard(state->output, 0, call->inner_axes), finish->starts);
    dist_shard_output(call, state->output);
    return dist_allocate(state->output);
}

sb_status dist_apply_split(dist_job *job, const dist_split *split, dist_tensor **output) {
    const dist_call *call = split->call;
    work state = {.split = split};
    sb_tensor inputs[2] = {0};
    SB_TRY(lay_out(job, &state));
    for (; state.input < call->input_count; state.input++) {
        const dist_wish wish = {needed_region, &state, split->flats[state.input], true};
        SB_TRY(dist_fetch(job, call->inputs[state.input], &wish, &inputs[state.input]));
    }
    const sb_tensor *slots = &(*output = state.output)->shown.local;
    const int64_t *run =
        state.runs + dist_part_of(job->mesh, call->inner_axes, job->mesh->shown.rank);
    for (int64_t index = 0, at = run[0], end; sb_tensor_count(slots) && at < run[1];
         index++, at = end) {
        end = subtree_end(split, at, run[1]);
        sb_tensor terms[2] = {inputs[0], inputs[1]};
        for (int i = 0; i < call->input_count; i++)
            if (split->flats[i].count)
                terms[i] = dist_slice(inputs[i], inputs[i].rank - 1, at - run[0], end - at);
        const sb_tensor slot = dist_row(slots, index);
        SB_TRY(split->compute(job, split, terms, at, &slot));
    }
    return SB_OK;
}
