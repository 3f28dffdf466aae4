/* infer.samebits.Direct: one fixed batch, again and again, in turns with llama.cpp if that is a
 * peer. On several ranks, the peer is one process with all their threads. */
#include "bench/infer/batch.h"
#include "bench/measure/yardsticks.h"
#include "bench/python/process.h"
#include "bench/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char peer_name[] = "llama.cpp";

/* Rounding to bf16 at other places moves a log-probability by a few hundredths. */
static const double tolerance = 0.25;

typedef struct direct {
    bench_job *job;
    bench_batch batch;
    bench_lane ours, peer;
    bench_timing *timings; /* of each sample */
} direct;

sb_bench_code bench_read_direct(bench_job *job) {
    BENCH_TRY(bench_read_job(
        job, BENCH_NAMES("static_batch_size", "prompt_token_num", "output_token_num")));
    const json_t *arguments = job->arguments;
    json_t *peers = NULL, *peer;
    int64_t batch = 1;
    int timed = 0;
    size_t i;
    job->prompt_count = job->output_count = 128;
    BENCH_TRY(bench_read_integer(arguments, "static_batch_size", 1, SB_LLM_MAX_BATCH, &batch));
    BENCH_TRY(
        bench_read_integer(arguments, "prompt_token_num", 1, BENCH_MAX_TOKENS, &job->prompt_count));
    BENCH_TRY(
        bench_read_integer(arguments, "output_token_num", 1, BENCH_MAX_TOKENS, &job->output_count));
    BENCH_TRY(bench_read_choice(job->test->config, "timed", BENCH_NAMES("all", "decode"), &timed));
    job->options.batch = (int)batch;
    job->times_decoding = timed;
    if (timed && (job->output_count < 2 || batch * job->prompt_count > job->options.prefill_chunk))
        return BENCH_INVALID("to time decoding alone, output_token_num must be 2 or more, and all "
                             "the prompts must fit in one prefill_chunk (%d)",
                             job->options.prefill_chunk);
    BENCH_TRY(bench_read_list(job->test->config, "peers", &peers));
    json_array_foreach (peers, i, peer) {
        if (!json_is_string(peer) || strcmp(json_string_value(peer), peer_name) != 0)
            return bench_refuse("a peer", peer, "\"llama.cpp\"");
        job->has_peer = true;
    }
    return bench_read_target(job->test, job->has_peer || job->ranks > 1);
}

static double timed_part(const bench_job *job, bench_timing took) {
    return took.finished - (job->times_decoding ? took.prefilled : 0);
}

/* A turn in the race may begin with a call that is no sample. The series keep the samples. */
static sb_bench_code time_ours(void *state, int64_t calls, double *seconds) {
    direct *self = state;
    bench_timing took = {0};
    for (*seconds = 0; calls--; *seconds += timed_part(self->job, took))
        BENCH_TRY(self->job->ranks > 1
                      ? bench_run_on_ranks(self->job, self->batch.digest.hex, &took)
                      : bench_run_batch(self->job, &self->batch, &took));
    self->timings[self->ours.sample_count] = took;
    return SB_BENCH_OK;
}

static sb_bench_code time_peer(void *state, int64_t calls, double *seconds) {
    const direct *self = state;
    for (*seconds = 0; calls--;) {
        json_t *reply;
        BENCH_TRY(bench_ask_python(json_pack("{s:s}", "do", "generate"), NULL, 0, &reply));
        *seconds +=
            timed_part(self->job, (bench_timing){.prefilled = bench_number_at(reply, "prefilled"),
                                                 .finished = bench_number_at(reply, "finished")});
        json_decref(reply);
    }
    return SB_BENCH_OK;
}

static sb_bench_code time_one_process(void *state, int64_t calls, double *seconds) {
    direct *self = state;
    bench_timing took = {0};
    for (*seconds = 0; calls--; *seconds += timed_part(self->job, took))
        BENCH_TRY(bench_run_batch(self->job, &self->batch, &took));
    return SB_BENCH_OK;
}

static json_t *batch_json(const direct *self) {
    json_t *sequences = json_array();
    for (int i = 0; i < self->batch.count; i++) {
        const sb_llm_sequence *sequence = self->batch.sequences[i];
        json_t *tokens = json_array();
        for (int64_t at = 0; at < sequence->prompt_count; at++)
            tokens = io_json_append(tokens, json_integer(sequence->prompt[at]));
        for (int64_t at = 0; at < sequence->count; at++)
            tokens = io_json_append(tokens, json_integer(sequence->ids[at]));
        sequences = io_json_append(sequences, tokens);
    }
    return sequences;
}

/* The peer is fed our tokens, and must find the last of each as likely as we did. */
static sb_bench_code open_peer(const direct *self, json_t *record) {
    const bench_job *job = self->job;
    const sb_llm_info *info = sb_llm_describe(job->llm);
    json_t *reply;
    BENCH_TRY(bench_ask_python(
        json_pack("{s:s,s:o,s:o,s:s,s:i,s:o,s:I,s:f,s:b}", "do", "load_model", "folder",
                  io_json_text(info->folder), "scratch",
                  io_json_text(bench_support_path("model.gguf").text), "dtype",
                  sb_dtype_name(info->dtype), "threads", job->test->settings.threads, "sequences",
                  batch_json(self), "prompt_count", (json_int_t)job->prompt_count, "temperature",
                  job->sampling.temperature, "times_decoding", job->times_decoding),
        NULL, 0, &reply));
    double error = 0;
    for (int i = 0; i < self->batch.count; i++) {
        const json_t *theirs = json_array_get(json_object_get(reply, "logprobs"), (size_t)i);
        const double apart = fabs(json_number_value(theirs) -
                                  self->batch.sequences[i]->logprobs[job->output_count - 1]);
        error = apart <= error || isnan(error) ? error : apart;
    }
    json_object_set(record, "version", json_object_get(reply, "version"));
    json_object_set_new(record, "accuracy",
                        json_pack("{s:o}", "max_abs_error", bench_json_number(error)));
    json_decref(reply);
    return error <= tolerance
               ? SB_BENCH_OK
               : BENCH_FAIL(SB_BENCH_BACKEND, "its log-probabilities are %g from ours", error);
}

