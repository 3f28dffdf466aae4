/* Holds one call to its reference under every setting that must not matter. */
#include "base/thresholds.h"
#include "base/tuning.h"
#include "check/case.h"
#include "core/reference.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct sweep {
    const check_case *call;
    sb_stream *stream;
    sb_options options;
    int64_t *runs;
} sweep;

/* Between two layouts of one shape, without the library's help. */
static void copy_elements(const sb_tensor *to, const sb_tensor *from) {
    const size_t bytes = sb_dtype_size(to->dtype);
    if (to->format == SB_PACKED) {
        memcpy(to->data, from->data, sb_tensor_bytes(to));
        return;
    }
    const int last = to->rank - 1;
    const int64_t length = last < 0 ? 1 : to->shape[last], count = sb_tensor_count(to);
    const int64_t to_step = last < 0 ? 0 : to->strides[last] * (int64_t)bytes;
    const int64_t from_step = last < 0 ? 0 : from->strides[last] * (int64_t)bytes;
    for (int64_t flat = 0; flat < count; flat += length) {
        int64_t index[SB_MAX_RANK];
        sb_unravel(flat, to->rank, to->shape, index);
        char *target = sb_element_at(to, index);
        const char *source = sb_element_at(from, index);
        for (int64_t i = 0; i < length; i++)
            memcpy(target + i * to_step, source + i * from_step, bytes);
    }
}

/* Gives a tensor memory of its own. With a seed, its axes are shuffled, padded, spread or
 * reversed, and it starts off any vector boundary. Returns the block to free. */
static char *lay_out(sb_tensor *tensor, uint64_t *seed) {
    size_t skew = 0;
    if (seed && tensor->format == SB_STRIDED) {
        int order[SB_MAX_RANK] = {0}; /* fastest first */
        for (int i = 0; i < tensor->rank; i++) {
            const int other = (int)(check_random(seed) % (uint64_t)(i + 1));
            order[i] = order[other];
            order[other] = i;
        }
        int64_t stride = check_random(seed) % 5 ? 1 : 3;
        for (int i = 0; i < tensor->rank; i++) {
            tensor->strides[order[i]] = check_random(seed) % 5 ? stride : -stride;
            stride =
                stride * sb_max(tensor->shape[order[i]], 1) + (int64_t)(check_random(seed) % 2);
        }
        skew = (1 + check_random(seed) % 7) * sb_dtype_size(sb_part_dtype(tensor->dtype));
    }
    char *block = check_allocate(skew + sb_tensor_bytes(tensor));
    tensor->data = block + skew - sb_tensor_span(tensor).low;
    return block;
}

static sb_status compare_elements(const sb_tensor *got, const sb_tensor *wanted, const char *what) {
    const size_t bytes = sb_dtype_size(got->dtype);
    sb_tensor place = {.rank = got->rank}; /* its shape is the index */
    for (int64_t flat = 0; flat < sb_tensor_count(got); flat++) {
        uint64_t is = 0, should_be = 0;
        sb_unravel(flat, got->rank, got->shape, place.shape);
        memcpy(&is, sb_element_at(got, place.shape), bytes);
        memcpy(&should_be, sb_element_at(wanted, place.shape), bytes);
        if (is != should_be)
            return SB_INVALID(
                "%s %s is %.9g (%#" PRIx64 "), but the reference has %.9g (%#" PRIx64 ")", what,
                sb_shape_of(&place).text, sb_element_read(got, place.shape, SB_WORK_F64).real, is,
                sb_element_read(wanted, place.shape, SB_WORK_F64).real, should_be);
    }
    return SB_OK;
}

static sb_status name_difference(const sb_tensor *got, const sb_tensor *wanted) {
    if (!sb_is_complex(got->dtype))
        SB_TRY(compare_elements(got, wanted, "element"));
    for (int part = 0; sb_is_complex(got->dtype) && part < 2; part++) {
        const sb_tensor is = sb_complex_part(got, part), should_be = sb_complex_part(wanted, part);
        SB_TRY(compare_elements(&is, &should_be, part ? "imaginary part" : "real part"));
    }
    return SB_INVALID("bytes between its elements differ");
}

