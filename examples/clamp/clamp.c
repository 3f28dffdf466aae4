/* A plug-in with one operator: out = x, limited to the range from `low` to `high`. */
#include <samebits_op.h>

#include <math.h>

static const sb_op_library *sb;

enum { LOW, HIGH };            /* the scalars, in the order of the attributes */
enum { LEAST_TASK = 1 << 14 }; /* elements */

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *x = problem->operands[0];
    return sb->tensor_init(outputs, NULL, SB_F32, x->rank, x->shape);
}

/* The definition. Every NaN becomes the one quiet, positive NaN. */
static sb_status reference(const sb_problem *problem) {
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    const float low = (float)problem->scalars[LOW], high = (float)problem->scalars[HIGH];
    for (int64_t i = 0; i < sb->tensor_count(x); i++) {
        float value = ((const float *)x->data)[sb->offset_of(x, i)];
        if (isnan(value))
            value = NAN;
        else if (value < low)
            value = low;
        else if (value > high)
            value = high;
        ((float *)out->data)[sb->offset_of(out, i)] = value;
    }
    return SB_OK;
}

/* A plan has layouts. Addresses and scalars come with each run. */
typedef struct clamp_plan {
    sb_tensor x, out;
    int64_t rows, length, x_step, out_step, rows_per_task, tasks;
} clamp_plan;

typedef struct clamp_job {
    const clamp_plan *plan;
    const sb_launch *launch;
} clamp_job;

static sb_status check_scalars(const double *scalars) {
    if (scalars[LOW] <= scalars[HIGH])
        return SB_OK;
    return sb->fail(SB_ERROR_INVALID, "low=%g is not at most high=%g", scalars[LOW], scalars[HIGH]);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    clamp_plan *made = sb->plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    *made = (clamp_plan){*x, *out, .length = 1};
    if (x->rank && x->shape[x->rank - 1]) {
        made->length = x->shape[x->rank - 1];
        made->x_step = x->strides[x->rank - 1];
        made->out_step = out->strides[x->rank - 1];
    }
    made->rows = sb->tensor_count(x) / made->length;
    made->rows_per_task = LEAST_TASK / made->length + 1;
    made->tasks = planner->tasks = (made->rows + made->rows_per_task - 1) / made->rows_per_task;
    planner->flops = 2 * (double)sb->tensor_count(x);
    planner->check_scalars = check_scalars;
    sb->plan_note(planner, "%lld rows a task", (long long)made->rows_per_task);
    return SB_OK;
}

static void clamp_rows(const void *context, int64_t task, int worker) {
    const clamp_job *job = context;
    const clamp_plan *p = job->plan;
    const float low = (float)job->launch->scalars[LOW], high = (float)job->launch->scalars[HIGH];
    (void)worker;
    for (int64_t row = task * p->rows_per_task;
         row < (task + 1) * p->rows_per_task && row < p->rows; row++) {
        const float *x = (float *)job->launch->data[0] + sb->offset_of(&p->x, row * p->length);
        float *out = (float *)job->launch->data[1] + sb->offset_of(&p->out, row * p->length);
        for (int64_t i = 0; i < p->length; i++) {
            const float value = x[i * p->x_step], raised = value < low ? low : value;
            out[i * p->out_step] = isnan(value) ? NAN : raised > high ? high : raised;
        }
    }
}

static sb_status run(const void *state, const sb_launch *launch) {
    const clamp_job job = {state, launch};
    sb->parallel(launch->threads, job.plan->tasks, clamp_rows, &job);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    (void)problem;
    axes[0] = 1U << axis;
    return true;
}

static const sb_attr_info low = {"low", SB_ATTR_SCALAR, false, 0, "the least result"},
                          high = {"high", SB_ATTR_SCALAR, false, 1, "the greatest result"};
static const sb_attr_info *const attrs[] = {&low, &high};
static const char *const cases[] = {"[]", "[3,0]", "[5,37] low=-0.5", "[70,500] high=2", NULL};

/* From `samebits check --record clamp --digests FILE`. They freeze the bits. */
static const char digests[] = "samebits digests, format 1, numerics 1\n"
                              "clamp | [] | f32 | 7f222116f93831283d8c80a496fb85f3\n"
                              "clamp | [3,0] | f32 | 6df42fe66531ce0a04574ef8d71006f8\n"
                              "clamp | [5,37] low=-0.5 | f32 | 27f486c76c885e7544a46fa748b08429\n"
                              "clamp | [70,500] high=2 | f32 | 2f62e2c5a1d1a5293fd69e72eb47494e\n";

static const sb_op clamp = {
    .info = {.name = "clamp",
             .summary = "x, limited to the range from low to high",
             .inputs = "x",
             .min_inputs = 1,
             .max_inputs = 1,
             .output_count = 1,
             .attr_count = 2,
             .attrs = attrs,
             .dtypes = 1U << SB_F32,
             .level = SB_LEVEL_BATCH,
             .cases = cases,
             .digests = digests},
    .fixed_dtype = true,
    .infer = infer,
    .kernels = {[SB_CPU] = {plan, run}},
    .reference = reference,
    .row_axes = row_axes,
};

sb_status sb_add_operators(const sb_op_library *library) {
    if (sb && sb != library)
        return library->fail(SB_ERROR_INVALID, "another copy of samebits has loaded it");
    sb = library;
    return sb->add(&clamp);
}
