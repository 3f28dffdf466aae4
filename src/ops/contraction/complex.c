/* A complex chain on the real kernels. The inputs are split into planes, each fold runs on both,
 * each gemm runs four times, and the last two planes are merged into the output. The workspace
 * holds the real plane of every value, and then the imaginary ones, laid out alike. */
#include "ops/contraction/complex.h"

#include "core/kernel_table.h"
#include "ops/contraction/stages.h"

SB_KERNEL_TABLE(sb_complex_ends_kernel, sb_complex_ends_kernels);

typedef enum step_kind { SPLIT, FOLD, GEMM, MERGE } step_kind;

typedef struct step {
    step_kind kind;
    int64_t a, b, out; /* offsets among the planes */
    union {
        sb_map map;
        sb_fold fold;
        sb_gemm gemm;
    };
} step;

typedef struct complex_plan {
    const sb_complex_ends_kernel *kernel;
    int c, output; /* operands; c may be -1 */
    bool has_imaginary_scales;
    uint32_t conjugated;
    int64_t planes_of[SB_MAX_INPUTS + 1]; /* of each input but c, and of the output */
    int64_t planes, plane_bytes;
    int step_count;
    step steps[]; /* from the split of input 0 on */
} complex_plan;

static step *add_step(sb_planner *planner, step_kind kind) {
    complex_plan *plan = planner->state;
    plan->steps[plan->step_count].kind = kind;
    return &plan->steps[plan->step_count++];
}

static int64_t offset_of(const complex_plan *plan, sb_location where) {
    return where.operand == SB_INTERMEDIATE ? where.offset : plan->planes_of[where.operand];
}

static sb_status add_stage(const sb_staging *with, const sb_stage *stage) {
    sb_planner *planner = with->planner;
    step *added = add_step(planner, stage->fold ? FOLD : GEMM);
    added->a = offset_of(planner->state, stage->a);
    added->b = offset_of(planner->state, stage->b);
    added->out = offset_of(planner->state, stage->out);
    const double before = planner->flops;
    if (stage->fold) {
        sb_fold_plan(&added->fold, stage->fold, planner);
    } else {
        /* The second product of each part is added to the first, in place. */
        sb_gemm_problem adding = *stage->gemm;
        sb_axes *const all[] = {&adding.batch, &adding.rows, &adding.columns};
        for (int i = 0; i < SB_COUNT(all); i++)
            for (sb_axis *axis = all[i]->axis; axis < all[i]->axis + all[i]->rank; axis++)
                axis->strides[SB_GEMM_C] = axis->strides[SB_GEMM_OUT];
        SB_TRY(sb_gemm_plan(&added->gemm, &adding, planner));
    }
    planner->flops += (planner->flops - before) * (stage->fold ? 1 : 3);
    return SB_OK;
}

/* The first tensor is the map's output, to which the others broadcast. */
static void add_map(sb_planner *planner, step_kind kind, const sb_tensor *const *tensors, int count,
                    sb_work work) {
    const int rank = tensors[0]->rank;
    sb_axes axes = {0};
    sb_dtype dtypes[SB_AXIS_OPERANDS];
    for (int i = 0; i < count; i++)
        dtypes[i] = tensors[i]->dtype;
    for (int axis = rank - 1; axis >= 0; axis--) {
        sb_axis along = {.length = tensors[0]->shape[axis]};
        for (int i = 0; i < count; i++)
            along.strides[i] = sb_broadcast_stride(tensors[i], rank, axis);
        sb_axes_add(&axes, along);
    }
    sb_planner quiet = *planner; /* the gemms' notes are the ones worth the room */
    sb_map_plan(&add_step(planner, kind)->map, &axes, dtypes, count, work, &quiet);
    planner->workspace = quiet.workspace;
    planner->tasks = quiet.tasks;
}

/* Dense, and in the order of the tensor's own memory, so that nothing is transposed. */
static sb_status lay_plane(complex_plan *plan, int index, const sb_tensor *tensor, sb_work work,
                           sb_tensor *plane) {
    if (tensor->format == SB_PACKED)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "packed weights cannot be used with complex operands");
    if (plan->plane_bytes > SB_MAX_ELEMENTS)
        return SB_FAIL(SB_ERROR_MEMORY, "the intermediates take more than 2^56 bytes");
    *plane = *tensor;
    plane->dtype = sb_work_dtype(work);
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t own = sb_abs(tensor->strides[axis]);
        plane->strides[axis] = 1;
        for (int other = 0; other < tensor->rank; other++) {
            const int64_t stride = sb_abs(tensor->strides[other]);
            if (stride < own || (stride == own && other > axis))
                plane->strides[axis] *= sb_max(tensor->shape[other], 1);
        }
    }
    plan->planes_of[index] = sb_reserve(&plan->plane_bytes, (int64_t)sb_tensor_bytes(plane));
    return SB_OK;
}

