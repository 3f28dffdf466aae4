/* An input is a spec, a zero, and bytes that choose the operator, the lengths and a path. What is
 * accepted and small must give the reference's bits. */
#include "check/case.h"
#include "fuzz.h"

#include <string.h>

typedef struct choices {
    const char *bytes;
    size_t count, used;
} choices;

static int choose(choices *from, int options) {
    return from->used < from->count ? (unsigned char)from->bytes[from->used++] % options : 0;
}

/* A letter mostly keeps its length. Returns the number of terms. */
static int shape_inputs(const char *spec, choices *from, sb_tensor *tensors) {
    int count = 0;
    for (const char *at = spec; count < SB_MAX_INPUTS; at++) {
        int64_t shape[SB_MAX_RANK];
        int rank = 0;
        for (; *at && !strchr(",-", *at); at++) {
            const int length = 1 + (unsigned char)*at % 3 + choose(from, 16) / 13 * (rank + 1);
            if (*at != ' ' && rank < SB_MAX_RANK && (*at != '.' || choose(from, 2)))
                shape[rank++] = length % 4;
        }
        sb_tensor_init(&tensors[count++], NULL, SB_F32, rank, shape);
        if (*at != ',')
            break;
    }
    return count;
}

static void compare(check_case *call) {
    double flops;
    if (sb_infer_flops(call->op, check_operands(call->tensors).list, call->operand_count,
                       call->attrs, call->attr_count, NULL, &flops) != SB_OK ||
        flops > 2000)
        return;
    for (int i = 0; i < call->operand_count; i++)
        if (sb_tensor_count(&call->tensors[i]) > 100)
            return;
    for (int i = 0; i < call->operand_count; i++)
        call->tensors[i].data = check_allocate(sb_tensor_bytes(&call->tensors[i]));
    check_case_fill(call, false);
    FUZZ_REQUIRE(check_case_define(call) == SB_OK);
    FUZZ_REQUIRE(check_case_compare(call, &(sb_options)SB_OPTIONS_INIT, NULL) == SB_OK);
    check_case_close(call);
}

void fuzz_einsum(const char *data, size_t size) {
    static const char *const ops[] = {"einsum", "contract", "neg", "add", "ternary"};
    char *spec = strndup(data, size);
    FUZZ_REQUIRE(spec);
    choices from = {data, size, strlen(spec) + 1};
    const int op = choose(&from, SB_COUNT(ops));
    check_case call = {.op = ops[op], .attr_count = 1};
    call.attrs[0] = sb_attr_text(op < 2 ? "spec" : "modes", spec);
    const bool has_path = op == 0 && choose(&from, 2);
    call.input_count = shape_inputs(spec, &from, call.tensors);
    call.operand_count = call.input_count + 1;
    int64_t path[2 * SB_MAX_INPUTS];
    for (int i = 0; i < 2 * call.input_count - 2; i++)
        path[i] = choose(&from, call.input_count);
    if (has_path)
        call.attrs[call.attr_count++] = sb_attr_ints("path", path, 2 * call.input_count - 2);
    if (sb_infer(call.op, check_operands(call.tensors).list, call.input_count, call.attrs,
                 call.attr_count, &call.tensors[call.input_count]) == SB_OK)
        compare(&call);
    free(spec);
}
