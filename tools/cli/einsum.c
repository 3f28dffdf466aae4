/* samebits einsum: the operator of that name, with its specification as the first operand. */
#include "cli/request.h"

#include <ctype.h>
#include <string.h>

static const cli_option option_shard = {"shard", 0, "LABEL",
                                        "under mpirun: split this label among the ranks"};

static cli_exit read_shard(const char *label, cli_request *request) {
    const char *spec = request->attrs->value.text;
    if (strlen(label) != 1 || !isalpha((unsigned char)*label) || !strchr(spec, *label))
        return CLI_FAIL(CLI_USAGE, "--shard: '%s' is not a label of %s", label, spec);
    if (request->settings.device != SB_CPU)
        return CLI_FAIL(CLI_FAILURE, "--shard runs on the CPU only");
    request->shard = *label;
    return cli_impose(&request->settings);
}

static cli_exit contract(const cli_arguments *arguments, sb_mesh *mesh) {
    if (arguments->operand_count < 2)
        return cli_usage_error(&cli_einsum, "einsum needs a SPEC and at least one FILE");
    cli_request request = {
        .attrs = {sb_attr_text("spec", arguments->operands[0])}, .attr_count = 1, .mesh = mesh};
    CLI_TRY(cli_check(sb_op_find("einsum", &request.op)));
    CLI_TRY(cli_request_parse(arguments, &request));
    if (mesh)
        CLI_TRY(read_shard(cli_value(arguments, &option_shard), &request));
    return cli_request_run(&request);
}

static cli_exit run(const cli_arguments *arguments) {
    sb_mesh *mesh = NULL;
    if (cli_value(arguments, &option_shard))
        CLI_TRY(cli_join_ranks(&mesh));
    return cli_leave_ranks(mesh, contract(arguments, mesh));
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
    .options = {CLI_REQUEST_OPTIONS, &option_shard},
    .run = run,
};
