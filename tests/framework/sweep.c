/* Holds one call to its reference under every setting that must not matter. */
#include "base/thresholds.h"
#include "core/reference.h"
#include "framework/call.h"
#include "runtime/problem.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct sweep {
    const test_call *call;
    sb_stream *stream;
    test_stats *stats;
    sb_tensor expected;
    sb_options options;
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
            const int other = (int)(test_random(seed) % (uint64_t)(i + 1));
            order[i] = order[other];
            order[other] = i;
        }
        int64_t stride = test_random(seed) % 5 ? 1 : 3;
        for (int i = 0; i < tensor->rank; i++) {
            tensor->strides[order[i]] = test_random(seed) % 5 ? stride : -stride;
            stride = stride * sb_max(tensor->shape[order[i]], 1) + (int64_t)(test_random(seed) % 2);
        }
        skew = (1 + test_random(seed) % 7) * sb_dtype_size(tensor->dtype);
    }
    char *block = test_allocate(skew + sb_tensor_bytes(tensor));
    tensor->data = block + skew - sb_tensor_span(tensor).low;
    return block;
}

/* Runs on copies of `inputs`. All of the output's span must match, so the gaps stay untouched. */
static void compare(const sweep *with, const sb_tensor *inputs, const sb_tensor *expected,
                    uint64_t *seed, const char *variation) {
    test_stats *stats = with->stats;
    const int last = with->call->input_count;
    sb_tensor tensors[SB_MAX_INPUTS + 1];
    char *blocks[SB_MAX_INPUTS + 1];
    for (int i = 0; i <= last; i++) {
        tensors[i] = i < last ? inputs[i] : *expected;
        blocks[i] = lay_out(&tensors[i], seed);
        if (i < last)
            copy_elements(&tensors[i], &inputs[i]);
    }
    sb_tensor wanted = tensors[last];
    char *wanted_block = lay_out(&wanted, NULL);
    copy_elements(&wanted, expected);

    const char *got = (const char *)tensors[last].data + sb_tensor_span(&wanted).low;
    const size_t bytes = sb_tensor_bytes(&wanted), element = sb_dtype_size(wanted.dtype);
    if (TEST_ASSERT_OK(test_call_run(with->call, tensors, &with->options, with->stream)) &&
        memcmp(got, wanted_block, bytes) != 0) {
        test_fail(stats, __FILE__, __LINE__,
                  "differs from the reference with %s, on %s, %d threads, level %d", variation,
                  sb_isa_name((sb_isa)with->options.isa), with->options.threads,
                  with->options.level);
        test_arrays_equal(stats, __FILE__, __LINE__, got, wanted_block, element,
                          (int64_t)(bytes / element));
    }
    free(wanted_block);
    for (int i = 0; i <= last; i++)
        free(blocks[i]);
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
static void compare_rows(const sweep *with, const sb_problem *problem, int axis) {
    const test_call *call = with->call;
    uint32_t axes[SB_MAX_INPUTS] = {0};
    if (!problem->op->row_axes || !problem->op->row_axes(problem, axis, axes) ||
        sb_tensor_count(&with->expected) == 0)
        return;
    for (int i = 0; i < call->input_count; i++)
        if (sb_tensor_count(&call->tensors[i]) == 0)
            return;
    const int64_t rows = with->expected.shape[axis];
    for (int64_t row = rows - 1; row >= 0; row -= sb_divide_up(rows, axis ? 2 : 7)) {
        sb_tensor inputs[SB_MAX_INPUTS];
        for (int i = 0; i < call->input_count; i++)
            inputs[i] = slice(&call->tensors[i], axes[i], row);
        const sb_tensor expected = slice(&with->expected, 1U << axis, row);
        char variation[64];
        snprintf(variation, sizeof variation, "row %" PRId64 " alone, along axis %d", row, axis);
        compare(with, inputs, &expected, NULL, variation);
    }
}

static void compare_settings(sweep *with, const sb_problem *problem) {
    static const int thread_counts[] = {1, 2, 3, 7};
    const double usual_cycles = sb_cycles_per_worker;
    const int64_t usual_bypass = sb_bypass_cache_bytes;
    sb_cycles_per_worker = 0.01;
    with->options.level = problem->op->info.level;
    uint64_t seed = (uint64_t)sb_tensor_bytes(&with->expected);
    for (int isa = 0; sb_isa_name((sb_isa)isa) && !with->stats->failures; isa++) {
        if (!sb_isa_available((sb_isa)isa))
            continue;
        with->options.isa = isa;
        for (int i = 0; i < SB_COUNT(thread_counts); i++) {
            with->options.threads = thread_counts[i];
            sb_bypass_cache_bytes = i % 2 ? 0 : usual_bypass;

            compare(with, with->call->tensors, &with->expected, NULL, "row-major operands");
            compare(with, with->call->tensors, &with->expected, &seed, "odd strides and alignment");
        }
        with->options.threads = 2;
        for (int axis = 0; axis < with->expected.rank; axis++)
            if (problem->op->info.level == SB_LEVEL_BATCH)
                compare_rows(with, problem, axis);
    }
    sb_cycles_per_worker = usual_cycles;
    sb_bypass_cache_bytes = usual_bypass;
}

void test_call_sweep(const test_call *call, sb_stream *stream, test_stats *stats) {
    const int last = call->input_count;
    sweep with = {call, stream, stats, call->tensors[last], SB_OPTIONS_INIT};
    char *block = lay_out(&with.expected, NULL);
    const sb_tensor *operands[SB_MAX_INPUTS + 1];
    for (int i = 0; i <= last; i++)
        operands[i] = i < last ? &call->tensors[i] : &with.expected;
    sb_problem problem;
    if (TEST_ASSERT_OK(
            sb_call_reference(call->op, operands, last + 1, call->attrs, call->attr_count)) &&
        TEST_ASSERT_OK(
            sb_problem_read(&problem, call->op, operands, last + 1, call->attrs, call->attr_count)))
        compare_settings(&with, &problem);
    free(block);
}
