/* out[t] += tree(source[i] for each i with indices[i] = t), along one axis. */
#include "kernels/lines/access.h"
#include "kernels/order/order.h"
#include "kernels/vector_tree.h"
#include "ops/scatter_add/scatter_add.h"

static void add_line(const sb_scatter_plan *plan, const sb_line *line, const sb_item *sorted,
                     real *buffer) {
    const sb_lines *lines = &plan->lines;
    const sb_dtype dtype = lines->dtypes[SB_SCATTER_OUT];
    const real *source = line_read(lines, line, SB_SCATTER_SOURCE, 0, lines->length, buffer);
    real *terms = buffer + lines->length + SB_CACHE_LINE;
    for (int64_t at = 0, count; at < lines->length; at += count) {
        for (count = 0; at + count < lines->length && sorted[at + count].key == sorted[at].key;
             count++)
            terms[count] = source[sorted[at + count].index];
        const int64_t target =
            sb_read_integer(line->data[SB_SCATTER_INDICES], lines->dtypes[SB_SCATTER_INDICES],
                            sorted[at].index * sb_line_stride(lines, SB_SCATTER_INDICES));
        char *out =
            line->data[SB_SCATTER_OUT] + target * plan->out_stride * sb_element_bytes(dtype);
        const vec sum =
            vec_add(vec_splat(tree_of_run(SB_FOLD_SUM, terms, count, terms)), vec_zero());
        vec_store_as(out, dtype, vec_add(vec_splat(real_load_as(out, dtype)), sum), 1);
    }
}

static void add_lines(const void *context, int64_t first, int64_t end, char *scratch) {
    const sb_scatter_job *job = context;
    const sb_lines *lines = &job->plan->lines;
    sb_item *items = (sb_item *)scratch;
    const sb_item *sorted = NULL;
    const char *indices = NULL; /* lines that share them are sorted once */
    for (int64_t number = first; number < end; number++) {
        const sb_line line = sb_line_at(lines, job->data, number);
        if (!sorted || line.data[SB_SCATTER_INDICES] != indices) {
            indices = line.data[SB_SCATTER_INDICES];
            sb_order_keys(items, indices, lines->dtypes[SB_SCATTER_INDICES],
                          sb_line_stride(lines, SB_SCATTER_INDICES), lines->length, false);
            sorted = sb_order_least(items, items + lines->length, lines->length, lines->length);
        }
        add_line(job->plan, &line, sorted, (real *)(scratch + job->plan->values));
    }
}

const sb_scatter_kernel SB_KERNEL(sb_scatter_kernels) = {add_lines};
