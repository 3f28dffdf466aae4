#include "dist/sharded/job.h"

#include "dist/collective.h"
#include "io/array.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

sb_status dist_begin_job(dist_job *job, sb_mesh *mesh, const char *name) {
    *job = (dist_job){mesh, .claim = {.what = job->what}};
    dist_note(job, "%s", name);
    dist_await_turn(&mesh->turns, dist_take_ticket(&mesh->turns));
    SB_TRY(dist_settings(&job->options));
    job->claim.level = job->options.level;
    job->claim.arithmetic = job->options.arithmetic;
    job->options.level = SB_LEVEL_BATCH; /* at which a part's bits do not depend on its shape */
    return SB_OK;
}

void dist_note_bytes(dist_job *job, const void *bytes, size_t size) {
    job->claim.details = dist_hash(job->claim.details, bytes, size);
}

void dist_note(dist_job *job, const char *format, ...) {
    const size_t used = strlen(job->what);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job->what + used, sizeof job->what - used, format, arguments);
    va_end(arguments);
}

void dist_note_tensor(dist_job *job, const dist_tensor *x) {
    const sb_sharded *shown = &x->shown;
    dist_note(job, " %s%s", sb_dtype_name(shown->whole.dtype), io_shape_of(&shown->whole).text);
    for (int axis = 0; axis < job->mesh->shown.axis_count; axis++) {
        if (shown->placements[axis].kind == SB_SHARD)
            dist_note(job, ":S%d", shown->placements[axis].dim);
        else
            dist_note(job, shown->placements[axis].kind == SB_PARTIAL ? ":P" : ":R");
    }
    job->claim.details = dist_hash_layout(job->claim.details, x);
}

typedef struct step {
    dist_job *job;
    const dist_exchange *exchange;
} step;

static sb_status take_step(void *context) {
    const step *next = context;
    dist_job *job = next->job;
    const sb_status status = dist_check(job->mesh, &job->claim);
    job->claim.details++;
    job->has_failed_together = status != SB_OK;
    return status == SB_OK ? dist_run_exchange(next->exchange, &job->mesh->group) : status;
}

sb_status dist_communicate(dist_job *job, const char *name, const dist_exchange *exchange) {
    sb_task_info info = {sizeof info, name, .communicates = 1, .dtype = SB_U8};
    double moved[2] = {0};
    for (int i = 0; i < exchange->count; i++) {
        moved[exchange->messages[i].sends] += (double)exchange->messages[i].size;
        info.dtype = exchange->views[i].dtype;
    }
    info.bytes = moved[moved[1] > moved[0]];
    return sb_stream_named_task(NULL, &info, take_step, &(step){job, exchange});
}

sb_status dist_end_job(dist_job *job, sb_status status, dist_tensor *const *kept, int count,
                       const sb_sharded **results) {
    job->claim.status = status;
    if (status == SB_OK)
        status = dist_communicate(job, "agree", &(dist_exchange){0});
    else if (!job->has_failed_together)
        status = dist_check(job->mesh, &job->claim);
    dist_end_turn(&job->mesh->turns);
    for (int i = 0; results && i < count; i++)
        results[i] = status == SB_OK ? &kept[i]->shown : NULL;
    for (dist_tensor *x = job->tensors, *next; x; x = next) {
        bool is_kept = false;
        for (int i = 0; status == SB_OK && i < count; i++)
            is_kept |= x == kept[i];
        next = x->next;
        if (!is_kept)
            dist_free_tensor(x);
    }
    return status;
}

sb_status dist_new_partial(dist_job *job, const sb_tensor *whole, int64_t slots,
                           sb_dtype slot_dtype, dist_tensor **made) {
    SB_TRY(dist_make_tensor(job->mesh, whole, slots, slot_dtype, made));
    (*made)->next = job->tensors;
    job->tensors = *made;
    return SB_OK;
}

sb_status dist_scratch(dist_job *job, sb_tensor *tensor) {
    dist_tensor *owner;
    SB_TRY(dist_new_tensor(job, tensor, &owner));
    SB_TRY(dist_allocate(owner));
    *tensor = owner->shown.local;
    return SB_OK;
}

static void point_at(const sb_tensor *operands, int count, const sb_tensor **pointers) {
    for (int i = 0; i < count; i++)
        pointers[i] = &operands[i];
}

sb_status dist_run(dist_job *job, const char *name, const sb_tensor *operands, int count,
                   const sb_attr *attrs, int attr_count) {
    const sb_tensor *pointers[SB_MAX_INPUTS + SB_MAX_OUTPUTS];
    point_at(operands, count, pointers);
    return sb_call(name, pointers, count, attrs, attr_count, &job->options, NULL);
}

sb_status dist_compute(dist_job *job, const char *name, const sb_tensor *operands, int count,
                       const sb_attr *attrs, int attr_count) {
    const sb_tensor *pointers[SB_MAX_INPUTS + SB_MAX_OUTPUTS];
    double flops;
    if (!sb_tensor_count(&operands[count - 1]))
        return SB_OK;
    point_at(operands, count, pointers);
    SB_TRY(dist_run(job, name, operands, count, attrs, attr_count));
    SB_TRY(sb_infer_flops(name, pointers, count, attrs, attr_count, &job->options, &flops));
    dist_count(job->mesh->group.wire, DIST_FLOPS, (int64_t)flops);
    return SB_OK;
}