/* All of the output's span must match, so the gaps stay untouched. */
static sb_status compare_output(const sb_tensor *got, const sb_tensor *expected) {
    sb_tensor wanted = *got;
    char *block = lay_out(&wanted, NULL);
    copy_elements(&wanted, expected);
    const char *lowest = (const char *)got->data + sb_tensor_span(got).low;
    const sb_status status =
        memcmp(lowest, block, sb_tensor_bytes(got)) ? name_difference(got, &wanted) : SB_OK;
    free(block);
    return status;
}

/* Runs on copies of the inputs among `operands`, and expects the outputs among them. */
static sb_status compare(const sweep *with, const sb_tensor *operands, uint64_t *seed,
                         const char *variation) {
    const check_case *call = with->call;
    const int count = call->operand_count;
    sb_tensor tensors[SB_MAX_OPERANDS];
    char *blocks[SB_MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        tensors[i] = operands[i];
        blocks[i] = lay_out(&tensors[i], seed);
        if (i < call->input_count)
            copy_elements(&tensors[i], &operands[i]);
    }
    ++*with->runs;
    sb_status status = check_case_run(call, tensors, &with->options, with->stream);
    for (int i = 0; i < count; i++) {
        if (status == SB_OK && i >= call->input_count &&
            (status = compare_output(&tensors[i], &operands[i])) != SB_OK)
            sb_fail(status, "in output %d, %s", i - call->input_count, sb_last_error());
        free(blocks[i]);
    }
    if (status == SB_OK)
        return SB_OK;
    if (with->options.device != SB_CPU)
        return SB_FAIL(status, "on %s, planned for %" PRId64 " blocks, with %s: %s",
                       sb_device_name((sb_device)with->options.device), sb_gpu_blocks_wanted,
                       variation, sb_last_error());
    return SB_FAIL(status, "on %s, tuned for %s, %d thread%s, level %d, with %s: %s",
                   sb_isa_name((sb_isa)with->options.isa), sb_tuning_in_force()->name,
                   with->options.threads, with->options.threads == 1 ? "" : "s",
                   with->options.level, variation, sb_last_error());
}

sb_status check_case_compare(const check_case *call, const sb_options *options, uint64_t *seed) {
    sweep with = {call, NULL, *options, &(int64_t){0}};
    SB_TRY(sb_options_resolve(&with.options));
    return compare(&with, call->tensors, seed,
                   seed ? "odd strides and alignment" : "row-major operands");
}

static sb_tensor slice(const sb_tensor *tensor, uint32_t axes, int64_t row) {
    sb_tensor part = *tensor;
    for (int axis = 0; axis < part.rank; axis++) {
        if (axes >> axis & 1) {
            part.data = (char *)part.data + row * part.strides[axis] * sb_element_bytes(part.dtype);
            part.shape[axis] = 1;
        }
    }
    return part;
}

/* Every row of a short batch, and an even sample from a long one. */
static sb_status compare_rows(const sweep *with, int axis) {
    const check_case *call = with->call;
    uint32_t axes[SB_MAX_INPUTS];
    if (sb_infer_slicing(call->op, check_operands(call->tensors).list, call->operand_count,
                         call->attrs, call->attr_count, axis, axes) != SB_OK)
        return SB_OK;
    for (int i = 0; i < call->operand_count; i++)
        if (sb_tensor_count(&call->tensors[i]) == 0)
            return SB_OK;
    const int64_t rows = call->tensors[call->input_count].shape[axis];
    for (int64_t row = rows - 1; row >= 0; row -= sb_divide_up(rows, axis ? 2 : 7)) {
        sb_tensor parts[SB_MAX_OPERANDS];
        for (int i = 0; i < call->operand_count; i++)
            parts[i] = slice(&call->tensors[i], i < call->input_count ? axes[i] : 1U << axis, row);
        char variation[64];
        snprintf(variation, sizeof variation, "row %" PRId64 " of axis %d alone", row, axis);
        SB_TRY(compare(with, parts, NULL, variation));
    }
    return SB_OK;
}

