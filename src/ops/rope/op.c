#include "core/kernel_table.h"
#include "gpu/steps.h"
#include "kernels/elementary/elementary.h"
#include "ops/rope/rope.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_rope_kernel, sb_rope_kernels);

enum { SCRATCH_ARRAYS = 4 };

static sb_status check_positions(const sb_problem *problem, const sb_rotation *rotation) {
    const sb_tensor *x = problem->operands[0], rows = sb_without_axis(x, x->rank - 1);
    const sb_tensor *frequencies = problem->input_count > 2 ? problem->operands[2] : NULL;
    if (frequencies && (frequencies->dtype != SB_F32 || frequencies->rank != 1 ||
                        frequencies->shape[0] != rotation->pairs))
        return SB_INVALID("the frequencies are %s%s, not f32[%" PRId64 "]",
                          sb_dtype_name(frequencies->dtype), sb_shape_of(frequencies).text,
                          rotation->pairs);
    if (!sb_is_integer(problem->operands[1]->dtype))
        return SB_INVALID("positions must be integers, not %s",
                          sb_dtype_name(problem->operands[1]->dtype));
    return sb_check_broadcasts("positions", problem->operands[1], &rows);
}

static sb_status check_tables(const sb_problem *problem, const sb_rotation *rotation) {
    sb_tensor angles = *problem->operands[0];
    angles.shape[angles.rank - 1] = rotation->pairs;
    SB_TRY(sb_check_broadcasts("cos", problem->operands[1], &angles));
    return sb_check_broadcasts("sin", problem->operands[2], &angles);
}

sb_status sb_read_rotation(const sb_problem *problem, bool with_output, sb_rotation *rotation) {
    const sb_tensor *x = problem->operands[0];
    const int64_t width = x->rank ? x->shape[x->rank - 1] : 1,
                  given = sb_attr_integer(problem, "rotated");
    const int64_t rotated = given ? given : width;
    if (rotated < 0 || rotated > width || rotated % 2)
        return SB_INVALID("x is %s, so it cannot rotate %" PRId64 " columns in pairs",
                          sb_shape_of(x).text, rotated);
    *rotation = (sb_rotation){
        (sb_rotation_source)problem->op->variant, sb_attr_integer(problem, "interleaved") != 0,
        rotated / 2, sb_working_type(problem->operands, problem->input_count + with_output)};
    return (rotation->source == SB_BY_POSITIONS ? check_positions : check_tables)(problem,
                                                                                  rotation);
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *x = problem->operands[0];
    SB_TRY(sb_read_rotation(problem, false, &(sb_rotation){0}));
    return sb_tensor_init(outputs, NULL, x->dtype, x->rank, x->shape);
}

static sb_status check_theta(const double *scalars) {
    return scalars[0] >= 1e-30 && scalars[0] <= 1e30
               ? SB_OK
               : SB_INVALID("theta must be from 1e-30 to 1e30, not %g", scalars[0]);
}

void sb_rope_lines(const sb_problem *problem, sb_lines *lines) {
    const sb_tensor *x = problem->operands[0], *first = problem->operands[1];
    const sb_tensor angles =
        problem->op->variant == SB_BY_POSITIONS ? sb_with_axis(first, first->rank) : *first;
    sb_lines_init(lines, x, 1U << (x->rank - 1),
                  (const sb_tensor *[]){sb_output(problem), x, &angles,
                                        problem->input_count > 2 ? problem->operands[2] : NULL});
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    sb_rope_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    SB_TRY(sb_read_rotation(problem, true, &made->rotation));
    sb_rope_lines(problem, &made->lines);
    /* Rows with the same angles, such as a token's heads, then follow each other. */
    sb_axes *across = &made->lines.across, sharing = {0};
    for (int shared = 1; shared >= 0; shared--)
        for (int i = 0; i < across->rank; i++)
            if ((across->axis[i].strides[SB_ROPE_FIRST] == 0) == shared)
                sb_axes_add(&sharing, across->axis[i]);
    *across = sharing;

    made->input_count = problem->input_count;
    made->pitch = sb_round_up(made->lines.length, SB_CACHE_LINE);
    made->shares =
        sb_share_out(made->lines.count, 40 + (double)made->lines.length,
                     SCRATCH_ARRAYS * made->pitch * sb_work_bytes(made->rotation.work), planner);
    made->frequencies =
        sb_reserve(&planner->workspace, made->lines.length * (int64_t)sizeof(float));
    made->isa = (sb_isa)planner->settings.isa;
    made->body = sb_rope_kernels[made->isa][made->rotation.work]->body;
    if (made->rotation.source == SB_BY_POSITIONS)
        planner->check_scalars = check_theta;
    planner->in_place[0] = sb_same_layout(problem->operands[0], sb_output(problem));
    planner->flops = 6 * (double)(made->lines.count * made->rotation.pairs);
    sb_plan_note(planner, "%" PRId64 " pairs in each row", made->rotation.pairs);
    return SB_OK;
}

