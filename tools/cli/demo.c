/* samebits demo: y[M, N] = x[M, K] . weight[N, K] under many settings, beside a plain loop. */
#include "base/base.h"
#include "cli/options.h"
#include "cli/plain_loop.h"
#include "cli/timing.h"
#include "io/array.h"
#include "io/digest.h"

#include <stdio.h>
#include <string.h>

/* The first feed-forward layer of GPT-2 small, on 256 tokens. */
enum { ROWS = 256, DEPTH = 768, COLUMNS = 3072 };

enum { MAX_TRIALS = 16, MAX_TIMED_RUNS = 64 };

static const double timing_seconds = 0.15; /* spent on each trial, after its warm-up */
static const int thread_counts[] = {1, 2, 7};
static const int small_batches[] = {8, 1};

typedef struct layer {
    io_array x, weight, packed, y, first_plain_y;
} layer;

typedef struct trial {
    sb_options settings;
    int batch;
    bool packed;
    double gflops;
    io_digest digest;
} trial;

typedef struct plain_trial {
    double differing; /* the share of outputs whose bits are not those of one thread */
    io_digest digest;
} plain_trial;

typedef struct results {
    trial trials[MAX_TRIALS];
    int trial_count;
    int differing_trials;
    plain_trial plain[SB_COUNT(thread_counts)];
} results;

static sb_status make_matrix(io_array *matrix, int64_t rows, int64_t columns) {
    SB_TRY(sb_tensor_init(&matrix->tensor, NULL, SB_F32, 2, (const int64_t[]){rows, columns}));
    return io_array_allocate(matrix);
}

/* Uniform in [-1, 1), from Knuth's 64-bit linear congruential generator. Each step is exact, so
 * every machine has the same inputs and should print the same digest. */
static void fill_randomly(const sb_tensor *tensor, uint64_t state) {
    float *values = tensor->data;
    const int64_t count = sb_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        values[i] = (float)(state >> 40) * 0x1p-23F - 1;
    }
}

static sb_status make_layer(layer *data) {
    SB_TRY(make_matrix(&data->x, ROWS, DEPTH));
    SB_TRY(make_matrix(&data->weight, COLUMNS, DEPTH));
    SB_TRY(make_matrix(&data->y, ROWS, COLUMNS));
    SB_TRY(make_matrix(&data->first_plain_y, ROWS, COLUMNS));
    fill_randomly(&data->x.tensor, 1);
    fill_randomly(&data->weight.tensor, 2);
    const sb_op_info *pack;
    if (sb_op_find("pack", &pack) != SB_OK)
        return SB_OK; /* small batches are then slower, with the same bits */
    SB_TRY(sb_packed_init(&data->packed.tensor, &data->weight.tensor));
    SB_TRY(io_array_allocate(&data->packed));
    return sb_pack(&data->weight.tensor, &data->packed.tensor, NULL);
}

static void release_layer(layer *data) {
    io_array_release(&data->x);
    io_array_release(&data->weight);
    io_array_release(&data->packed);
    io_array_release(&data->y);
    io_array_release(&data->first_plain_y);
}

static sb_tensor rows_of(const sb_tensor *matrix, int first, int count) {
    sb_tensor rows = *matrix;
    rows.data = (float *)matrix->data + first * matrix->strides[0];
    rows.shape[0] = count;
    return rows;
}

static sb_status multiply(const layer *data, const trial *how, double *seconds) {
    const sb_tensor *weight = how->packed ? &data->packed.tensor : &data->weight.tensor;
    const double start = sb_clock();
    for (int row = 0; row < ROWS; row += how->batch) {
        const sb_tensor x = rows_of(&data->x.tensor, row, how->batch);
        const sb_tensor y = rows_of(&data->y.tensor, row, how->batch);
        SB_TRY(sb_call("linear", (const sb_tensor *const[]){&x, weight, &y}, 3, NULL, 0,
                       &how->settings, NULL));
    }
    *seconds = sb_clock() - start;
    return SB_OK;
}

static sb_status measure(const layer *data, trial *how) {
    /* NaNs, so that an output that is left unwritten cannot pass as the previous trial's. */
    memset(data->y.tensor.data, 0xFF, sb_tensor_bytes(&data->y.tensor));
    double seconds[MAX_TIMED_RUNS];
    SB_TRY(multiply(data, how, &seconds[0]));
    /* The warm-up stands as the timing when it is too long to gain from being warm. */
    int runs = 0;
    if (seconds[0] < 2 * timing_seconds)
        for (double spent = 0; spent < timing_seconds && runs < MAX_TIMED_RUNS; runs++) {
            SB_TRY(multiply(data, how, &seconds[runs]));
            spent += seconds[runs];
        }
    how->gflops = 2e-9 * ROWS * DEPTH * COLUMNS / cli_median(seconds, runs ? runs : 1);
    return io_digest_of(&data->y.tensor, &how->digest);
}

static trial *add_trial(results *found, const sb_options *settings) {
    trial *added = &found->trials[found->trial_count++];
    *added = (trial){.settings = *settings, .batch = ROWS};
    return added;
}

/* Each trial changes one thing from `settings`. */
static void list_trials(results *found, const sb_options *settings, bool can_pack) {
    for (int i = 0; i < SB_COUNT(thread_counts); i++)
        add_trial(found, settings)->settings.threads = thread_counts[i];
    for (int isa = SB_ISA_NEON; isa >= SB_ISA_SCALAR; isa--)
        if (isa != settings->isa && sb_isa_available((sb_isa)isa))
            add_trial(found, settings)->settings.isa = isa;
    for (int i = 0; i < SB_COUNT(small_batches); i++) {
        trial *added = add_trial(found, settings);
        added->batch = small_batches[i];
        added->packed = can_pack;
    }
}

