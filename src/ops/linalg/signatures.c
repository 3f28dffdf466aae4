/* The operands of each operator, and the shape rule that follows from them. */
#include "ops/linalg/linalg.h"

#include <inttypes.h>
#include <string.h>

/* In bytes: a complex number in f64, and a rotation that waits to be applied. */
enum { NUMBER = 16, ROTATION = 24, ITERATION = 2 * (NUMBER + SB_ROTATIONS_PER_COLUMN * ROTATION) };

#define OPERAND(name_, axes_, ...)                                                                 \
    { .name = (name_), .axes = (axes_), __VA_ARGS__ }
#define PLAIN(name, axes) OPERAND(name, axes, .entries = SB_LIKE_FIRST)
#define REAL(name, axes) OPERAND(name, axes, .entries = SB_REAL_PARTS)
#define COMPLEX(name, axes) OPERAND(name, axes, .entries = SB_MADE_COMPLEX)
#define INTEGER(name, axes) OPERAND(name, axes, .entries = SB_INT32)
#define PANELS(name, axes) OPERAND(name, axes, .in_panels = true)
#define TRANSPOSED(name, axes) OPERAND(name, axes, .transposed = true)
#define TRANSPOSED_PANELS(name, axes) OPERAND(name, axes, .transposed = true, .in_panels = true)

const sb_signature sb_linalg_signatures[] = {
    [SB_SOLVE_TRIANGULAR] = {{TRANSPOSED("a", "nn"), TRANSPOSED_PANELS("b", "nk"),
                              TRANSPOSED_PANELS("x", "nk")},
                             .overwrites_input = true,
                             .divides_a_matrix = true},
    [SB_CHOLESKY] = {{PLAIN("a", "mn"), PLAIN("factor", "mn"), INTEGER("info", "")},
                     .at_most_m = 'n',
                     .overwrites_input = true},
    [SB_LU_FACTOR] = {{PLAIN("a", "mn"), PLAIN("factors", "mn"), INTEGER("pivots", "r"),
                       INTEGER("rows", "m"), INTEGER("info", "")},
                      .overwrites_input = true},
    [SB_QR_FACTOR] = {{PLAIN("a", "mn"), PLAIN("factors", "mn"), PLAIN("tau", "r")},
                      .overwrites_input = true},
    [SB_APPLY_REFLECTORS] = {{PLAIN("reflectors", "mk"), PLAIN("tau", "k"), PLAIN("c", "mn"),
                              PLAIN("product", "mn")},
                             .at_most_m = 'k',
                             .overwrites_input = true},
    [SB_TRIDIAGONALIZE] = {{PLAIN("a", "nn"), PLAIN("reflectors", "nn"), REAL("diagonal", "n"),
                            REAL("off_diagonal", "e")},
                           .overwrites_input = true,
                           .divides_a_matrix = true,
                           .spare_bytes_per_row = 3 * NUMBER},
    [SB_BIDIAGONALIZE] = {{PLAIN("a", "mn"), PLAIN("left", "mn"), PLAIN("right", "ee"),
                           REAL("diagonal", "n"), REAL("off_diagonal", "e")},
                          .at_most_m = 'n',
                          .overwrites_input = true,
                          .divides_a_matrix = true,
                          .spare_bytes_per_row = 3 * NUMBER},
    [SB_TRIDIAGONAL_EIGH] = {{PLAIN("diagonal", "n"), PLAIN("off_diagonal", "e"),
                              PLAIN("values", "n"), PANELS("vectors", "vn"), INTEGER("info", "")},
                             .divides_a_matrix = true,
                             .spare_bytes_per_row = ITERATION},
    [SB_BIDIAGONAL_SVD] = {{PLAIN("diagonal", "n"), PLAIN("off_diagonal", "e"),
                            PLAIN("values", "n"), PANELS("left", "vn"), PANELS("right", "vn"),
                            INTEGER("info", "")},
                           .divides_a_matrix = true,
                           .spare_bytes_per_row = ITERATION},
    [SB_EIG] = {.operands = {PLAIN("a", "nn"), COMPLEX("values", "n"), COMPLEX("vectors", "vn"),
                             INTEGER("info", "")}},
    [SB_CDIST] = {{TRANSPOSED("x", "mk"), PANELS("y", "nk"), TRANSPOSED_PANELS("distances", "mn")},
                  .divides_a_matrix = true},
    [SB_CDIST_BACKWARD] = {{TRANSPOSED("weights", "mn"), TRANSPOSED_PANELS("y", "nk"),
                            TRANSPOSED_PANELS("x", "mk"), TRANSPOSED_PANELS("gradient", "mk")},
                           .overwrites_input = true,
                           .divides_a_matrix = true},
};

