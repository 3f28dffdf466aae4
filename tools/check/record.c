/* Makes the lines that a file of digests lacks, from an operator's reference. */
#include "check/digests.h"

#include <string.h>

/* An arithmetic governs only the 16-bit floats. f32 is there to show that it leaves the rest. */
static const uint32_t dtypes_of_an_arithmetic = 1U << SB_F32 | 1U << SB_F16 | 1U << SB_BF16;

static sb_status record_case(FILE *to, const check_digests *digests, const sb_op_info *op,
                             const char *text, int *count) {
    check_line ieee = {.op = op->name, .text = text, .dtypes = check_case_dtypes(op, text)};
    if (!check_find_line(digests, op->name, text, SB_ARITHMETIC_IEEE)) {
        SB_TRY(check_compute_line(&ieee, NULL, NULL));
        check_print_line(to, &ieee);
        ++*count;
    }
    if (ieee.dtypes & dtypes_of_an_arithmetic)
        ieee.dtypes &= dtypes_of_an_arithmetic;
    SB_TRY(check_compute_line(&ieee, NULL, NULL));
    for (int arithmetic = SB_ARITHMETIC_IEEE + 1; arithmetic < SB_ARITHMETIC_COUNT; arithmetic++) {
        check_line line = ieee;
        line.arithmetic = (sb_arithmetic)arithmetic;
        if (check_find_line(digests, op->name, text, line.arithmetic))
            continue;
        SB_TRY(check_compute_line(&line, NULL, NULL));
        if (strcmp(line.digest.hex, ieee.digest.hex) != 0) {
            check_print_line(to, &line);
            ++*count;
        }
    }
    return SB_OK;
}

sb_status check_record(FILE *to, const check_digests *digests, const sb_op_info *op, int *count) {
    *count = 0;
    if (!op->cases || !op->cases[0])
        return SB_INVALID("%s has no cases in its descriptor", op->name);
    for (const char *const *text = op->cases; *text; text++)
        SB_TRY(record_case(to, digests, op, *text, count));
    return SB_OK;
}