/* They are f32 in any working type. */
static void find_frequencies(const sb_rope_plan *made, const float *given, float theta, float *to) {
    const int64_t pairs = made->rotation.pairs;
    float *exponents = to + pairs;
    for (int64_t i = 0; i < pairs; i++) {
        to[i] = given ? given[i * sb_line_stride(&made->lines, SB_ROPE_SECOND)] : theta;
        exponents[i] = (float)(2 * i) / (float)(2 * pairs);
    }
    if (given)
        return;
    sb_find_elementary(made->isa, SB_WORK_F32)->pow(to, to, exponents, pairs);
    for (int64_t i = 0; i < pairs; i++)
        to[i] = 1 / to[i];
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_rope_plan *made = state;
    float *frequencies = (float *)(launch->workspace + made->frequencies);
    sb_rope_job job = {made, {launch->data[made->input_count]}, frequencies};
    for (int i = 0; i < made->input_count; i++)
        job.data[SB_ROPE_X + i] = launch->data[i];
    if (made->rotation.source == SB_BY_POSITIONS)
        find_frequencies(made, job.data[SB_ROPE_SECOND], (float)launch->scalars[0], frequencies);
    sb_run_shares(&made->shares, launch, made->body, &job);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    const int rank = problem->operands[0]->rank,
              by_positions = problem->op->variant == SB_BY_POSITIONS;
    if (axis == rank - 1)
        return false;
    axes[0] = 1U << axis;
    sb_broadcast_row_axes(problem, 1, rank - by_positions, axis, axes);
    if (by_positions && problem->input_count > 2)
        axes[2] = 0;
    return true;
}

static const sb_attr_info theta = {"theta", SB_ATTR_SCALAR, false, 10000,
                                   "the base of the frequencies, unless they are given"},
                          interleaved = {"interleaved", SB_ATTR_INT, false, 0,
                                         "pair neighbours, and not the two halves"},
                          rotated = {"rotated", SB_ATTR_INT, false, 0,
                                     "rotate only this many columns; 0 for all"};
static const sb_attr_info *const rope_attrs[] = {&theta, &interleaved, &rotated},
                                 *const rotary_attrs[] = {&interleaved, &rotated};

static const char *const rope_cases[] = {"[2] i64[]", "[3,5,64] i64[5]",
                                         "[5,3,38] i32[5,1] interleaved=1 theta=500000",
                                         "[2,4,21] i16[2,4] f32[6] rotated=12", NULL};
static const char *const rotary_cases[] = {
    "[2] [] []", "[3,5,64] [5,32] [5,32]",
    "[5,3,39] f32[5,1,18] f32[3,18] interleaved=1 rotated=36", NULL};

#define ROTATION(op_name, source, text, input_names, least, attr_list, case_list)                  \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = (input_names),                                                          \
                 .min_inputs = (least),                                                            \
                 .max_inputs = 3,                                                                  \
                 .output_count = 1,                                                                \
                 SB_ATTRS(attr_list),                                                              \
                 .dtypes = SB_FLOAT_DTYPES,                                                        \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list)},                                                            \
        .variant = (source), .own_dtypes = ((source) == SB_BY_POSITIONS) << 1, .infer = infer,     \
        .kernels = {[SB_CPU] = {plan, run}, SB_ON_GPUS(sb_rope_gpu_plan)},                         \
        .reference = sb_rope_reference, .row_axes = row_axes                                       \
    }

const sb_op sb_op_rope =
    ROTATION("rope", SB_BY_POSITIONS, "each pair of a row, turned by position * frequency",
             "x, positions, [frequencies]", 2, rope_attrs, rope_cases);
const sb_op sb_op_rotary =
    ROTATION("rotary", SB_BY_TABLES, "rope with the caller's cosines and sines", "x, cos, sin", 3,
             rotary_attrs, rotary_cases);
