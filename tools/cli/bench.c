/* samebits bench: runs benchmark configs. */
#include "bench/dispatch/dispatch.h"
#include "bench/isolate.h"
#include "bench/registry.h"
#include "bench/support.h"
#include "cli/options.h"
#include "io/json_settings.h"

#include <stdio.h>

static const cli_option
    option_output = {"output", 'o', "DIR",
                     "where results go (default: a config's output_dir, or ./output)"},
    option_verbose = {"verbose", 'v', NULL, "show each contender"},
    option_list = {"list", 0, NULL, "list the adapters"},
    option_dry_run = {"dry-run", 0, NULL, "only validate the configs"},
    option_match = {"match", 0, "TEXT", "run only the tests with TEXT in their run_id"},
    option_plugin = {"plugin", 0, "FILE", "add the adapters in a .c, .so or .py file; repeatable"},
    option_timeout = {"timeout", 0, "SECS", "each test's time limit (default: timeout_ms, or 600)"},
    option_library = {"library", 0, "FILE",
                      "time this libsamebits.so in place of the built-in one"},
    option_against = {"against", 0, "FILE", "add this libsamebits.so as a peer"},
    option_min_ratio = {"min-ratio", 0, "X",
                        "fail a test that is under X times its fastest peer's speed"};

static cli_exit list_adapters(const cli_arguments *arguments) {
    const bool as_json = cli_value(arguments, &cli_option_json);
    json_t *list = as_json ? json_array() : NULL;
    const sb_bench_adapter *adapter;
    for (int i = 0; (adapter = bench_adapter_at(i)); i++) {
        const char *summary = adapter->summary ? adapter->summary : "";
        char name[160];
        snprintf(name, sizeof name, "%s.%s", adapter->category, adapter->framework);
        if (as_json)
            list = io_json_append(list, json_pack("{s:s,s:s,s:o}", "category", adapter->category,
                                                  "framework", adapter->framework, "summary",
                                                  io_json_text(summary)));
        else
            cli_say("%-20s %s", name, summary);
    }
    if (as_json)
        return cli_print_json(list);
    fputs("\nThese frameworks run on samebits:", stdout);
    for (const char *const *name = bench_replaced_frameworks; *name; name++)
        printf(" %s", *name);
    putchar('\n');
    return CLI_SUCCESS;
}

static cli_exit override_setting(const cli_arguments *arguments, const cli_option *option,
                                 sb_setting setting, json_t *overrides) {
    int value = SB_INHERIT;
    CLI_TRY(cli_setting(arguments, option, setting, &value));
    if (value != SB_INHERIT)
        json_object_set_new(overrides, option->name, io_json_setting(setting, value));
    return CLI_SUCCESS;
}

static cli_exit read_overrides(const cli_arguments *arguments, json_t *overrides) {
#define OVERRIDE(constant, name, ...)                                                              \
    CLI_TRY(override_setting(arguments, &cli_option_##name, SB_SETTING_##constant, overrides));
    SB_CALL_SETTINGS(OVERRIDE)
    double min_ratio = 0;
    CLI_TRY(cli_positive(arguments, &option_min_ratio, &min_ratio));
    if (min_ratio)
        json_object_set_new(overrides, "min_ratio", json_real(min_ratio));
    if (cli_value(arguments, &option_library))
        json_object_set_new(overrides, "library",
                            io_json_text(cli_value(arguments, &option_library)));
    return CLI_SUCCESS;
}

static cli_exit run_with_support(const cli_arguments *arguments, const bench_request *request) {
    if (bench_unpack_support() != SB_BENCH_OK)
        return CLI_FAIL(CLI_FAILURE, "%s", sb_last_error());
    const char *plugin;
    for (int i = 0; (plugin = cli_nth_value(arguments, &option_plugin, i)); i++)
        if (bench_load_plugin(plugin) != SB_BENCH_OK)
            return CLI_FAIL(CLI_FAILURE, "%s", sb_last_error());
    if (cli_value(arguments, &option_list))
        return list_adapters(arguments);
    return bench_dispatch(request) ? CLI_SUCCESS : CLI_FAILURE;
}

static cli_exit run(const cli_arguments *arguments) {
    bench_request request = {.inputs = arguments->operands,
                             .input_count = arguments->operand_count,
                             .output = cli_value(arguments, &option_output),
                             .against = cli_value(arguments, &option_against),
                             .match = cli_value(arguments, &option_match),
                             .dry_run = cli_value(arguments, &option_dry_run),
                             .verbose = cli_value(arguments, &option_verbose),
                             .json = cli_value(arguments, &cli_option_json)};
    if (!request.input_count && !cli_value(arguments, &option_list))
        return cli_usage_error(&cli_bench, "bench needs a config file, or a folder of them");
    if (request.output && !*request.output)
        return cli_usage_error(&cli_bench, "--output needs the name of a folder");
    CLI_TRY(cli_positive(arguments, &option_timeout, &request.timeout_seconds));
    request.overrides = json_object();
    cli_exit code = read_overrides(arguments, request.overrides);
    if (code == CLI_SUCCESS) {
        bench_hold_interruptions();
        code = run_with_support(arguments, &request);
        bench_remove_support();
        bench_release_interruptions();
    }
    json_decref(request.overrides);
    return code;
}

const cli_command cli_bench = {
    .name = "bench",
    .operands = "CONFIG...",
    .summary = "run benchmarks from InfiniMetrics-style configs",
    .details = "A CONFIG is a JSON file with a test or a list of them, or a folder of such files.\n"
               "Each test runs in a process of its own. Options win over a config's settings:\n"
               "--device cpu runs the configs that name a GPU. It exits 1 if a test fails, a file\n"
               "is broken, or a target is missed or cannot be judged.\n",
    .options = {&option_output, &option_verbose, &option_list, &option_dry_run, &option_match,
                &option_plugin, &option_timeout, &option_library, &option_against,
                &option_min_ratio, CLI_SETTING_OPTIONS, &cli_option_json},
    .run = run,
};