static sb_status compare_settings(sweep *with, int64_t usual_bypass) {
    static const int thread_counts[] = {1, 2, 3, 7};
    _Static_assert(SB_COUNT(thread_counts) == SB_FAMILY_COUNT + 1, "a round for each tuning");
    const sb_tensor *operands = with->call->tensors, *output = &operands[with->call->input_count];
    uint64_t seed = (uint64_t)sb_tensor_bytes(output);
    for (int isa = 0; sb_isa_name((sb_isa)isa); isa++) {
        if (!sb_isa_available((sb_isa)isa))
            continue;
        with->options.isa = isa;
        for (int i = 0; i < SB_COUNT(thread_counts); i++) {
            with->options.threads = thread_counts[i];
            sb_bypass_cache_bytes = i % 2 ? 0 : usual_bypass;
            /* The four rounds take this processor's own tuning, and then each family's. */
            sb_override_tuning(i - 1);
            SB_TRY(compare(with, operands, NULL, "row-major operands"));
            sb_override_tuning(SB_FAMILY_COUNT - 1 - i);
            SB_TRY(compare(with, operands, &seed, "odd strides and alignment"));
        }
        with->options.threads = 2;
        for (int axis = 0; axis < output->rank && with->options.level == SB_LEVEL_BATCH; axis++)
            SB_TRY(compare_rows(with, axis));
    }
    return SB_OK;
}

/* Below level 2, the bits are the kernel's own. At level 1, a second run must repeat them. */
static sb_status compare_repeats(sweep *with) {
    const check_case *call = with->call;
    char digests[2][SB_MAX_OUTPUTS][33] = {0};
    for (with->options.threads = 1; with->options.threads <= 3; with->options.threads++) {
        for (int round = 0; round < 2; round++, ++*with->runs) {
            SB_TRY(check_case_run(call, call->tensors, &with->options, with->stream));
            for (int i = call->input_count; i < call->operand_count; i++)
                SB_TRY(sb_tensor_digest(&call->tensors[i], digests[round][i - call->input_count]));
        }
        if (with->options.level == SB_LEVEL_DETERMINISTIC &&
            memcmp(digests[0], digests[1], sizeof digests[0]) != 0)
            return SB_INVALID("at level 1, two runs on %d threads differ", with->options.threads);
    }
    return SB_OK;
}

/* Asked for one block, a planner cuts nothing up, and its blocks loop over the work. */
static sb_status compare_on_device(const sweep *with) {
    const sb_tensor *operands = with->call->tensors, *output = &operands[with->call->input_count];
    const int64_t counts[] = {1, sb_gpu_blocks_wanted};
    uint64_t seed = (uint64_t)sb_tensor_bytes(output);
    for (int i = 0; i < SB_COUNT(counts); i++) {
        sb_gpu_blocks_wanted = counts[i];
        SB_TRY(compare(with, operands, NULL, "row-major operands"));
        SB_TRY(compare(with, operands, &seed, "odd strides and alignment"));
    }
    for (int axis = 0; axis < output->rank && with->options.level == SB_LEVEL_BATCH; axis++)
        SB_TRY(compare_rows(with, axis));
    return SB_OK;
}

sb_status check_case_sweep(const check_case *call, sb_stream *stream, int64_t *runs) {
    const sb_op_info *info;
    SB_TRY(sb_op_find(call->op, &info));
    sweep with = {call, stream, SB_OPTIONS_INIT, runs};
    with.options.level = info->level;
    SB_TRY(sb_options_resolve(&with.options));
    if (sb_any_complex(check_operands(call->tensors).list, call->operand_count))
        with.options.device = SB_CPU;
    /* Small cases then take the paths of large ones. */
    const double usual_cycles = sb_cycles_per_worker;
    const int64_t usual_bypass = sb_bypass_cache_bytes, usual_blocks = sb_gpu_blocks_wanted;
    sb_cycles_per_worker = 0.01;
    const sb_status status = info->level < SB_LEVEL_STRONG   ? compare_repeats(&with)
                             : with.options.device == SB_CPU ? compare_settings(&with, usual_bypass)
                                                             : compare_on_device(&with);
    sb_override_tuning(-1);
    sb_gpu_blocks_wanted = usual_blocks;
    sb_cycles_per_worker = usual_cycles;
    sb_bypass_cache_bytes = usual_bypass;
    return status;
}