int sb_batch_rank(const sb_problem *problem) {
    const sb_matrix_operand *first = sb_linalg_signatures[problem->op->variant].operands;
    return problem->operands[0]->rank - (int)strlen(first->axes);
}

/* The length of each letter's axis, or -1 while it is unknown. */
typedef struct lengths {
    int64_t of['z' + 1];
} lengths;

static sb_status read_lengths(const sb_problem *problem, int input, lengths *known) {
    const sb_matrix_operand *operands = sb_linalg_signatures[problem->op->variant].operands;
    const sb_tensor *first = problem->operands[0], *given = problem->operands[input];
    const char *name = operands[input].name, *axes = operands[input].axes;
    const int batch_rank = sb_batch_rank(problem), rank = (int)strlen(axes);
    if (batch_rank < 0)
        return SB_INVALID("%s is %s, but needs at least %d axes", name, sb_shape_of(given).text,
                          rank);
    if (given->dtype != first->dtype)
        return SB_INVALID("%s must have the dtype of %s", name, operands[0].name);
    if (given->rank != batch_rank + rank ||
        memcmp(given->shape, first->shape, (size_t)batch_rank * sizeof(int64_t)) != 0)
        return SB_INVALID("%s is %s, but needs the batch axes of %s %s and then %d more", name,
                          sb_shape_of(given).text, operands[0].name, sb_shape_of(first).text, rank);
    for (int axis = batch_rank; axis < given->rank; axis++) {
        int64_t *length = &known->of[(int)axes[axis - batch_rank]];
        if (*length >= 0 && *length != given->shape[axis])
            return SB_INVALID("%s is %s, but its axis %d must have %" PRId64 " elements", name,
                              sb_shape_of(given).text, axis, *length);
        *length = given->shape[axis];
    }
    return SB_OK;
}

static sb_dtype dtype_of(sb_entries entries, sb_dtype first) {
    switch (entries) {
    case SB_LIKE_FIRST: return first;
    case SB_REAL_PARTS: return sb_part_dtype(first);
    case SB_MADE_COMPLEX: return sb_part_dtype(first) == SB_F32 ? SB_C64 : SB_C128;
    default: return SB_I32;
    }
}

sb_status sb_linalg_infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_signature *signature = &sb_linalg_signatures[problem->op->variant];
    const sb_tensor *first = problem->operands[0];
    lengths known;
    memset(&known, -1, sizeof known);
    for (int input = 0; input < problem->input_count; input++) {
        SB_TRY(read_lengths(problem, input, &known));
        if (known.of['n'] >= 0)
            known.of['e'] = sb_max(known.of['n'] - 1, 0);
    }
    if (signature->at_most_m && known.of[(int)signature->at_most_m] > known.of['m'])
        return SB_INVALID("%s is %s, but may not have more columns than rows",
                          signature->operands[0].name, sb_shape_of(first).text);
    known.of['r'] = sb_min(known.of['m'], known.of['n']);
    for (int i = 0; i < problem->op->info.output_count; i++) {
        const sb_matrix_operand *output = &signature->operands[problem->input_count + i];
        if (strchr(output->axes, 'v'))
            known.of['v'] = sb_attr_integer(problem, "vectors") ? known.of['n'] : 0;
        if (output->entries == SB_INT32 && known.of['m'] > INT32_MAX)
            return SB_INVALID("the rows of %s cannot be counted in i32", sb_shape_of(first).text);
        int64_t shape[SB_MAX_RANK + 1];
        int rank = sb_batch_rank(problem);
        memcpy(shape, first->shape, (size_t)rank * sizeof *shape);
        for (const char *letter = output->axes; *letter; letter++)
            shape[rank++] = known.of[(int)*letter];
        SB_TRY(sb_tensor_init(&outputs[i], NULL, dtype_of(output->entries, first->dtype), rank,
                              shape));
    }
    return SB_OK;
}
