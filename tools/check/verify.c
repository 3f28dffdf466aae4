/* Computes digests, and compares them with the recorded ones. */
#include "check/digests.h"
#include "core/reference.h"

#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 2 };

typedef struct digest_list {
    io_digest each[SB_DTYPE_COUNT * ROUNDS * SB_MAX_OUTPUTS];
    int count;
} digest_list;

/* Packed weights count as the weights that they hold, since their layout may change. */
static sb_status add_digest(digest_list *list, const sb_tensor *output) {
    if (output->format == SB_STRIDED)
        return io_digest_of(output, &list->each[list->count++]);
    sb_tensor plain;
    SB_TRY(sb_tensor_init(&plain, NULL, output->dtype, output->rank, output->shape));
    plain.data = check_allocate(sb_tensor_bytes(&plain));
    sb_tensor_copy(&plain, output);
    const sb_status status = io_digest_of(&plain, &list->each[list->count++]);
    free(plain.data);
    return status;
}

static sb_status run_rounds(const check_case *call, sb_dtype dtype, digest_list *list,
                            sb_stream *stream, int64_t *runs) {
    /* Integers have no rounding to show, so one round, with extremes, is enough. */
    for (int special = !sb_is_float(sb_part_dtype(dtype)); special < ROUNDS; special++) {
        check_case_fill(call, special);
        SB_TRY(check_case_define(call));
        for (int i = call->input_count; i < call->operand_count; i++)
            SB_TRY(add_digest(list, &call->tensors[i]));
        if (runs)
            SB_TRY(check_case_sweep(call, stream, runs));
    }
    return SB_OK;
}

static sb_status compute_line(check_line *line, sb_stream *stream, int64_t *runs) {
    digest_list list = {0};
    for (uint32_t left = line->dtypes; left; left &= left - 1) {
        const sb_dtype dtype = (sb_dtype)__builtin_ctz(left);
        check_case call;
        sb_status status = check_case_open(&call, line->op, line->text, dtype);
        if (status == SB_OK)
            status = run_rounds(&call, dtype, &list, stream, runs);
        check_case_close(&call);
        if (status != SB_OK)
            return SB_FAIL(status, "'%s' in %s: %s", line->text, sb_dtype_name(dtype),
                           sb_last_error());
    }
    sb_tensor all;
    SB_TRY(sb_tensor_init(&all, list.each, SB_U8, 1,
                          &(int64_t){list.count * (int64_t)sizeof(io_digest)}));
    return io_digest_of(&all, &line->digest);
}

sb_status check_compute_line(check_line *line, sb_stream *stream, int64_t *runs) {
    int before;
    SB_TRY(sb_get(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, &before));
    SB_TRY(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, line->arithmetic));
    const sb_status status = compute_line(line, stream, runs);
    sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, before);
    return status;
}

static sb_status hold_to_line(const check_digests *digests, const check_line *recorded,
                              sb_arithmetic arithmetic, sb_stream *stream, int64_t *runs) {
    check_line line = *recorded;
    line.arithmetic = arithmetic;
    SB_TRY(check_compute_line(&line, stream, runs));
    if (!strcmp(line.digest.hex, recorded->digest.hex))
        return SB_OK;
    if (recorded->arithmetic != arithmetic)
        return SB_INVALID("'%s' has no digests under %s, where the reference does not give those "
                          "of ieee; 'samebits check --record %s' adds them",
                          line.text, sb_arithmetic_name(arithmetic), line.op);
    return SB_INVALID("'%s': the reference gives the digest %s, but %s is recorded, "
                      "under numerics version %d",
                      line.text, line.digest.hex, recorded->digest.hex, digests->version);
}

static sb_status hold_to(const check_digests *digests, const sb_op_info *op, sb_stream *stream,
                         int64_t *runs) {
    sb_options settings = SB_OPTIONS_INIT;
    SB_TRY(sb_options_resolve(&settings));
    const sb_arithmetic arithmetic = (sb_arithmetic)settings.arithmetic;
    for (int i = 0; i < digests->count; i++) {
        const check_line *line = &digests->lines[i];
        if (strcmp(line->op, op->name) != 0)
            continue;
        if (line->arithmetic == arithmetic ||
            (line->arithmetic == SB_ARITHMETIC_IEEE &&
             !check_find_line(digests, op->name, line->text, arithmetic)))
            SB_TRY(hold_to_line(digests, line, arithmetic, stream, runs));
    }
    for (const char *const *text = op->cases; text && *text; text++) {
        if (check_find_line(digests, op->name, *text, arithmetic) ||
            check_find_line(digests, op->name, *text, SB_ARITHMETIC_IEEE))
            continue;
        if (op->level == SB_LEVEL_BATCH &&
            (!digests->may_be_older ||
             !check_find_line(digests, op->name, NULL, SB_ARITHMETIC_IEEE)))
            return SB_INVALID("'%s' has no digests; 'samebits check --record %s' adds them", *text,
                              op->name);
        check_line line = {op->name, *text, check_case_dtypes(op, *text), .arithmetic = arithmetic};
        SB_TRY(check_compute_line(&line, stream, runs));
    }
    return SB_OK;
}

sb_status check_operator(const check_digests *digests, const char *op, sb_stream *stream,
                         int64_t *runs) {
    const sb_op_info *info;
    SB_TRY(sb_op_find(op, &info));
    if (!info->digests || check_find_line(digests, op, NULL, SB_ARITHMETIC_IEEE))
        return hold_to(digests, info, stream, runs);
    check_digests own = {0};
    sb_status status = check_read_digests(&own, info->digests, strlen(info->digests));
    status = status == SB_OK ? hold_to(&own, info, stream, runs)
                             : SB_FAIL(status, "its digests: %s", sb_last_error());
    check_free_digests(&own);
    return status;
}