static sb_bench_code report_series(const direct *self) {
    bench_job *job = self->job;
    const int64_t count = self->ours.sample_count;
    const double tokens = (double)(job->options.batch * job->output_count);
    double *rows = malloc(6 * (size_t)count * sizeof *rows);
    if (!rows)
        return BENCH_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        const bench_timing took = self->timings[i];
        const double values[] = {1e3 * took.finished, 1e3 * took.first_token,
                                 tokens / took.finished};
        for (int series = 0; series < 3; series++) {
            rows[2 * (series * count + i)] = (double)i;
            rows[2 * (series * count + i) + 1] = values[series];
        }
    }
    bench_report_series(job, "infer.compute_latency", "ms", "latency_ms", rows, count);
    bench_report_series(job, "infer.ttft", "ms", "ttft_ms", rows + 2 * count, count);
    bench_report_series(job, "infer.direct_throughput_tps", "tokens/s", "throughput",
                        rows + 4 * count, count);
    free(rows);
    return SB_BENCH_OK;
}

/* Of the tokens that go through the model in the timed part. */
static void report_speed(const direct *self, const char *name, const bench_lane *lane) {
    const bench_job *job = self->job;
    const int64_t tokens = (job->times_decoding ? 0 : job->prompt_count) + job->output_count - 1;
    sb_bench_scalar(job->test, name,
                    (double)(job->options.batch * tokens) / bench_lane_time(lane).median,
                    "tokens/s");
}

static sb_bench_code race(direct *self, json_t *ours, json_t *peer) {
    sb_bench_test *test = self->job->test;
    bench_yardsticks yardsticks = {.threads = 1};
    bench_lane *lanes[2 + BENCH_YARDSTICK_COUNT] = {&self->ours, &self->peer};
    bench_schedule schedule = self->job->schedule;
    schedule.warmup_calls = 0; /* each has run already */
    const sb_bench_code code = bench_race(test, &schedule, lanes,
                                          bench_enter_yardsticks(&yardsticks, lanes, peer ? 2 : 1));
    if (code == SB_BENCH_OK)
        bench_report_yardsticks(test, &yardsticks, &self->ours);
    bench_release_yardsticks(&yardsticks);
    BENCH_TRY(code);
    BENCH_TRY(report_series(self));
    bench_report_latency(test, "infer.latency", &self->ours);
    report_speed(self, "infer.speed", &self->ours);
    json_object_set_new(ours, "latency", bench_lane_json(&self->ours));
    if (peer) {
        json_t *ratio = bench_estimate_json(bench_lane_ratio(&self->peer, &self->ours, 1));
        report_speed(self, "infer.peer_speed", &self->peer);
        json_object_set_new(peer, "latency", bench_lane_json(&self->peer));
        json_object_set_new(peer, "ratio", json_copy(ratio));
        json_object_set_new(ratio, "peer", json_string(self->peer.name));
        json_object_set_new(test->details, "ratio", ratio);
    }
    return SB_BENCH_OK;
}

static json_t *add_contender(sb_bench_test *test, const char *name, bool is_judged) {
    json_t *record = json_pack("{s:s,s:b}", "name", name, "judged", is_judged);
    json_array_append_new(json_object_get(test->details, "contenders"), record);
    return record;
}

static sb_bench_code measure(direct *self) {
    bench_job *job = self->job;
    sb_bench_test *test = job->test;
    json_object_set_new(test->details, "contenders", json_array());
    json_t *ours = add_contender(test, "samebits", false), *peer = NULL;
    for (int64_t i = 0; i < sb_max(job->schedule.warmup_calls, job->has_peer || job->ranks > 1);
         i++)
        BENCH_TRY(bench_run_batch(job, &self->batch, &(bench_timing){0}));
    if (job->ranks > 1) {
        self->peer.work = time_one_process;
        peer = add_contender(test, self->peer.name = "one process", true);
        BENCH_TRY(bench_open_on_ranks(job));
    } else if (job->has_peer) {
        const sb_bench_code code = open_peer(self, peer = add_contender(test, peer_name, true));
        if (code == SB_BENCH_INCOMPATIBLE) {
            sb_bench_warn(test, "%s is left out: %s", peer_name, sb_last_error());
            json_object_set_new(peer, "unavailable", io_json_text(sb_last_error()));
            peer = NULL;
        } else {
            BENCH_TRY(bench_blame(peer_name, code));
        }
    }
    BENCH_TRY(race(self, ours, peer));
    json_object_set_new(ours, "digest", json_string(self->batch.sequences[0]->digest));
    bench_record_digest(job, "digest", &self->batch.digest);
    return SB_BENCH_OK;
}

sb_bench_code bench_run_direct(bench_job *job) {
    direct self = {.job = job,
                   .ours = {.name = "samebits", .work = time_ours, .state = &self, .calls = 1},
                   .peer = {.name = peer_name, .work = time_peer, .state = &self, .calls = 1},
                   .timings = calloc((size_t)job->schedule.samples + 1, sizeof(bench_timing))};
    const sb_bench_code code = self.timings ? measure(&self) : BENCH_NO_MEMORY;
    bench_release_batch(&self.batch);
    bench_lane_release(&self.ours);
    bench_lane_release(&self.peer);
    free(self.timings);
    return code;
}
