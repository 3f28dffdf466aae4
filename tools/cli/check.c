/* samebits check: proves the contract on this machine, or records an operator's digests. */
#include "check/digests.h"
#include "cli/options.h"
#include "cli/plain_loop.h"
#include "io/array.h"
#include "io/output.h"
#include "io/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const cli_option option_digests = {"digests", 0, "FILE",
                                          "the digests to use (default: the built-in ones)"},
                        option_record = {"record", 0, "NAME",
                                         "add that operator's digests to FILE, from its reference"};

static const char source_file[] = "tools/check/digests.txt";
enum { MAX_FILE_BYTES = 16 << 20 };

static cli_exit read_file(const char *path, io_mapping *file, check_digests *digests) {
    digests->may_be_older = true;
    CLI_TRY(cli_check(io_map(path, file)));
    if (file->size > MAX_FILE_BYTES)
        return CLI_FAIL(CLI_FAILURE, "%s is larger than %d bytes", path, MAX_FILE_BYTES);
    if (check_read_digests(digests, file->size ? (const char *)file->bytes : "", file->size) !=
        SB_OK)
        return CLI_FAIL(CLI_FAILURE, "%s: %s", path, sb_last_error());
    return CLI_SUCCESS;
}

/* The file as it was, under the present format's number, and then the new lines. */
static sb_status write_with(const char *path, const io_mapping *file, const check_digests *digests,
                            io_piece added) {
    if (!file->size)
        return io_write_file(path, &added, 1);
    const size_t before = digests->format_at, after = before + sizeof CHECK_FORMAT - 1;
    const io_piece pieces[] = {{file->bytes, before},
                               {CHECK_FORMAT, after - before},
                               {file->bytes + after, file->size - after},
                               added};
    return io_write_file(path, pieces, SB_COUNT(pieces));
}

static cli_exit record(const char *name, const char *path, io_mapping *file,
                       check_digests *digests) {
    const sb_op_info *op;
    CLI_TRY(cli_check_usage(sb_op_find(name, &op)));
    if (!path && access(source_file, F_OK) != 0)
        return cli_usage_error(&cli_check_command,
                               "outside the source tree, --record needs --digests");
    path = path ? path : source_file;
    if (access(path, F_OK) == 0)
        CLI_TRY(read_file(path, file, digests));
    char *added = NULL;
    size_t size = 0;
    FILE *to = open_memstream(&added, &size);
    if (!to)
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    if (!file->size)
        check_print_heading(to);
    else if (file->bytes[file->size - 1] != '\n')
        fputc('\n', to);
    int count;
    sb_status status = check_record(to, digests, op, &count);
    if (status == SB_OK && !count)
        status =
            SB_INVALID("%s has digests in %s already, and they are never replaced", name, path);
    if (fclose(to) != 0)
        status = SB_FAIL(SB_ERROR_MEMORY, "out of memory");
    if (status == SB_OK)
        status = write_with(path, file, digests, (io_piece){added, size});
    free(added);
    if (status == SB_OK)
        printf("recorded %s in %s\n", name, path);
    return cli_check(status);
}

/* The share of some plain left-to-right sums that change when two threads split them. */
static sb_status run_control(double *differing) {
    enum { SUMS = 64, TERMS = 512 };
    static float x[TERMS], weight[SUMS * TERMS], sums[2][SUMS];
    sb_tensor a, b, out;
    SB_TRY(sb_tensor_init(&a, x, SB_F32, 2, (int64_t[]){1, TERMS}));
    SB_TRY(sb_tensor_init(&b, weight, SB_F32, 2, (int64_t[]){SUMS, TERMS}));
    check_fill(&a, 1, false);
    check_fill(&b, 2, false);
    for (int threads = 1; threads <= 2; threads++) {
        SB_TRY(sb_tensor_init(&out, sums[threads - 1], SB_F32, 2, (int64_t[]){1, SUMS}));
        SB_TRY(cli_plain_linear(&a, &b, &out, threads));
    }
    *differing = 0;
    for (int i = 0; i < SUMS; i++)
        *differing += (sums[0][i] != sums[1][i]) / (double)SUMS;
    return SB_OK;
}

static void print_summary(const json_t *result, int passed, double control) {
    size_t i;
    const json_t *each;
    const json_t *model = json_object_get(result, "model"),
                 *skipped = json_object_get(result, "skipped");
    const char *device = json_string_value(json_object_get(result, "device"));
    printf("numerics version %d under %s, on", SB_NUMERICS_VERSION,
           json_string_value(json_object_get(result, "arithmetic")));
    json_array_foreach (json_object_get(result, "isas"), i, each)
        printf("%s %s", i ? "," : "", json_string_value(each));
    if (model)
        printf(" %s (%s); whole and cut into blocks", device, json_string_value(model));
    else
        printf("; 1, 2, 3 and 7 threads");
    printf("; odd layouts; rows alone and in batches\n"
           "control: a plain left-to-right sum changes in %.0f%% of results on 2 threads%s\n",
           100 * control, control > 0 ? ", as it should" : ", SO THIS CHECK PROVES NOTHING");
    if (json_array_size(skipped))
        printf("skipped, since they have no kernel for %s:", device);
    json_array_foreach (skipped, i, each)
        printf(" %s%s", json_string_value(each), i + 1 < json_array_size(skipped) ? "" : "\n");
    const json_t *failures = json_object_get(result, "failures");
    json_array_foreach (failures, i, each)
        printf("FAIL %s: %s\n", json_string_value(json_object_get(each, "operator")),
               json_string_value(json_object_get(each, "message")));
    printf("%d passed, %zu failed (%" JSON_INTEGER_FORMAT " runs in %.1f s)\n", passed,
           json_array_size(failures), json_integer_value(json_object_get(result, "runs")),
           json_real_value(json_object_get(result, "seconds")));
}