static void run_split(const complex_plan *plan, int input, const sb_launch *launch) {
    for (int part = 0; part < 2; part++) {
        const sb_split_job job = {part, part && plan->conjugated >> input & 1};
        char *plane =
            launch->workspace + plan->planes + part * plan->plane_bytes + plan->planes_of[input];
        sb_map_run(&plan->steps[input].map, (void *[]){plane, launch->data[input]},
                   launch->workspace, launch->threads, plan->kernel->split, &job);
    }
}

static void run_merge(const complex_plan *plan, const step *merge, char *re, char *im,
                      const sb_launch *launch) {
    const double *scalars = launch->scalars;
    sb_merge_job job = {.alpha = {scalars[SB_ALPHA]}, .beta = {plan->c < 0 ? 0 : scalars[SB_BETA]}};
    if (plan->has_imaginary_scales) {
        job.alpha[1] = scalars[SB_ALPHA_IMAG];
        job.beta[1] = plan->c < 0 ? 0 : scalars[SB_BETA_IMAG];
    }
    job.conjugates_c = plan->c >= 0 && plan->conjugated >> plan->c & 1;
    void *const data[] = {launch->data[plan->output], re + merge->a, im + merge->a,
                          plan->c < 0 ? NULL : launch->data[plan->c]};
    sb_map_run(&merge->map, data, launch->workspace, launch->threads, plan->kernel->merge, &job);
}

static void run_gemms(const step *next, char *re, char *im, const sb_launch *launch) {
    const struct {
        char *a, *b, *out;
        double sign, beta;
    } products[] = {
        {re, re, re, 1, 0}, {im, im, re, -1, 1}, {re, im, im, 1, 0}, {im, re, im, 1, 1}};
    for (int i = 0; i < SB_COUNT(products); i++) {
        char *out = products[i].out + next->out;
        sb_gemm_run(&next->gemm,
                    (void *[]){products[i].a + next->a, products[i].b + next->b, out, out},
                    products[i].sign, products[i].beta, launch->workspace, launch->threads);
    }
}

static sb_status run(const void *state, const sb_launch *launch) {
    const complex_plan *plan = state;
    char *re = launch->workspace + plan->planes, *im = re + plan->plane_bytes;
    for (int i = 0; i < plan->step_count; i++) {
        const step *next = &plan->steps[i];
        switch (next->kind) {
        case SPLIT: run_split(plan, i, launch); break;
        case GEMM: run_gemms(next, re, im, launch); break;
        case MERGE: run_merge(plan, next, re, im, launch); break;
        case FOLD:
            sb_fold_run(&next->fold, re + next->a, re + next->out, 1, launch->workspace,
                        launch->threads);
            sb_fold_run(&next->fold, im + next->a, im + next->out, 1, launch->workspace,
                        launch->threads);
        }
    }
    return SB_OK;
}

sb_status sb_complex_contraction_plan(const sb_problem *problem, const sb_chain *chain,
                                      sb_planner *planner) {
    const int inputs = chain->labels.input_count;
    const sb_work work = sb_working_type(problem->operands, problem->input_count + 1);
    complex_plan *plan = sb_plan_state(
        planner, sizeof *plan + (size_t)(inputs + sb_count_stages(chain) + 1) * sizeof(step));
    if (!plan)
        return SB_ERROR_MEMORY;
    plan->kernel = sb_complex_ends_kernels[planner->settings.isa][work];
    plan->c = chain->c ? inputs : -1;
    plan->output = problem->input_count;
    plan->has_imaginary_scales = problem->op->variant == SB_CONTRACT;
    plan->conjugated = chain->conjugated;
    sb_plan_note(planner, "complex");

    sb_tensor planes[SB_MAX_INPUTS + 1];
    const sb_tensor *operands[SB_MAX_INPUTS + 1];
    for (int i = 0; i <= inputs; i++) {
        const sb_tensor *whole = i < inputs ? problem->operands[i] : sb_output(problem);
        SB_TRY(lay_plane(plan, i, whole, work, &planes[i]));
        operands[i] = &planes[i];
        if (i < inputs)
            add_map(planner, SPLIT, (const sb_tensor *[]){&planes[i], whole}, 2, work);
    }
    const sb_problem on_planes = {.op = problem->op,
                                  .input_count = inputs,
                                  .operands = operands,
                                  .settings = problem->settings};
    sb_chain without_c = *chain;
    without_c.c = NULL;
    SB_TRY(sb_add_stages(
        &(sb_staging){&on_planes, &without_c, planner, &plan->plane_bytes, add_stage}));
    add_map(planner, MERGE,
            (const sb_tensor *[]){sb_output(problem), operands[inputs], operands[inputs], chain->c},
            chain->c ? 4 : 3, work);
    plan->steps[plan->step_count - 1].a = plan->planes_of[inputs];
    plan->planes = sb_reserve(&planner->workspace, 2 * plan->plane_bytes);
    planner->run = run;
    return SB_OK;
}
