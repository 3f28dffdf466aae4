#include "cli/sharded.h"

#include "base/base.h"
#include "core/arithmetic_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNTS = 4 };

static bool is_contracted(const char *spec, char label) {
    const char *arrow = strstr(spec, "->");
    return arrow ? !strchr(arrow, label) : strchr(spec, label) != strrchr(spec, label);
}

/* `*term` moves on to the next input's. A label after an ellipsis counts from the end. */
static sb_placement place(const char **term, char label, const sb_tensor *input) {
    int letters = 0, found = -1, ellipsis = -1;
    for (; **term && **term != ',' && **term != '-'; ++*term) {
        found = found < 0 && **term == label ? letters : found;
        ellipsis = **term == '.' ? letters : ellipsis;
        letters += **term != '.' && **term != ' ';
    }
    *term += **term == ',';
    const int dim = ellipsis >= 0 && found >= ellipsis ? found + input->rank - letters : found;
    if (found < 0 || input->shape[dim] == 1)
        return (sb_placement){.kind = SB_REPLICATE};
    return (sb_placement){SB_SHARD, dim, 0};
}

static sb_status share_counts(sb_mesh *mesh, const sb_mesh_counters *before, json_t **counts) {
    static const char *const names[COUNTS] = {"flops", "bytes_sent", "operand_bytes",
                                              "gathered_operands"};
    const int ranks = sb_mesh_describe(mesh)->size;
    sb_mesh_counters now = {.size = sizeof now};
    SB_TRY(sb_mesh_count(mesh, &now));
    int64_t own[COUNTS] = {now.flops - before->flops, now.bytes_sent - before->bytes_sent,
                           now.operand_bytes - before->operand_bytes,
                           now.gathered_operands - before->gathered_operands};
    int64_t *all = malloc((size_t)ranks * sizeof own);
    const sb_tensor x = {own, SB_I64, .rank = 1, .shape = {COUNTS}, .strides = {1}},
                    out = {all, SB_I64, .rank = 1, .shape = {(int64_t)COUNTS * ranks},
                           .strides = {1}};
    const sb_status status = sb_all_gather(mesh, &x, 0, NULL, &out, NULL);
    *counts = json_pack("{s:i}", "ranks", ranks);
    for (int i = 0; all && status == SB_OK && i < COUNTS; i++) {
        json_t *list = json_array();
        for (int rank = 0; rank < ranks; rank++)
            list = io_json_append(list, json_integer(all[rank * COUNTS + i]));
        json_object_set_new(*counts, names[i], list);
    }
    free(all);
    return status;
}

/* On several machines, one path may name files that differ. */
static sb_status compare_input(sb_mesh *mesh, int index, const sb_tensor *input) {
    if (sb_mesh_describe(mesh)->size == 1)
        return SB_OK;
    char digest[33] = "", what[96];
    const sb_status status = sb_tensor_digest(input, digest);
    snprintf(what, sizeof what, "the reading of input %d, whose digest is %s,", index, digest);
    return sb_mesh_agree(mesh, status, what, NULL, 0);
}

static sb_status run(const cli_request *request, const sb_tensor *inputs,
                     const sb_sharded **sharded, const sb_tensor *output, double *seconds,
                     json_t **counts) {
    const char *spec = request->attrs->value.text, *term = spec;
    sb_mesh_counters before = {.size = sizeof before};
    for (int i = 0; i < request->file_count; i++) {
        sb_placement placement = place(&term, request->shard, &inputs[i]);
        placement.unit = is_contracted(spec, request->shard) ? SB_IEEE_LEAF : 1;
        SB_TRY(compare_input(request->mesh, i, &inputs[i]));
        SB_TRY(sb_distribute(request->mesh, &inputs[i], SB_EVERY_RANK, &placement, &sharded[i]));
    }
    for (int repeat = 0; repeat < request->repeat; repeat++) {
        const sb_sharded *result;
        SB_TRY(sb_mesh_count(request->mesh, &before));
        const double start = sb_clock();
        SB_TRY(sb_sharded_call("einsum", sharded, request->file_count, request->attrs,
                               request->attr_count, (int)output->dtype, &result));
        const sb_status status = sb_sharded_gather(result, 0, output);
        seconds[repeat] = sb_clock() - start;
        sb_sharded_release(result);
        SB_TRY(status);
    }
    return share_counts(request->mesh, &before, counts);
}

sb_status cli_run_sharded(const cli_request *request, const sb_tensor *inputs,
                          const sb_tensor *output, double *seconds, json_t **counts) {
    const sb_sharded *sharded[SB_MAX_INPUTS] = {0};
    const sb_status status = run(request, inputs, sharded, output, seconds, counts);
    for (int i = 0; i < request->file_count; i++)
        sb_sharded_release(sharded[i]);
    return status;
}
