/* From the words of a command line to a cli_request. */
#include "cli/request.h"
#include "io/paths.h"
#include "io/tensor_file.h"

#include <stdio.h>
#include <string.h>

const cli_option cli_option_output = {
    "output", 'o', "OUT", "write the result to OUT, a .npy or .safetensors file; one for each"};
const cli_option cli_option_dtype = {"dtype", 0, "NAME",
                                     "the result's dtype, such as f32 or bf16; also dtype=NAME"};
const cli_option cli_option_repeat = {"repeat", 0, "N", "run N times and report the median time"};

enum { REPEAT_LIMIT = 1000000 };

/* The length of KEY if the word is KEY=VALUE, and otherwise 0. */
static size_t key_length(const char *word) {
    const size_t length =
        strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return word[length] == '=' ? length : 0;
}

static bool has_key(const char *word, const char *key) {
    return key_length(word) == strlen(key) && !strncmp(word, key, strlen(key));
}

static const char *attr_named_by(const sb_op_info *op, const char *word) {
    for (int i = 0; i < op->attr_count; i++)
        if (has_key(word, op->attrs[i]->name))
            return op->attrs[i]->name;
    return NULL;
}

static bool is_given(const cli_request *request, const char *name) {
    for (int i = 0; i < request->attr_count; i++)
        if (!strcmp(request->attrs[i].name, name))
            return true;
    return false;
}

static cli_exit set_dtype(cli_request *request, const char *name) {
    sb_dtype dtype;
    CLI_TRY(cli_check_usage(sb_dtype_parse(name, &dtype)));
    if (request->has_dtype && request->dtype != dtype)
        return CLI_FAIL(CLI_USAGE, "the dtype is given twice, as %s and as %s",
                        sb_dtype_name(request->dtype), sb_dtype_name(dtype));
    request->has_dtype = true;
    request->dtype = dtype;
    return CLI_SUCCESS;
}

static cli_exit unknown_attr(const sb_op_info *op, const char *word) {
    char known[512] = "";
    for (int i = 0; i < op->attr_count; i++)
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s, ", op->attrs[i]->name);
    return CLI_FAIL(CLI_USAGE, "%s has no attribute '%.*s'; it takes %sdtype", op->name,
                    (int)key_length(word), word, known);
}

static cli_exit add_attr(cli_request *request, const char *word) {
    const char *value = word + key_length(word) + 1;
    if (has_key(word, "dtype"))
        return set_dtype(request, value);
    const char *name = attr_named_by(request->op, word);
    if (!name)
        return unknown_attr(request->op, word);
    if (is_given(request, name))
        return CLI_FAIL(CLI_USAGE, "the attribute '%s' is given twice", name);
    if (request->attr_count == CLI_MAX_ATTRS)
        return CLI_FAIL(CLI_USAGE, "there are more than %d attributes", CLI_MAX_ATTRS);
    request->attrs[request->attr_count++] = sb_attr_text(name, value);
    return CLI_SUCCESS;
}

static cli_exit add_operand(cli_request *request, const char *word) {
    /* A name such as lr=0.1.npy is a file. */
    if (key_length(word) && !io_looks_like_reference(word))
        return add_attr(request, word);
    if (request->file_count < SB_MAX_INPUTS)
        request->files[request->file_count] = word;
    request->file_count++;
    return CLI_SUCCESS;
}

static cli_exit check_complete(const cli_command *command, const cli_request *request) {
    const sb_op_info *op = request->op;
    if (request->file_count < op->min_inputs || request->file_count > op->max_inputs) {
        if (op->min_inputs == op->max_inputs)
            return cli_usage_error(command, "%s takes %d file%s (%s), not %d", op->name,
                                   op->min_inputs, op->min_inputs == 1 ? "" : "s", op->inputs,
                                   request->file_count);
        return cli_usage_error(command, "%s takes %d to %d files (%s), not %d", op->name,
                               op->min_inputs, op->max_inputs, op->inputs, request->file_count);
    }
    for (int i = 0; i < op->attr_count; i++)
        if (op->attrs[i]->required && !is_given(request, op->attrs[i]->name))
            return cli_usage_error(command, "%s needs %s=VALUE: %s", op->name, op->attrs[i]->name,
                                   op->attrs[i]->summary);
    return CLI_SUCCESS;
}

static cli_exit read_outputs(const cli_arguments *arguments, cli_request *request) {
    const int wanted = request->op->output_count;
    int count = 0;
    for (const char *path; (path = cli_nth_value(arguments, &cli_option_output, count)); count++) {
        CLI_TRY(cli_check_usage(io_check_extension(path)));
        for (int i = 0; i < count && count < wanted; i++)
            if (io_is_same_file(request->outputs[i], path))
                return CLI_FAIL(CLI_USAGE, "one output file is given twice, as '%s' and as '%s'",
                                request->outputs[i], path);
        if (count < wanted)
            request->outputs[count] = path;
    }
    if (count && count != wanted)
        return CLI_FAIL(CLI_USAGE, "%s has %d output%s, so it takes -o as often, not %d time%s",
                        request->op->name, wanted, wanted == 1 ? "" : "s", count,
                        count == 1 ? "" : "s");
    return CLI_SUCCESS;
}

cli_exit cli_request_parse(const cli_arguments *arguments, cli_request *request) {
    CLI_TRY(read_outputs(arguments, request));
    const char *dtype = cli_value(arguments, &cli_option_dtype);
    if (dtype)
        CLI_TRY(set_dtype(request, dtype));
    request->repeat = 1;
    CLI_TRY(cli_count(arguments, &cli_option_repeat, REPEAT_LIMIT, &request->repeat));
    request->json = cli_value(arguments, &cli_option_json);
    request->timed = request->json || cli_value(arguments, &cli_option_repeat);
    CLI_TRY(cli_settings(arguments, &request->settings));
    for (int i = 1; i < arguments->operand_count; i++)
        CLI_TRY(add_operand(request, arguments->operands[i]));
    return check_complete(arguments->command, request);
}
