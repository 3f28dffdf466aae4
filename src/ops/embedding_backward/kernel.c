/* table[t, :] = tree(grad[i, :] for each i with indices[i] = t) + 0. The lanes run along a row. */
#include "ops/embedding_backward/embedding_backward.h"

#ifdef SB_IN_I64
const sb_table_kernel sb_table_kernels_scalar_i64 = {0};
#else
#include "kernels/lines/access.h"

/* Of `count` >= 1 rows. Each level of the tree takes a block of `room`. */
static const real *tree_of_rows(const sb_table_job *job, const sb_item *rows, int64_t count,
                                int64_t first, int64_t columns, real *room) {
    const sb_lines *lines = &job->plan->grad;
    if (count == 1) {
        const sb_line line = sb_line_at(lines, job->grad, rows->index);
        return line_read(lines, &line, 0, first, columns, room);
    }
    const int64_t half = sb_power_of_two_at_most(count - 1);
    const real *left = tree_of_rows(job, rows, half, first, columns, room),
               *right = tree_of_rows(job, rows + half, count - half, first, columns,
                                     room + SB_TABLE_BLOCK);
    for (int64_t i = 0; i < columns; i += LANES)
        vec_store(room + i,
                  vec_load_up_to(left + i, columns - i) + vec_load_up_to(right + i, columns - i));
    return room;
}

static void fill_row(const sb_table_job *job, int64_t number, const sb_item *rows, int64_t count,
                     real *scratch) {
    const sb_lines *lines = &job->plan->table;
    const sb_line line = sb_line_at(lines, job->table, number);
    for (int64_t first = 0; first < lines->length; first += SB_TABLE_BLOCK) {
        const int64_t columns = sb_min(SB_TABLE_BLOCK, lines->length - first);
        const real *sum =
            count ? tree_of_rows(job, rows, count, first, columns, scratch + SB_TABLE_BLOCK) : NULL;
        real *out = line_array(lines, &line, 0, first, scratch);
        for (int64_t i = 0; i < columns; i += LANES)
            vec_store_up_to(out + i,
                            count ? vec_canonical(vec_load_up_to(sum + i, columns - i) + vec_zero())
                                  : vec_zero(),
                            columns - i);
        line_write(lines, &line, 0, first, columns, out);
    }
}

static void fill_rows(const void *context, int64_t first, int64_t end, char *scratch) {
    const sb_table_job *job = context;
    const int64_t total = job->plan->grad.count;
    int64_t at = 0;
    for (int64_t beyond = total; at < beyond;) {
        const int64_t middle = (at + beyond) / 2;
        if (job->sorted[middle].key < (uint64_t)first)
            at = middle + 1;
        else
            beyond = middle;
    }
    for (int64_t number = first, count; number < end; number++, at += count) {
        for (count = 0; at + count < total && job->sorted[at + count].key == (uint64_t)number;)
            count++;
        fill_row(job, number, job->sorted + at, number == job->plan->padding_row ? 0 : count,
                 (real *)scratch);
    }
}

const sb_table_kernel SB_KERNEL(sb_table_kernels) = {fill_rows};
#endif
