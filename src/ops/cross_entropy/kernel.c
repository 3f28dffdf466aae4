/* loss[r] = (log_total[r] - (logits[r, t] - max[r])) * weight[t] for t = targets[r], and its sums.
 */
#include "ops/cross_entropy/cross_entropy.h"

#ifdef SB_IN_I64
const sb_loss_kernel sb_loss_kernels_scalar_i64 = {0};
#else
#include "kernels/lines/access.h"
#include "kernels/vector_tree.h"

static real class_value(const sb_lines *lines, const sb_line *line, int operand, int64_t target) {
    const sb_dtype dtype = lines->dtypes[operand];
    return real_load_as(
        sb_offset(line->data[operand], dtype, target * sb_line_stride(lines, operand)), dtype);
}

static real sum_in_place(real *terms, int64_t count) {
    return count ? tree_of_run(SB_FOLD_SUM, terms, count, terms) + 0 : 0;
}

static void finish(const sb_loss_plan *plan, void *const *data, char *workspace) {
    const sb_lines *lines = &plan->lines;
    const real *statistics = (const real *)(workspace + plan->statistics);
    real *losses = (real *)(workspace + plan->terms), *weights = losses + lines->count + LINE;
    for (int64_t row = 0; row < lines->count; row++) {
        const sb_line line = sb_line_at(lines, data, row);
        const int64_t target =
            sb_read_integer(line.data[SB_LOSS_TARGETS], lines->dtypes[SB_LOSS_TARGETS], 0);
        losses[row] = weights[row] = 0;
        if (target != plan->loss.ignored) {
            const real d = class_value(lines, &line, SB_LOSS_LOGITS, target) - statistics[2 * row];
            weights[row] =
                data[SB_LOSS_WEIGHT] ? class_value(lines, &line, SB_LOSS_WEIGHT, target) : 1;
            losses[row] = (statistics[2 * row + 1] - d) * weights[row];
        }
        if (plan->loss.reduction == SB_LOSS_NONE)
            vec_store_as(line.data[SB_LOSS_OUT], lines->dtypes[SB_LOSS_OUT], vec_splat(losses[row]),
                         1);
    }
    if (plan->loss.reduction == SB_LOSS_NONE)
        return;
    real total = sum_in_place(losses, lines->count);
    if (plan->loss.reduction == SB_LOSS_MEAN)
        total /= sum_in_place(weights, lines->count);
    vec_store_as(data[SB_LOSS_OUT], lines->dtypes[SB_LOSS_OUT], vec_splat(total), 1);
}

const sb_loss_kernel SB_KERNEL(sb_loss_kernels) = {finish};
#endif