static const char *chosen(const cli_arguments *arguments, int i) {
    if (arguments->operand_count)
        return i < arguments->operand_count ? arguments->operands[i] : NULL;
    return sb_op_at(i) ? sb_op_at(i)->name : NULL;
}

static cli_exit prove(const cli_arguments *arguments, const check_digests *digests,
                      const sb_options *settings) {
    const sb_device device = (sb_device)settings->device;
    const double start = sb_clock();
    double control;
    CLI_TRY(cli_check(run_control(&control)));
    json_t *failures = json_array(), *isas = json_array(), *skipped = json_array();
    CLI_TRY(cli_check(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, device)));
    CLI_TRY(cli_check(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, settings->arithmetic)));
    for (int isa = 0; device == SB_CPU && sb_isa_name((sb_isa)isa); isa++)
        if (sb_isa_available((sb_isa)isa))
            json_array_append_new(isas, json_string(sb_isa_name((sb_isa)isa)));
    int passed = 0, count = 0;
    int64_t runs = 0;
    for (const char *name; (name = chosen(arguments, count)); count++) {
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "%s\033[K\r", name);
        if (!arguments->operand_count &&
            !(sb_op_devices(sb_op_at(count)) >> sb_device_kind(device) & 1))
            json_array_append_new(skipped, json_string(name));
        else if (check_operator(digests, name, NULL, &runs) == SB_OK)
            passed++;
        else
            json_array_append_new(
                failures, json_pack("{s:s,s:s}", "operator", name, "message", sb_last_error()));
    }
    const bool held = !json_array_size(failures) && passed && control > 0;
    json_t *result =
        json_pack("{s:b,s:i,s:o,s:i,s:o,s:I,s:f,s:f,s:s,s:o*,s:o,s:s}", "same", held, "numerics",
                  SB_NUMERICS_VERSION, "isas", isas, "passed", passed, "failures", failures, "runs",
                  (json_int_t)runs, "control", control, "seconds", sb_clock() - start, "device",
                  sb_device_name(device), "model",
                  device == SB_CPU ? NULL : io_json_text(sb_device_model(device)), "skipped",
                  skipped, "arithmetic", sb_arithmetic_name((sb_arithmetic)settings->arithmetic));
    if (cli_value(arguments, &cli_option_json)) {
        CLI_TRY(cli_print_json(result));
    } else {
        print_summary(result, passed, control);
        json_decref(result);
    }
    return held ? CLI_SUCCESS : CLI_FAILURE;
}

static cli_exit run_with(const cli_arguments *arguments, io_mapping *file, check_digests *digests) {
    const char *path = cli_value(arguments, &option_digests);
    const char *name = cli_value(arguments, &option_record);
    if (name && (arguments->operand_count || cli_nth_value(arguments, &option_record, 1)))
        return cli_usage_error(arguments->command, "--record takes one operator");
    if (name)
        return record(name, path, file, digests);
    sb_options settings;
    CLI_TRY(cli_settings(arguments, &settings));
    for (int i = 0; i < arguments->operand_count; i++)
        CLI_TRY(cli_check_usage(sb_op_find(arguments->operands[i], &(const sb_op_info *){NULL})));
    CLI_TRY(path ? read_file(path, file, digests)
                 : cli_check(check_read_digests(digests, NULL, 0)));
    return prove(arguments, digests, &settings);
}

static cli_exit run(const cli_arguments *arguments) {
    io_mapping file = {0};
    check_digests digests = {0};
    const cli_exit outcome = run_with(arguments, &file, &digests);
    check_free_digests(&digests);
    io_unmap(&file);
    return outcome;
}

const cli_command cli_check_command = {
    .name = "check",
    .operands = "[NAME...]",
    .summary = "prove on this machine that every operator gives the recorded bits",
    .details =
        "Runs each operator, or the named ones, on every instruction set of this CPU, on\n"
        "1, 2, 3 and 7 threads, with odd layouts, and row by row. Each result must equal the\n"
        "reference's, and those must have the recorded digests.\n"
        "With --device, a GPU's kernels are held to the same reference.\n"
        "Each arithmetic has its own digests, which --arithmetic chooses.\n",
    .options = {&option_digests, &option_record, &cli_option_device, &cli_option_arithmetic,
                &cli_option_json},
    .run = run,
};
