/* One operator call as `einsum` and `op` spell it: files, KEY=VALUE attributes and options. */
#ifndef SB_CLI_REQUEST_H
#define SB_CLI_REQUEST_H

#include "cli/options.h"
#include "cli/ranks.h"

enum { CLI_MAX_ATTRS = 32 };

extern const cli_option cli_option_output, cli_option_dtype, cli_option_repeat;

#define CLI_REQUEST_OPTIONS                                                                        \
    &cli_option_output, &cli_option_dtype, CLI_SETTING_OPTIONS, &cli_option_json, &cli_option_repeat

typedef struct cli_request {
    const sb_op_info *op;
    const char *files[SB_MAX_INPUTS];
    int file_count;
    sb_attr attrs[CLI_MAX_ATTRS];
    int attr_count;
    bool has_dtype; /* otherwise the output has the usual dtype for the inputs */
    sb_dtype dtype;
    const char *outputs[SB_MAX_OUTPUTS]; /* all NULL to write nothing */
    sb_options settings;
    int repeat;
    bool json;
    bool timed;
    sb_mesh *mesh; /* NULL in one process */
    char shard;    /* the label that is split over it */
} cli_request;

/* Completes a request that starts with its operator and any attributes of the subcommand's own.
 * The first operand is the subcommand's too. This catches each mistake that shows without opening
 * a file, as a usage error. */
cli_exit cli_request_parse(const cli_arguments *arguments, cli_request *request);

/* Loads the files, runs the operator, writes the output and prints the result. */
cli_exit cli_request_run(const cli_request *request);

#endif
