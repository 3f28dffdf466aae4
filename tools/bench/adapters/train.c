/* train.samebits: a transformer on mock data, through samebits.torch.Training. */
#include "bench/config.h"
#include "bench/measure/race.h"
#include "bench/python/process.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_STEPS = 1000000 };

typedef struct training {
    json_t *job;
    int64_t warmup;
} training;

static const struct {
    const char *key;
    bool is_whole;
    double usual, low, high;
} numbers[] = {{"mbs", true, 1, 1, 1e6},
               {"gbs", true, 8, 1, 1e6},
               {"seq_len", true, 128, 2, 1e6},
               {"train_iters", true, 10, 1, MOST_STEPS},
               {"num_layers", true, 2, 1, 1024},
               {"hidden_size", true, 512, 1, 1e6},
               {"ffn_hidden_size", true, 0, 1, 1e7},
               {"num_attention_heads", true, 8, 1, 1e6},
               {"vocab_size", true, 32000, 2, 1e7},
               {"lr", false, 1.5e-4, 0, 1e6},
               {"min_lr", false, 0, 0, 1e6},
               {"weight_decay", false, 0.01, 0, 1e6},
               {"clip_grad", false, 1, 0, 1e30},
               {"beta1", false, 0.9, 0, 0.999999999},
               {"beta2", false, 0.999, 0, 0.999999999}};

static sb_bench_code read_numbers(json_t *arguments, json_t *job) {
    const char *keys[SB_COUNT(numbers) + 1] = {0};
    for (int i = 0; i < SB_COUNT(numbers); i++) {
        double number = numbers[i].usual;
        int64_t whole = (int64_t)number;
        keys[i] = numbers[i].key;
        BENCH_TRY(
            numbers[i].is_whole
                ? bench_read_integer(arguments, keys[i], (int64_t)numbers[i].low,
                                     (int64_t)numbers[i].high, &whole)
                : bench_read_number(arguments, keys[i], numbers[i].low, numbers[i].high, &number));
        json_object_set_new(job, keys[i],
                            numbers[i].is_whole ? json_integer(whole) : json_real(number));
    }
    BENCH_TRY(
        bench_check_keys("train_args", arguments, keys,
                         BENCH_NAMES("parallel", "precision", "optimizer", "lr_scheduler",
                                     "fully_shard", "max_position_embeddings", "eval_interval",
                                     "eval_iters", "save_interval", "extra_args")));
    const int64_t width = (int64_t)bench_number_at(job, "hidden_size");
    if (!bench_number_at(job, "ffn_hidden_size"))
        json_object_set_new(job, "ffn_hidden_size", json_integer(4 * width));
    if (width % (int64_t)bench_number_at(job, "num_attention_heads"))
        return BENCH_INVALID("hidden_size must be a multiple of num_attention_heads");
    return SB_BENCH_OK;
}

/* The first name is the default. */
static sb_bench_code read_name(const json_t *object, const char *key, const char *const *names,
                               json_t *job) {
    int choice = 0;
    BENCH_TRY(bench_read_choice(object, key, names, &choice));
    json_object_set_new(job, key, json_string(names[choice]));
    return SB_BENCH_OK;
}

static sb_bench_code read_workers(const sb_bench_test *test, const json_t *arguments, json_t *job) {
    json_t *parallel = NULL, *peers = NULL, *value;
    const char *kind;
    int64_t workers = 1;
    bool shards = false;
    size_t i;
    BENCH_TRY(bench_read_object(arguments, "parallel", &parallel));
    BENCH_TRY(bench_read_integer(parallel, "dp", 1, 4096, &workers));
    json_object_foreach (parallel, kind, value) {
        int64_t ways = 1;
        BENCH_TRY(bench_read_integer(parallel, kind, 0, INT32_MAX, &ways));
        if (ways > 1 && strcmp(kind, "dp") != 0)
            return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                              "parallel.%.40s is %lld, but only dp may be above 1", kind,
                              (long long)ways);
    }
    BENCH_TRY(bench_read_switch(arguments, "fully_shard", &shards));
    BENCH_TRY(bench_read_list(test->config, "peers", &peers));
    json_array_foreach (peers, i, value)
        if (!json_is_string(value) || strcmp(json_string_value(value), "torch") != 0 || workers > 1)
            return bench_refuse("a peer", value, "\"torch\", with dp 1");
    json_object_set_new(job, "dp", json_integer(workers));
    json_object_set_new(job, "threads", json_integer(sb_max(test->settings.threads / workers, 1)));
    json_object_set_new(job, "fully_shard", json_boolean(shards));
    json_object_set_new(job, "has_peer", json_boolean(json_array_size(peers)));
    return SB_BENCH_OK;
}

