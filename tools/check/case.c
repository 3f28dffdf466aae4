#include "check/case.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *check_allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) {
        perror("samebits");
        exit(1);
    }
    return memset(memory, 0xa5, bytes);
}

static sb_status read_input(check_case *call, char *word, sb_dtype dtype) {
    char *at = strchr(word, '[');
    if (!at)
        return SB_INVALID("'%s' is neither a shape nor an attribute", word);
    if (call->input_count == SB_MAX_INPUTS)
        return SB_INVALID("a case has at most %d inputs", SB_MAX_INPUTS);
    *at++ = '\0';
    call->takes_dtype |= !*word;
    if (*word)
        SB_TRY(sb_dtype_parse(word, &dtype));
    int64_t shape[SB_MAX_RANK + 1];
    int rank = 0;
    for (; *at >= '0' && *at <= '9' && rank <= SB_MAX_RANK; at += *at == ',')
        shape[rank++] = strtoll(at, &at, 10);
    if (rank <= SB_MAX_RANK && strcmp(at, "]") != 0)
        return SB_INVALID("a shape ends in '%s', not ']'", at);
    return sb_tensor_init(&call->tensors[call->input_count++], NULL, dtype, rank, shape);
}

static int pattern_named(const char *word) {
    static const char *const names[] = {
        [CHECK_WIDE] = "wide", [CHECK_REPEATS] = "repeats", [CHECK_CANCELS] = "cancels"};
    int pattern = 0;
    while (pattern < CHECK_PATTERN_COUNT && strcmp(word, names[pattern]) != 0)
        pattern++;
    return pattern;
}

static sb_status read_case(check_case *call, const char *op, const char *text, sb_dtype dtype) {
    *call = (check_case){.op = op};
    if (snprintf(call->text, sizeof call->text, "%s", text) >= (int)sizeof call->text)
        return SB_INVALID("a case has at most %zu characters", sizeof call->text - 1);
    const char *out_dtype = NULL;
    for (char *rest = call->text, *word; (word = strtok_r(rest, " ", &rest));) {
        char *equals = strchr(word, '=');
        if (equals && call->attr_count == SB_MAX_ATTRS)
            return SB_INVALID("a case has at most %d attributes", SB_MAX_ATTRS);
        if (equals) {
            *equals = '\0';
            call->attrs[call->attr_count++] = sb_attr_text(word, equals + 1);
        } else if (!strncmp(word, "->", 2)) {
            out_dtype = word + 2;
        } else if (!strcmp(word, "packed")) {
            call->packed |= 1U << call->input_count;
        } else if (pattern_named(word) < CHECK_PATTERN_COUNT) {
            call->patterns[pattern_named(word)] |= 1U << call->input_count;
        } else {
            SB_TRY(read_input(call, word, dtype));
        }
    }
    const sb_op_info *info;
    sb_tensor *outputs = &call->tensors[call->input_count];
    SB_TRY(sb_op_find(op, &info));
    SB_TRY(sb_infer(op, check_operands(call->tensors).list, call->input_count, call->attrs,
                    call->attr_count, outputs));
    call->operand_count = call->input_count + info->output_count;
    return out_dtype ? sb_dtype_parse(out_dtype, &outputs->dtype) : SB_OK;
}

sb_status check_case_open(check_case *call, const char *op, const char *text, sb_dtype dtype) {
    SB_TRY(read_case(call, op, text, dtype));
    for (int i = 0; i < call->operand_count; i++) {
        const size_t bytes = sb_tensor_bytes(&call->tensors[i]);
        if (bytes > CHECK_MAX_BYTES)
            return SB_INVALID("an operand of a case has at most %zu bytes", CHECK_MAX_BYTES);
        call->tensors[i].data = check_allocate(bytes);
    }
    return SB_OK;
}

void check_case_close(check_case *call) {
    for (int i = 0; i < call->operand_count; i++)
        free(call->tensors[i].data);
}

uint32_t check_case_dtypes(const sb_op_info *op, const char *text) {
    check_case call;
    const int first = __builtin_ctz(op->dtypes);
    const bool fixed =
        read_case(&call, op->name, text, (sb_dtype)first) == SB_OK && !call.takes_dtype;
    const uint32_t real = op->dtypes & SB_REAL_DTYPES;
    return fixed ? 1U << first : real ? real : op->dtypes;
}

sb_status check_case_define(const check_case *call) {
    return sb_call_reference(call->op, check_operands(call->tensors).list, call->operand_count,
                             call->attrs, call->attr_count);
}
