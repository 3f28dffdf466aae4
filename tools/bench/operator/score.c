/* The race of an operator test, and what is reported of it. */
#include "bench/config.h"
#include "bench/operator/contest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static json_t *tensor_text(const sb_tensor *tensor) {
    return json_sprintf("%s%s", sb_dtype_name(tensor->dtype), io_shape_of(tensor).text);
}

/* Two results with one fingerprint and one arithmetic must have one digest at level 3. */
static sb_bench_code add_fingerprint(const sb_bench_test *test, const sb_bench_problem *problem,
                                     json_t *record) {
    io_digest digest;
    BENCH_TRY(bench_digest(problem->operands, problem->input_count, &digest));
    json_t *parts =
        json_pack("[s,s,O,O,O?,O?]", problem->op, digest.hex, json_object_get(record, "inputs"),
                  json_object_get(record, "output"), io_get(test->config, "attributes"),
                  io_get(test->config, "op_kwargs"));
    char *text = json_dumps(parts, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(parts);
    if (!text)
        return BENCH_NO_MEMORY;
    sb_tensor bytes;
    sb_tensor_init(&bytes, text, SB_U8, 1, &(int64_t){(int64_t)strlen(text)});
    const sb_bench_code code = bench_digest(&bytes, 1, &digest);
    free(text);
    json_object_set_new(record, "fingerprint", json_string(digest.hex));
    return code;
}

static sb_bench_code record_operation(sb_bench_test *test, const bench_contest *contest,
                                      const sb_plan_info *plan) {
    const sb_bench_problem *problem = &contest->operation.problem;
    json_t *inputs = json_array();
    for (int i = 0; i < problem->input_count; i++)
        inputs = io_json_append(inputs, tensor_text(&problem->operands[i]));
    json_t *record = json_pack(
        "{s:s,s:o,s:o,s:i,s:i,s:s,s:s,s:f,s:f,s:I,s:O*}", "name", problem->op, "inputs", inputs,
        "output", tensor_text(&problem->operands[problem->input_count]), "level",
        bench_promised_level(contest->subject), "threads", plan->threads, "isa",
        sb_isa_name((sb_isa)plan->isa), "device", sb_device_name((sb_device)plan->device), "flops",
        plan->flops, "bytes", plan->bytes, "workspace", (json_int_t)plan->workspace, "digest",
        json_object_get(contest->subject->record, "digest"));
    json_object_set_new(test->details, "operator", record);
    return add_fingerprint(test, problem, record);
}

/* NULL if no judged peer ran. `*ratio` is the subject's speed over that peer's. */
static const bench_contender *fastest_peer(const bench_contest *contest, bench_estimate *ratio) {
    const bench_contender *fastest = NULL;
    for (int i = 0; i < contest->field.count; i++) {
        const bench_contender *peer = &contest->field.contenders[i];
        if (peer->declined || !peer->judged)
            continue;
        const bench_estimate estimate = bench_lane_ratio(&peer->lane, &contest->subject->lane, 1);
        if (!fastest || estimate.median < ratio->median) {
            fastest = peer;
            *ratio = estimate;
        }
    }
    return fastest;
}

typedef enum verdict { MET, MISSED, INCONCLUSIVE } verdict;

static verdict judge_gate(const bench_contest *contest) {
    bench_estimate ratio = {0};
    if (!contest->min_ratio || !fastest_peer(contest, &ratio))
        return MET;
    if (contest->subject->lane.round_count < BENCH_LEAST_FOR_INTERVAL)
        return INCONCLUSIVE;
    return ratio.low >= contest->min_ratio   ? MET
           : ratio.high < contest->min_ratio ? MISSED
                                             : INCONCLUSIVE;
}

static sb_bench_code race(sb_bench_test *test, bench_contest *contest, const sb_plan_info *plan) {
    const sb_bench_problem *problem = &contest->trial.problem;
    bench_lane *lanes[BENCH_MAX_CONTENDERS + BENCH_YARDSTICK_COUNT];
    int count = 0;
    for (int i = 0; i < contest->field.count; i++)
        if (!contest->field.contenders[i].declined)
            lanes[count++] = &contest->field.contenders[i].lane;
    sb_dtype dtype = problem->operands[0].dtype;
    for (int i = 1; i < problem->input_count; i++)
        if (problem->operands[i].dtype != dtype && dtype != SB_F64)
            dtype = problem->operands[i].dtype == SB_F64 ? SB_F64 : SB_F32;
    contest->yardsticks =
        (bench_yardsticks){.threads = test->settings.threads,
                           .flops = plan->flops,
                           .bytes = plan->bytes,
                           .dtype = dtype,
                           .operands = plan->device == SB_CPU ? problem->operands : NULL,
                           .operand_count = problem->input_count + problem->output_count};
    count = bench_enter_yardsticks(&contest->yardsticks, lanes, count);
    for (int attempt = 0;
         attempt == 0 || (attempt < BENCH_GATE_RACES && judge_gate(contest) == INCONCLUSIVE);
         attempt++)
        BENCH_TRY(bench_race(test, &contest->schedule, lanes, count));
    return SB_BENCH_OK;
}

static void report_metrics(sb_bench_test *test, bench_contest *contest, const sb_plan_info *plan) {
    bench_contender *subject = contest->subject;
    for (int i = 0; i < contest->field.count; i++) {
        bench_contender *each = &contest->field.contenders[i];
        if (each->declined)
            continue;
        json_object_set_new(each->record, "latency", bench_lane_json(&each->lane));
        if (each != subject)
            json_object_set_new(
                each->record, "ratio",
                bench_estimate_json(bench_lane_ratio(&each->lane, &subject->lane, 1)));
    }
    bench_report_latency(test, "operator.latency", &subject->lane);
    json_t *accuracy = io_get(subject->record, "accuracy");
    if (accuracy)
        json_object_update(bench_metric(test, "operator.tensor_accuracy",
                                        json_string(*contest->wrong ? "FAIL" : "PASS"), ""),
                           accuracy);
    const double seconds = bench_number_at(io_get(subject->record, "latency"), "mean") / 1e3;
    sb_bench_scalar(test, "operator.flops", plan->flops / seconds / 1e12, "TFLOPS");
    sb_bench_scalar(test, "operator.bandwidth", plan->bytes / seconds / 1e9, "GB/s");
    bench_report_yardsticks(test, &contest->yardsticks, &subject->lane);
}

static sb_bench_code report_gate(sb_bench_test *test, const bench_contest *contest) {
    static const char *const names[] = {"met", "missed", "inconclusive"};
    bench_estimate ratio = {0};
    const bench_contender *peer = fastest_peer(contest, &ratio);
    if (!peer)
        return SB_BENCH_OK;
    json_t *record = bench_estimate_json(ratio);
    json_object_set(record, "peer", json_object_get(peer->record, "name"));
    json_object_set_new(test->details, "ratio", record);
    if (!contest->min_ratio)
        return SB_BENCH_OK;
    const verdict gate = judge_gate(contest);
    json_object_set_new(
        test->details, "gate",
        json_pack("{s:f,s:s}", "min_ratio", contest->min_ratio, "verdict", names[gate]));
    char finding[SB_MESSAGE_BYTES];
    snprintf(finding, sizeof finding,
             "min_ratio %g is %s: the speed is %.3f x that of %s (%.3f to %.3f)",
             contest->min_ratio, names[gate], ratio.median, peer->name, ratio.low, ratio.high);
    if (gate == INCONCLUSIVE)
        sb_bench_warn(test, "%s; more rounds may settle it", finding);
    return gate == MISSED ? BENCH_FAIL(SB_BENCH_OTHER, "%s", finding) : SB_BENCH_OK;
}

sb_bench_code bench_score(sb_bench_test *test, bench_contest *contest) {
    sb_plan_info plan;
    sb_bench_problem placed = contest->operation.problem;
    for (int i = 0; i < placed.input_count + placed.output_count; i++)
        placed.operands[i].device = (sb_device)test->settings.device;
    BENCH_TRY(bench_describe(&placed, &plan));
    BENCH_TRY(record_operation(test, contest, &plan));
    BENCH_TRY(race(test, contest, &plan));
    report_metrics(test, contest, &plan);
    return report_gate(test, contest);
}
