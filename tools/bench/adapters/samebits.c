/* operator.samebits: this build, or another one that the config names as `library`. On a GPU, the
 * calls of a sample go through a stream, so that the device runs them back to back. */
#include "bench/measure/memory.h"
#include "bench/operator/trial.h"
#include "bench/shared_library.h"
#include "io/resident.h"

#include <dlfcn.h>
#include <stdlib.h>

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is part of a declaration
// clang-format off
#define FUNCTIONS(X) \
    X(sb_version) X(sb_last_error) X(sb_plan_op) X(sb_plan_workspace) X(sb_plan_release) X(sb_run) \
    X(sb_call) X(sb_packed_init) X(sb_tensor_bytes) X(sb_pack) X(sb_stream_create) \
    X(sb_stream_wait) X(sb_stream_destroy)
// clang-format on
/* Looked for only when needed, since an earlier build lacks them. */
#define GRAPH_FUNCTIONS(X) X(sb_capture_begin) X(sb_capture_end) X(sb_graph_run) X(sb_graph_release)
#define FIELD(name) __typeof__(name) *name;
#define OWN(name) .name = name,
#define LOAD(name) BENCH_TRY(bench_find_symbol(library, #name, &build->name));
// NOLINTEND(bugprone-macro-parentheses)

typedef struct functions {
    FUNCTIONS(FIELD)
    GRAPH_FUNCTIONS(FIELD)
} functions;

typedef struct call {
    functions build;
    const sb_bench_problem *given;
    sb_bench_problem problem; /* on the device, with packed inputs in place of the plain ones */
    io_resident resident;
    sb_stream *stream; /* NULL on the CPU */
    bench_operand_list operands;
    void *data[SB_MAX_INPUTS + SB_MAX_OUTPUTS];
    void *held[SB_MAX_INPUTS + 1]; /* on the CPU: the packed inputs, and then the workspace */
    sb_plan *plan;
    sb_graph *graph;
    void *workspace;
} call;

/* A build from before the arithmetics computes `ieee`, and refuses options that have the field. */
static sb_bench_code fit_settings(void *library, sb_options *settings) {
    if (dlsym(library, "sb_arithmetic_name"))
        return SB_BENCH_OK;
    settings->size = offsetof(sb_options, arithmetic);
    return settings->arithmetic == SB_ARITHMETIC_IEEE
               ? SB_BENCH_OK
               : BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "that build has no arithmetic but ieee");
}

static sb_bench_code load_build(sb_bench_problem *problem, functions *build) {
    void *library;
    *build = (functions){FUNCTIONS(OWN) GRAPH_FUNCTIONS(OWN)};
    if (!problem->source)
        return SB_BENCH_OK;
    BENCH_TRY(bench_open_library(problem->source, &library));
    FUNCTIONS(LOAD)
    if (problem->replayed) {
        GRAPH_FUNCTIONS(LOAD)
    }
    return fit_settings(library, &problem->settings);
}

static sb_bench_code check(const call *self, sb_status status) {
    return status == SB_OK
               ? SB_BENCH_OK
               : sb_bench_fail(sb_bench_code_of(status), "%s", self->build.sb_last_error());
}

static sb_bench_code allocate(call *self, int slot, size_t bytes, void **memory) {
    if (self->resident.device != SB_CPU)
        return sb_bench_code_of(io_resident_allocate(&self->resident, bytes, memory));
    BENCH_TRY(bench_allocate(bytes, memory));
    self->held[slot] = *memory;
    return SB_BENCH_OK;
}

static sb_bench_code pack_input(call *self, int index) {
    sb_tensor *input = &self->problem.operands[index];
    const sb_tensor plain = *input;
    BENCH_TRY(check(self, self->build.sb_packed_init(input, &plain)));
    BENCH_TRY(allocate(self, index, self->build.sb_tensor_bytes(input), &input->data));
    return check(self, self->build.sb_pack(&plain, input, NULL));
}

