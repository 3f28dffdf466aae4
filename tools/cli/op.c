/* samebits op: any operator of the table, by name. */
#include "cli/request.h"

static cli_exit run(const cli_arguments *arguments) {
    if (arguments->operand_count == 0)
        return cli_usage_error(&cli_op, "op needs an operator's NAME; 'samebits ops' lists them");
    cli_request request = {0};
    CLI_TRY(cli_check_usage(sb_op_find(arguments->operands[0], &request.op)));
    CLI_TRY(cli_request_parse(arguments, &request));
    return cli_request_run(&request);
}

const cli_command cli_op = {
    .name = "op",
    .operands = "NAME FILE... [KEY=VALUE...] [-o OUT]",
    .summary = "run any operator on tensors from files",
    .details =
        "Runs one operator. 'samebits ops NAME' lists its inputs and attributes.\n"
        "FILE is x.npy or model.safetensors:tensor.name; a file of one tensor needs no name.\n"
        "The result's shape, dtype and digest are printed, with or without -o.\n\n"
        "  samebits op sum x.npy axis=0,2 -o total.npy\n"
        "  samebits op cast x.npy --dtype bf16 -o x.safetensors\n",
    .options = {CLI_REQUEST_OPTIONS},
    .run = run,
};