/* Megatron's keys that may be given, as long as they ask for nothing that is not done here. */
static sb_bench_code check_unsupported(json_t *arguments, const json_t *job) {
    const int64_t length = (int64_t)bench_number_at(job, "seq_len");
    int64_t positions = length, evaluates = INT64_MAX, saves = INT64_MAX, evaluations = 1;
    json_t *extra;
    BENCH_TRY(
        bench_read_integer(arguments, "max_position_embeddings", length, INT64_MAX, &positions));
    BENCH_TRY(bench_read_integer(arguments, "eval_interval", 1, INT64_MAX, &evaluates));
    BENCH_TRY(bench_read_integer(arguments, "eval_iters", 0, INT64_MAX, &evaluations));
    BENCH_TRY(bench_read_integer(arguments, "save_interval", 1, INT64_MAX, &saves));
    BENCH_TRY(bench_read_list(arguments, "extra_args", &extra));
    const int64_t steps = (int64_t)bench_number_at(job, "train_iters");
    const char *reason =
        json_array_size(extra) ? "extra_args must be empty, since Megatron does not run"
        : evaluations && evaluates <= steps
            ? "eval_interval must be above train_iters, since nothing is evaluated"
        : saves <= steps ? "save_interval must be above train_iters, since nothing is saved"
        : positions != length && !strcmp(io_text_at(job, "model"), "gpt")
            ? "max_position_embeddings must equal seq_len in a GPT"
            : NULL;
    return reason ? BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s", reason) : SB_BENCH_OK;
}

/* Any other name, such as LoRA, SFT or DPO, may be a method that is not pretraining. The first two
 * are refused even as a label after the name. */
static sb_bench_code check_name(const sb_bench_test *test, const json_t *job) {
    const char *const *known = BENCH_NAMES("", "Pretrain", "Pretraining", "Train", "Training",
                                           "Step", "Memory", io_text_at(job, "model"));
    if (bench_find_name(test->name, known) >= 0 && !strcasestr(test->name, "LoRA") &&
        !strcasestr(test->name, "SFT"))
        return SB_BENCH_OK;
    return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                      "only pretraining is measured, not '%s'; name the test Pretrain to run that",
                      test->name);
}

static sb_bench_code create(sb_bench_test *test, void **state) {
    training *self = *state = calloc(1, sizeof *self);
    json_t *arguments = NULL;
    int64_t seed = 0;
    if (!self || !(self->job = json_object()))
        return BENCH_NO_MEMORY;
    if (test->settings.device != SB_CPU)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "training runs on the CPU only; add --device cpu");
    json_t *job = self->job;
    self->warmup = 2;
    BENCH_TRY(read_name(test->config, "model", BENCH_NAMES("gpt", "llama"), job));
    BENCH_TRY(check_name(test, job));
    BENCH_TRY(bench_forbid_keys(test->config, "training, which runs train_args.train_iters steps,",
                                BENCH_NAMES("measured_iterations", "rounds", "min_sample_ms")));
    BENCH_TRY(bench_read_object(test->config, "train_args", &arguments));
    BENCH_TRY(read_numbers(arguments, job));
    BENCH_TRY(read_workers(test, arguments, job));
    BENCH_TRY(check_unsupported(arguments, job));
    BENCH_TRY(read_name(test->config, "train_dataset", BENCH_NAMES("mock"), job));
    BENCH_TRY(read_name(arguments, "precision", BENCH_NAMES("fp32", "f32", "bf16"), job));
    BENCH_TRY(read_name(arguments, "optimizer", BENCH_NAMES("adam", "adamw", "sgd"), job));
    BENCH_TRY(
        read_name(arguments, "lr_scheduler", BENCH_NAMES("constant", "linear", "cosine"), job));
    BENCH_TRY(sb_bench_integer(test, "warmup_iterations", 0, MOST_STEPS, &self->warmup));
    BENCH_TRY(sb_bench_integer(test, "seed", 0, INT32_MAX, &seed));
    BENCH_TRY(sb_bench_number(test, "max_memory_share", 0, INFINITY, &(double){0}));
    json_object_set_new(job, "seed", json_integer(seed));
    self->warmup = sb_min(self->warmup, (int64_t)bench_number_at(job, "train_iters") - 1);
    return bench_read_target(test, json_is_true(json_object_get(job, "has_peer")));
}

