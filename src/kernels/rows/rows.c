#include "kernels/rows/rows.h"

#include "core/kernel_table.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_rows_kernel, sb_rows_kernels);

enum { LONGEST_PIECE_BYTES = 512 << 10, BATCH_BYTES = 12 << 10, PASSES = 3 };

void sb_rows_plan(sb_rows *rows, sb_rows_kind kind, const sb_tensor *const *operands,
                  uint32_t along, sb_work work, sb_planner *planner) {
    const sb_tensor *x = operands[SB_ROWS_X], *out = operands[SB_ROWS_OUT];
    const sb_lines *lines = &rows->lines;
    const int bytes = sb_work_bytes(work);
    sb_lines_init(&rows->lines, x, along, operands);
    const double cycles = (kind < SB_ROWS_LAYER_NORM ? 0.25 : 0.12) * bytes;
    const double elements = (double)sb_tensor_count(x);
    const int workers = sb_useful_workers(planner->settings.threads, cycles * elements / PASSES);

    rows->kind = kind;
    rows->kernel = sb_rows_kernels[planner->settings.isa][work];
    rows->piece = sb_piece_length(lines, workers, LONGEST_PIECE_BYTES / bytes);
    rows->pieces = sb_max(sb_divide_up(lines->length, rows->piece), 1);
    const int64_t longest = sb_min(rows->piece, lines->length);
    rows->buffer_length = sb_round_up(longest, SB_CACHE_LINE);
    rows->batch = rows->pieces > 1
                      ? 1
                      : sb_max(sb_min(BATCH_BYTES / sb_max(longest * bytes, 1), SB_ROWS_BATCH), 1);
    const int64_t levels = sb_max(longest, rows->pieces) / 2 + SB_CACHE_LINE;
    rows->shares = sb_share_out(lines->count * rows->pieces, 60 + cycles * (double)longest,
                                (rows->batch * rows->buffer_length + levels) * bytes, planner);
    /* Each piece's two results, each row's rescaling, and the levels of a tree over the pieces. */
    const int64_t partials =
        2 * rows->shares.items + 2 * lines->count + rows->pieces + SB_CACHE_LINE;
    if (rows->pieces > 1)
        rows->partials = sb_reserve(&planner->workspace, partials * bytes);
    rows->bypass_cache = out && sb_tensor_count(out) * bytes >= sb_bypass_cache_bytes;

    planner->in_place[0] = out && sb_same_layout(x, out);
    planner->flops = 5 * elements;
    sb_plan_note(planner, "%" PRId64 " rows of %" PRId64 ", each in %" PRId64, lines->count,
                 lines->length, rows->pieces);
}