static double differing_share(const sb_tensor *a, const sb_tensor *b) {
    const unsigned char *left = a->data, *right = b->data;
    const size_t bytes = sb_tensor_bytes(a);
    int64_t differing = 0;
    for (size_t offset = 0; offset < bytes; offset += sizeof(float))
        differing += memcmp(left + offset, right + offset, sizeof(float)) != 0;
    return (double)differing / (double)sb_tensor_count(a);
}

static sb_status run_trials(layer *data, const sb_options *settings, results *found) {
    const sb_op_info *linear;
    SB_TRY(sb_op_find("linear", &linear));
    SB_TRY(make_layer(data));
    list_trials(found, settings, data->packed.tensor.data != NULL);
    for (int i = 0; i < found->trial_count; i++) {
        SB_TRY(measure(data, &found->trials[i]));
        if (strcmp(found->trials[i].digest.hex, found->trials[0].digest.hex) != 0)
            found->differing_trials++;
    }
    for (int i = 0; i < SB_COUNT(thread_counts); i++) {
        const sb_tensor *y = i ? &data->y.tensor : &data->first_plain_y.tensor;
        SB_TRY(cli_plain_linear(&data->x.tensor, &data->weight.tensor, y, thread_counts[i]));
        SB_TRY(io_digest_of(y, &found->plain[i].digest));
        found->plain[i].differing = differing_share(y, &data->first_plain_y.tensor);
    }
    return SB_OK;
}

static void print_tables(const results *found) {
    printf("y = x[%d,%d] . weight[%d,%d]^T in f32, on seeded random data\n\n", ROWS, DEPTH, COLUMNS,
           DEPTH);
    printf("samebits, level %d\n", found->trials[0].settings.level);
    puts("  threads  isa     rows per call  weights  GFLOP/s  digest");
    for (const trial *row = found->trials; row < found->trials + found->trial_count; row++)
        printf("  %7d  %-6s  %13d  %-7s  %7.1f  %s\n", row->settings.threads,
               sb_isa_name((sb_isa)row->settings.isa), row->batch, row->packed ? "packed" : "plain",
               row->gflops, row->digest.hex);
    if (!found->differing_trials)
        printf("  All %d give the same bits.\n", found->trial_count);
    puts("  Packed weights are laid out once, ahead of the timing. The scalar set is the portable\n"
         "  fallback, and is slow by design.\n");
    puts("A plain left-to-right loop, with K split among threads");
    printf("  threads  %39s  digest\n", "outputs that differ from 1 thread");
    for (int i = 0; i < SB_COUNT(thread_counts); i++)
        printf("  %7d  %38.1f%%  %s\n", thread_counts[i], 100 * found->plain[i].differing,
               found->plain[i].digest.hex);
}

static json_t *results_json(const results *found) {
    json_t *trials = json_array(), *plain = json_array();
    for (const trial *row = found->trials; row < found->trials + found->trial_count; row++)
        trials = io_json_append(
            trials, json_pack("{s:i,s:s,s:i,s:b,s:f,s:s}", "threads", row->settings.threads, "isa",
                              sb_isa_name((sb_isa)row->settings.isa), "batch", row->batch, "packed",
                              row->packed, "gflops", row->gflops, "digest", row->digest.hex));
    for (int i = 0; i < SB_COUNT(thread_counts); i++)
        plain = io_json_append(plain, json_pack("{s:i,s:f,s:s}", "threads", thread_counts[i],
                                                "differing", found->plain[i].differing, "digest",
                                                found->plain[i].digest.hex));
    return json_pack("{s:i,s:b,s:o,s:o}", "level", found->trials[0].settings.level, "same",
                     !found->differing_trials, "samebits", trials, "plain_loop", plain);
}

static cli_exit run(const cli_arguments *arguments) {
    if (arguments->operand_count)
        return cli_usage_error(&cli_demo, "demo takes no operand, such as '%s'",
                               arguments->operands[0]);
    sb_options settings;
    CLI_TRY(cli_check(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, SB_CPU)));
    CLI_TRY(cli_settings(arguments, &settings));
    layer data = {0};
    results found = {0};
    const sb_status status = run_trials(&data, &settings, &found);
    release_layer(&data);
    CLI_TRY(cli_check(status));
    if (cli_value(arguments, &cli_option_json))
        CLI_TRY(cli_print_json(results_json(&found)));
    else
        print_tables(&found);
    if (found.differing_trials)
        return CLI_FAIL(CLI_FAILURE, "%d of the %d digests differ from the first",
                        found.differing_trials, found.trial_count);
    return CLI_SUCCESS;
}

const cli_command cli_demo = {
    .name = "demo",
    .operands = "",
    .summary = "show one digest across threads, instruction sets and batch sizes",
    .details =
        "Multiplies a transformer-sized layer of seeded random data under several thread\n"
        "counts, instruction sets and batch sizes, beside a plain loop split among threads.\n"
        "Each row changes one thing from the settings given. Exits 1 if samebits' digests\n"
        "differ.\n",
    .options = {CLI_SETTING_OPTIONS, &cli_option_json},
    .run = run,
};