static double item(const json_t *reply, const char *key, int64_t step) {
    const json_t *value = json_array_get(json_object_get(reply, key), (size_t)step);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* `room` holds two numbers for each step. */
static void report_steps(sb_bench_test *test, const training *self, const json_t *reply,
                         double *room) {
    static const char *const series[][3] = {{"train.throughput", "tokens/s/worker", "throughput"},
                                            {"train.loss", "", "loss"},
                                            {"train.ppl", "", "ppl"}};
    const json_t *job = self->job;
    const int64_t steps = (int64_t)bench_number_at(job, "train_iters"),
                  timed = steps - self->warmup;
    const double tokens =
        bench_number_at(job, "gbs") * bench_number_at(job, "seq_len") / bench_number_at(job, "dp");
    for (int which = 0; which < SB_COUNT(series); which++) {
        const int64_t first = which ? 0 : self->warmup;
        for (int64_t step = first; step < steps; step++) {
            const double loss = item(reply, "loss", step),
                         values[] = {tokens / item(reply, "seconds", step), loss, exp(loss)};
            room[2 * (step - first)] = (double)step + 1;
            room[2 * (step - first) + 1] = values[which];
        }
        sb_bench_series(test, series[which][0], series[which][1],
                        BENCH_NAMES("iteration", series[which][2]), 2, room, steps - first);
    }
    if (!json_is_true(json_object_get(job, "has_peer")))
        return;
    for (int64_t i = 0; i < timed; i++)
        room[i] = item(reply, "peer_seconds", self->warmup + i) /
                  item(reply, "seconds", self->warmup + i);
    json_t *ratio = bench_estimate_json(bench_estimate_median(room, timed));
    json_object_set_new(ratio, "peer", json_sprintf("torch %s", io_text_at(reply, "version")));
    json_object_set_new(test->details, "ratio", ratio);
}

static sb_bench_code report(sb_bench_test *test, const training *self, const json_t *reply) {
    const json_t *job = self->job;
    const double share = bench_number_at(reply, "share");
    double *room = malloc(2 * (size_t)bench_number_at(job, "train_iters") * sizeof *room),
           most = INFINITY;
    if (!room)
        return BENCH_NO_MEMORY;
    report_steps(test, self, reply, room);
    free(room);
    sb_bench_scalar(test, "train.peak_memory_usage", bench_number_at(reply, "peak") / 1e9, "GB");
    if (!json_is_true(json_object_get(job, "has_peer")))
        sb_bench_scalar(test, "train.memory_share", share, "x");
    json_object_set_new(test->details, "operator",
                        json_pack("{s:s,s:s,s:i,s:i,s:s}", "name", io_text_at(job, "model"),
                                  "dtype", io_text_at(job, "precision"), "level",
                                  test->settings.level, "threads", test->settings.threads, "digest",
                                  io_text_at(reply, "digest")));
    for (int64_t step = 0; step < (int64_t)bench_number_at(job, "train_iters"); step++)
        if (isnan(item(reply, "loss", step)))
            return BENCH_FAIL(SB_BENCH_BACKEND, "the loss of step %lld is not finite",
                              (long long)step + 1);
    BENCH_TRY(sb_bench_number(test, "max_memory_share", 0, INFINITY, &most));
    if (share > most)
        return BENCH_FAIL(
            SB_BENCH_OTHER,
            "a worker took %.3f of the whole state's memory, and max_memory_share is %g", share,
            most);
    return SB_BENCH_OK;
}

static sb_bench_code process(sb_bench_test *test, void *state) {
    const training *self = state;
    json_t *reply;
    BENCH_TRY(bench_ask_python(
        json_pack("{s:s,s:O,s:{s:o,s:s,s:s}}", "do", "train", "job", self->job, "settings",
                  "SAMEBITS_LEVEL", json_sprintf("%d", test->settings.level), "SAMEBITS_ARITHMETIC",
                  sb_arithmetic_name((sb_arithmetic)test->settings.arithmetic), "SAMEBITS_ISA",
                  sb_isa_name((sb_isa)test->settings.isa)),
        NULL, 0, &reply));
    const sb_bench_code code = report(test, self, reply);
    json_decref(reply);
    return code;
}

static void teardown(sb_bench_test *test, void *state) {
    training *self = state;
    (void)test;
    if (self)
        json_decref(self->job);
    free(self);
}

static const sb_bench_adapter adapter = {
    .size = sizeof adapter,
    .category = "train",
    .framework = "samebits",
    .summary = "a GPT or a Llama on mock data, on one worker beside stock PyTorch, or on several",
    .keys = (const char *const[]){"model", "train_args", "train_dataset", "seed", "peers", "target",
                                  "max_memory_share", "framework", "megatron_path",
                                  "lora_fallback_mode", NULL},
    .create = create,
    .process = process,
    .teardown = teardown};

SB_BENCH_REGISTER(&adapter);
