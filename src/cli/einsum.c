/* samebits einsum: the operator of that name, with its specification as the first operand. */
#include "cli/request.h"

static cli_exit run(const cli_arguments *arguments) {
    if (arguments->operand_count < 2)
        return cli_usage_error(&cli_einsum, "einsum needs a SPEC and at least one FILE");
    cli_request request = {.attrs = {sb_attr_text("spec", arguments->operands[0])},
                           .attr_count = 1};
    CLI_TRY(cli_check(sb_op_find("einsum", &request.op)));
    CLI_TRY(cli_request_parse(arguments, &request));
    return cli_request_run(&request);
}

const cli_command cli_einsum = {
    .name = "einsum",
    .operands = "SPEC FILE... [KEY=VALUE...] [-o OUT]",
    .summary = "contract tensors from files, in NumPy's einsum notation",
    .details =
        "Contracts tensors in NumPy's einsum notation. Quote SPEC, or the shell takes its '>'.\n"
        "'samebits ops einsum' lists the attributes, such as alpha and path.\n"
        "FILE is x.npy or model.safetensors:tensor.name; a file of one tensor needs no name.\n"
        "The result's shape, dtype and digest are printed, with or without -o.\n\n"
        "  samebits einsum 'mk,nk->mn' x.npy model.safetensors:fc.weight -o y.npy\n",
    .options = {CLI_REQUEST_OPTIONS},
    .run = run,
};
