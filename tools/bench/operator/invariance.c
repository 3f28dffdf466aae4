#include "bench/operator/invariance.h"

#include "bench/isolate.h"

#include <string.h>
#include <unistd.h>

/* The baseline instruction set has no fma, and is some hundred times slower. */
static const double isa_budget = 2e8;

typedef struct probe {
    const bench_field *field;
    sb_bench_problem problem;
    unsigned needed_flags;
} probe;

static sb_bench_code run_probe(void *context, json_t *answer) {
    const probe *job = context;
    json_t *digests = json_array();
    json_object_set_new(answer, "digests", digests);
    bench_set_peer_environment(&job->problem.settings);
    for (int i = 0; i < job->field->count; i++) {
        const bench_contender *contender = &job->field->contenders[i];
        io_digest digest;
        /* Any failure that matters comes again, and is reported, in the main run. */
        const bool ran = (contender->runner->flags & (SB_BENCH_UNCHECKED | job->needed_flags)) ==
                             job->needed_flags &&
                         bench_contender_digest(contender, &job->problem, &digest) == SB_BENCH_OK;
        json_array_append_new(digests, ran ? json_string(digest.hex) : json_null());
    }
    return SB_BENCH_OK;
}

/* The next narrower one, else any other; -1 if there is none. */
static int other_isa(int isa) {
    for (int other = isa - 1; other >= 0; other--)
        if (sb_isa_available((sb_isa)other))
            return other;
    for (int other = isa + 1; sb_isa_name((sb_isa)other); other++)
        if (sb_isa_available((sb_isa)other))
            return other;
    return -1;
}

sb_bench_code bench_probe_settings(const bench_field *field, const sb_bench_problem *problem,
                                   bench_probes *probes) {
    probe job = {field, *problem, 0};
    job.problem.settings.threads = problem->settings.threads > 1
                                       ? 1
                                       : (int)sb_min(sb_max(sysconf(_SC_NPROCESSORS_ONLN), 2), 8);
    BENCH_TRY(bench_blame("on another thread count",
                          bench_isolate(run_probe, &job, 0, &probes->threads)));
    job = (probe){field, *problem, SB_BENCH_HEEDS_ISA};
    bench_narrow(&job.problem, isa_budget, 0);
    job.problem.settings.isa = other_isa(problem->settings.isa);
    if (job.problem.settings.isa < 0)
        return SB_BENCH_OK;
    return bench_blame("on another instruction set",
                       bench_isolate(run_probe, &job, 0, &probes->isa));
}

static json_t *verdict(const io_digest *digest, const char *other) {
    return other ? json_boolean(!strcmp(digest->hex, other)) : json_null();
}

/* Whether a run apart of `problem` has the digest `other`. Null if the contender declines it. */
static sb_bench_code judge(const bench_contender *contender, const sb_bench_problem *problem,
                           const char *other, json_t **held) {
    io_digest digest;
    const sb_bench_code code =
        other ? bench_contender_digest(contender, problem, &digest) : SB_BENCH_INCOMPATIBLE;
    *held = code == SB_BENCH_OK ? verdict(&digest, other) : json_null();
    return code == SB_BENCH_INCOMPATIBLE ? SB_BENCH_OK : code;
}

static sb_bench_code judge_batch(const bench_contender *contender, sb_bench_problem alone,
                                 json_t **held) {
    sb_bench_problem among = contender->problem;
    const sb_tensor *output = &among.operands[among.input_count];
    const int64_t row = output->rank ? output->shape[0] / 2 : 0;
    io_digest digest;
    *held = json_null();
    if (row == 0 || !bench_slice(&among, 0, row, 1) || !bench_slice(&alone, 0, row, 1))
        return SB_BENCH_OK;
    BENCH_TRY(bench_digest_outputs(&among, &digest));
    return judge(contender, &alone, digest.hex, held);
}

static const char *probed(const json_t *answer, size_t position) {
    return json_string_value(json_array_get(json_object_get(answer, "digests"), position));
}

sb_bench_code bench_record_invariances(const bench_field *field, const bench_contender *contender,
                                       const sb_bench_problem *problem, const bench_probes *probes,
                                       const char **broken) {
    enum { REPEAT, THREADS, ISA, BATCH, KINDS };
    static const struct {
        const char *name;
        int level;
    } kinds[KINDS] = {{"repeat", 1}, {"threads", 2}, {"isa", 2}, {"batch", 3}};
    const size_t position = (size_t)(contender - field->contenders);
    sb_bench_problem narrow = *problem;
    bench_narrow(&narrow, isa_budget, 0);

    json_t *held[KINDS]; /* true, false and null, which Jansson never frees */
    held[THREADS] = verdict(&contender->digest, probed(probes->threads, position));
    BENCH_TRY(judge(contender, problem, contender->digest.hex, &held[REPEAT]));
    BENCH_TRY(judge(contender, &narrow, probed(probes->isa, position), &held[ISA]));
    /* A callable may have its shapes built in, so a failure on part of the problem is none. */
    if (judge_batch(contender, *problem, &held[BATCH]) != SB_BENCH_OK &&
        bench_promised_level(contender))
        return SB_BENCH_BACKEND;

    json_t *record = json_object();
    for (int kind = 0; kind < KINDS; kind++) {
        json_object_set(record, kinds[kind].name, held[kind]);
        if (json_is_false(held[kind]) && bench_promised_level(contender) >= kinds[kind].level)
            *broken = kinds[kind].name;
    }
    json_object_set_new(contender->record, "invariances", record);
    return SB_BENCH_OK;
}