static sb_status capture(call *self, sb_stream *stream) {
    SB_TRY(self->build.sb_capture_begin(stream, NULL, 0));
    SB_TRY(self->build.sb_run(self->plan, self->data, self->workspace, stream));
    return self->build.sb_capture_end(stream, &self->graph);
}

static sb_bench_code make_graph(call *self) {
    sb_stream *stream;
    BENCH_TRY(check(
        self, self->build.sb_stream_create(&stream, (sb_device)self->problem.settings.device, 0)));
    const sb_bench_code code = check(self, capture(self, stream));
    self->build.sb_stream_destroy(stream);
    return code;
}

static sb_bench_code open_call(const sb_bench_problem *problem, const char *way, void **state) {
    (void)way;
    call *self = *state = calloc(1, sizeof *self);
    if (!self)
        return BENCH_NO_MEMORY;
    self->problem = *problem;
    BENCH_TRY(load_build(&self->problem, &self->build));
    self->given = problem;
    self->operands = bench_operands(&self->problem);
    const sb_device device = self->resident.device = (sb_device)problem->settings.device;
    BENCH_TRY(sb_bench_code_of(io_resident_upload(&self->resident, problem->operands,
                                                  self->operands.count, self->problem.operands)));
    if (device != SB_CPU)
        BENCH_TRY(check(self, self->build.sb_stream_create(&self->stream, device, 0)));
    for (int i = 0; i < self->operands.count; i++) {
        if (problem->packed >> i & 1)
            BENCH_TRY(pack_input(self, i));
        self->data[i] = self->problem.operands[i].data;
    }
    BENCH_TRY(check(self, self->build.sb_plan_op(&self->plan, problem->op, self->operands.list,
                                                 self->operands.count, problem->attrs,
                                                 problem->attr_count, &self->problem.settings)));
    BENCH_TRY(
        allocate(self, SB_MAX_INPUTS, self->build.sb_plan_workspace(self->plan), &self->workspace));
    return problem->replayed ? make_graph(self) : SB_BENCH_OK;
}

static sb_bench_code run_call(void *state, int64_t calls, double *seconds) {
    const call *self = state;
    const sb_bench_problem *problem = &self->problem;
    sb_status status = SB_OK;
    (void)seconds;
    for (int64_t i = 0; i < calls && status == SB_OK; i++)
        status = problem->cached
                     ? self->build.sb_call(problem->op, self->operands.list, self->operands.count,
                                           problem->attrs, problem->attr_count, &problem->settings,
                                           self->stream)
                 : self->graph
                     ? self->build.sb_graph_run(self->graph, NULL, 0, NULL, 0, self->workspace,
                                                self->stream)
                     : self->build.sb_run(self->plan, self->data, self->workspace, self->stream);
    if (status == SB_OK && self->stream)
        status = self->build.sb_stream_wait(self->stream);
    return check(self, status);
}

static sb_bench_code fetch(void *state) {
    const call *self = state;
    for (int i = self->problem.input_count; i < self->operands.count; i++)
        BENCH_TRY(sb_bench_code_of(
            io_resident_download(&self->problem.operands[i], &self->given->operands[i])));
    return SB_BENCH_OK;
}

static const char *version(void *state) { return ((const call *)state)->build.sb_version(); }

static void close_call(void *state) {
    call *self = state;
    if (self->stream)
        self->build.sb_stream_destroy(self->stream);
    if (self->graph)
        self->build.sb_graph_release(self->graph);
    if (self->plan)
        self->build.sb_plan_release(self->plan);
    for (int i = 0; i < SB_COUNT(self->held); i++)
        free(self->held[i]);
    io_resident_release(&self->resident);
    free(self);
}

static const sb_bench_runner runner = {.size = sizeof runner,
                                       .flags = SB_BENCH_HEEDS_ISA,
                                       .open = open_call,
                                       .run = run_call,
                                       .fetch = fetch,
                                       .version = version,
                                       .close = close_call};

static const sb_bench_adapter adapter = {.size = sizeof adapter,
                                         .category = "operator",
                                         .framework = "samebits",
                                         .summary = "any operator that 'samebits ops' lists",
                                         .runner = &runner};

SB_BENCH_REGISTER(&adapter);
