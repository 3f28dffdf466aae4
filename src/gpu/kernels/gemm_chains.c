/* Plans a product under a tensor-core arithmetic: on the tensor cores where they have that
 * arithmetic and can read the inputs, and otherwise with the kernels of gemm_chains.cl. */
#include "gpu/kernels/mma.h"

extern sb_gpu_program sb_program_gemm_chains;

/* Up to these sizes of one matrix, a tile would be nearly empty. */
enum { FEW_OUTPUTS = 16, FEW_PRODUCTS = 512 };

static int64_t outputs_in_matrix(const sb_gemm_problem *problem) {
    return sb_axes_count(&problem->rows) * sb_axes_count(&problem->columns);
}

static bool suits_tensor_cores(const sb_planner *planner, const sb_gemm_problem *problem) {
    return sb_gpu_facts_of(planner)->arithmetic == (sb_arithmetic)planner->settings.arithmetic &&
           outputs_in_matrix(problem) > FEW_PRODUCTS / sb_axes_count(&problem->depth);
}

/* Changes a product to one that only writes its dots to `place`, in f32, as a part's partial sums
 * lie. */
static void redirect_dots(sb_gemm_problem *problem, sb_gpu_step *step, sb_gpu_place place) {
    sb_axes *const fastest_first[] = {&problem->columns, &problem->rows, &problem->batch};
    int64_t stride = 1;
    for (int i = 0; i < SB_COUNT(fastest_first); i++) {
        sb_axes *axes = fastest_first[i];
        for (sb_axis *axis = axes->axis; axis < axes->axis + axes->rank; axis++) {
            axis->strides[GEMM_OUT] = stride;
            axis->strides[GEMM_C] = 0;
            stride *= axis->length;
        }
    }
    problem->dtypes[GEMM_OUT] = SB_F32;
    problem->work = step->work = SB_WORK_F32;
    step->buffers[GEMM_OUT] = place;
    step->buffers[GEMM_C] = (sb_gpu_place){0};
    step->unscaled = true;
}

static sb_status add_plain(sb_planner *planner, gemm_arguments *p, sb_gpu_step step) {
    const bool is_lone = p->rows.count * p->columns.count <= FEW_OUTPUTS && p->depth.rank <= 1;
    step.program = &sb_program_gemm_chains;
    step.kernel = is_lone ? "lone_chains" : "chain_tiles";
    step.blocks = is_lone ? sb_divide_up(p->parts * sb_gpu_gemm_outputs(p), SB_GPU_THREADS)
                          : p->parts * sb_gpu_gemm_lay_tiles(p, GEMM_CHAIN_SIDE);
    p->arithmetic = planner->settings.arithmetic;
    return sb_gpu_add(planner, &step, p, sizeof *p);
}

/* Addresses are known only when the plan runs, so plain code stands by for misaligned ones. */
static sb_status add_product(sb_planner *planner, sb_gemm_problem problem, sb_gpu_step step) {
    const bool wants_tensor_cores = suits_tensor_cores(planner, &problem);
    if (wants_tensor_cores)
        SB_TRY(sb_mma_align_inputs(planner, &problem, step.buffers));
    sb_gpu_step plain = step;
    gemm_arguments p = sb_gpu_gemm_arguments(&problem, plain.buffers);
    sb_gpu_gemm_cut_depth(planner, &p, SB_LONGEST_CHAIN, &plain);
    const sb_gpu_step join = plain;
    if (wants_tensor_cores) {
        if (p.parts > 1)
            redirect_dots(&problem, &step, plain.buffers[GEMM_PARTIALS]);
        SB_TRY(sb_mma_plan(planner, &problem, step, &plain.unless));
    }
    SB_TRY(add_plain(planner, &p, plain));
    return p.parts > 1 ? sb_gpu_gemm_join(planner, &p, join) : SB_OK;
}

static bool is_f32_or_narrower(sb_dtype dtype) { return sb_is_float(dtype) && dtype != SB_F64; }

/* The dots are in f32 whatever the working type. So an epilogue in f64, or on integers, is a step
 * of its own. */
sb_status sb_gpu_gemm_chains(sb_planner *planner, const sb_gemm_problem *problem,
                             sb_gpu_step step) {
    if (problem->work == SB_WORK_F32 && is_f32_or_narrower(problem->dtypes[GEMM_OUT]) &&
        is_f32_or_narrower(problem->dtypes[GEMM_C]))
        return add_product(planner, *problem, step);
    sb_gpu_step epilogue = step;
    gemm_arguments p = sb_gpu_gemm_arguments(problem, epilogue.buffers);
    p.dtypes[GEMM_PARTIALS] = SB_F32;
    epilogue.buffers[GEMM_PARTIALS] =
        sb_gpu_scratch(planner, sb_gpu_gemm_outputs(&p) * sb_element_bytes(SB_F32));
    sb_gemm_problem dots = *problem;
    redirect_dots(&dots, &step, epilogue.buffers[GEMM_PARTIALS]);
    SB_TRY(add_product(planner, dots, step));
    return sb_gpu_gemm_join(planner, &p, epilogue);
}
