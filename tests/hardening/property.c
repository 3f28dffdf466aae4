/* property [COUNT [FIRST]]: draws that many calls, and holds each to the reference bit for bit.
 * A case depends on its number alone, so `property 1 N` repeats case N. */
#include "base/thresholds.h"
#include "base/tuning.h"
#include "core/arithmetic.h"
#include "hardening/resize.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t below(uint64_t *seed, uint64_t limit) { return check_random(seed) % limit; }

/* Mostly small, often at the edge of a vector or a leaf, and now and then long. */
static int64_t draw_length(uint64_t *seed, int64_t usual) {
    const uint64_t kind = below(seed, 16);
    if (kind < 2 || (usual < 2 && kind < 12))
        return usual;
    if (kind < 10)
        return (int64_t)below(seed, 9) + (kind > 2);
    if (kind < 13)
        return ((int64_t)8 << below(seed, 6)) + (int64_t)below(seed, 3) - 1;
    return (int64_t)below(seed, kind < 15 ? 70 : 700);
}

/* Gives some inputs, and sometimes the output, a dtype of their own. */
static void mix_dtypes(char text[CASE_BYTES], const sb_op_info *op, uint64_t *seed) {
    char plain[CASE_BYTES];
    memcpy(plain, text, CASE_BYTES);
    FILE *to = fmemopen(text, CASE_BYTES, "w");
    for (const char *at = plain; *at; fputc(*at++, to))
        if (*at == '[' && (at == plain || at[-1] == ' ') && below(seed, 2))
            fputs(sb_dtype_name(nth_dtype(op->dtypes, check_random(seed))), to);
    if (below(seed, 2))
        fprintf(to, " ->%s", sb_dtype_name((sb_dtype)below(seed, SB_DTYPE_COUNT)));
    fclose(to);
}

/* False, with nothing to close, if the library refuses the call or its reference would be slow. */
static bool draw_call(check_case *call, const sb_op_info *op, char text[CASE_BYTES],
                      sb_dtype *dtype, uint64_t *seed) {
    const resizable model = resizable_at(op, (int)below(seed, (uint64_t)resizable_count(op)));
    int64_t lengths[MOST_ROLES];
    double volume = 1, flops = 0;
    for (int role = 0; role < model.role_count; role++)
        volume *= (double)sb_max(lengths[role] = draw_length(seed, model.roles[role]), 1);
    const double budget = below(seed, 100) ? 4e3 : 4e5;
    if (volume > 8 * budget)
        return false;
    resize(text, &model, lengths);
    if (!strstr(text, "packed") && !below(seed, 4))
        mix_dtypes(text, op, seed);
    const bool prefers_floats = model.dtypes & SB_FLOAT_DTYPES && below(seed, 2);
    *dtype = nth_dtype(model.dtypes & (prefers_floats ? SB_FLOAT_DTYPES : ~0U), check_random(seed));
    bool fits = check_case_open(call, op->name, text, *dtype) == SB_OK &&
                sb_infer_flops(op->name, check_operands(call->tensors).list, call->operand_count,
                               call->attrs, call->attr_count, NULL, &flops) == SB_OK &&
                flops <= 4 * budget;
    for (int i = 0; fits && i < call->operand_count; i++)
        fits = (double)sb_tensor_count(&call->tensors[i]) <= budget;
    if (fits) {
        check_case_fill_from(call, check_random(seed), below(seed, 2));
        fits = check_case_define(call) == SB_OK;
    }
    if (!fits)
        check_case_close(call);
    return fits;
}

static bool holds(int64_t number, int op_count) {
    uint64_t seed = (uint64_t)number * 0x9e3779b97f4a7c15;
    const sb_op_info *op = sb_op_at((int)below(&seed, (uint64_t)op_count));
    check_case call;
    char text[CASE_BYTES];
    sb_dtype dtype;
    const int arithmetic = (int)below(&seed, SB_ARITHMETIC_COUNT);
    sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, arithmetic); /* for the reference */
    while (!draw_call(&call, op, text, &dtype, &seed))
        continue;
    sb_options options = {sizeof options, (int)below(&seed, 2) + SB_LEVEL_STRONG,
                          (int)below(&seed, 8) + 1, .device = SB_CPU, .arithmetic = arithmetic};
    do
        options.isa = (int)below(&seed, SB_ISA_NEON + 1);
    while (!sb_isa_available((sb_isa)options.isa));
    sb_cycles_per_worker = below(&seed, 2) ? 0.01 : 100;
    sb_bypass_cache_bytes = below(&seed, 2) ? INT64_MAX : 0;
    sb_override_tuning((int)below(&seed, SB_FAMILY_COUNT));
    const sb_status status = check_case_compare(&call, &options, below(&seed, 3) ? &seed : NULL);
    if (status != SB_OK)
        printf("FAIL case %" PRId64 ": %s '%s' in %s under %s: %s\n", number, op->name, text,
               sb_dtype_name(dtype), sb_arithmetic_name((sb_arithmetic)arithmetic),
               sb_last_error());
    check_case_close(&call);
    return status == SB_OK;
}

int main(int argc, char **argv) {
    const int64_t count = argc > 1 ? strtoll(argv[1], NULL, 10) : 10000,
                  first = argc > 2 ? strtoll(argv[2], NULL, 10) : 0;
    int64_t passed = 0, failed = 0;
    int op_count = 0;
    while (sb_op_at(op_count))
        op_count++;
    for (int64_t number = first; op_count && number < first + count && failed < 20; number++)
        ++*(holds(number, op_count) ? &passed : &failed);
    printf("%" PRId64 " drawn calls gave the reference's bits\n%d passed, %" PRId64 " failed\n",
           passed, !failed, failed);
    return failed || !passed;
}
