#include "gpu/steps.h"
#include "ops/contraction/contraction.h"

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    sb_chain chain;
    SB_TRY(sb_read_chain(problem, &chain));
    if (chain.pair_count == 0 && problem->operands[0]->format == SB_PACKED)
        return SB_INVALID("packed weights need a second input to be contracted with");
    SB_TRY(sb_labels_tensor(&chain.labels, &chain.labels.output,
                            sb_common_dtype(problem->operands, problem->input_count), outputs));
    sb_tensor covered = *outputs;
    if (chain.c && !(sb_broadcast_shape(&covered, chain.c) && sb_same_shape(&covered, outputs)))
        return SB_INVALID("%s of shape %s does not broadcast to the output's shape %s",
                          problem->op->variant == SB_LINEAR ? "the bias" : "c",
                          sb_shape_of(chain.c).text, sb_shape_of(outputs).text);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    sb_chain chain;
    if (sb_read_chain(problem, &chain) != SB_OK)
        return false;
    const int c_axis = chain.c ? axis + chain.c->rank - sb_output(problem)->rank : -1;
    if (c_axis >= 0 && chain.c->shape[c_axis] > 1)
        axes[2] = 1U << c_axis;
    return sb_labels_row_axes(&chain.labels, problem->operands, axis, axes);
}

/* Each step names its labels afresh, in the order in which they come. */
static void spell(sb_contraction_step *step, const sb_term *const terms[3]) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEF";
    char names[SB_LABEL_COUNT] = "";
    for (int i = 0, used = 0; i < 3; i++) {
        for (int axis = 0; axis < terms[i]->rank; axis++) {
            char *name = &names[terms[i]->labels[axis]];
            if (!*name)
                *name = letters[used++];
            step->terms[i][axis] = *name;
        }
    }
}

static sb_status list_steps(const sb_problem *problem, sb_contraction_step *steps, int *count) {
    sb_chain chain;
    SB_TRY(sb_read_chain(problem, &chain));
    *count = (int)sb_max(chain.pair_count, 1);
    *steps = (sb_contraction_step){.inputs = {0, -1}};
    if (!chain.pair_count)
        spell(steps, (const sb_term *[]){chain.labels.inputs, &(sb_term){0}, &chain.labels.output});
    for (int i = 0; i < chain.pair_count; i++) {
        const sb_pair *pair = &chain.pairs[i];
        const int left = pair->factors[0].value, right = pair->factors[1].value;
        steps[i] = (sb_contraction_step){.inputs = {left, right}};
        spell(&steps[i], (const sb_term *[]){sb_chain_term(&chain, left),
                                             sb_chain_term(&chain, right), &pair->result});
    }
    return SB_OK;
}

static const sb_attr_info
    spec = {"spec", SB_ATTR_TEXT, true, 0, "axis labels, as in mk,kn->mn"},
    path = {"path", SB_ATTR_INTS, false, 0, "NumPy's einsum path, flat (default: left to right)"},
    alpha = {"alpha", SB_ATTR_SCALAR, false, 1, "scales the result"},
    beta = {"beta", SB_ATTR_SCALAR, false, 1, "scales c, which is not read if this is 0"},
    alpha_imag = {"alpha_imag", SB_ATTR_SCALAR, false, 0, "alpha's imaginary part"},
    beta_imag = {"beta_imag", SB_ATTR_SCALAR, false, 0, "beta's imaginary part"},
    conjugated = {"conj", SB_ATTR_INTS, false, 0, "the inputs to conjugate, from 0"};

static const sb_attr_info *const einsum_attrs[] = {&spec, &path, &alpha};
static const sb_attr_info *const contract_attrs[] = {&spec,       &alpha,     &beta,
                                                     &alpha_imag, &beta_imag, &conjugated};

static const char *const einsum_cases[] = {
    "[] [] spec=,->",
    "[7,19] spec=ij->ji",
    "[5,5,70] spec=iij->i alpha=2",
    "[4,4,3] spec=iij->ji",
    "[4100] [4100] spec=i,i",
    "[21,70] [21,70] spec=ij,ij->i",
    "[9,17] [17,9] spec=ij,ji->ij",
    "[3,4,5] [2,6,5] spec=obk,ijk->ioj",
    "[2,1,7,9] [3,9,18] spec=...ij,...jk",
    "[9,7,11] [11,17,9] spec=iak,kbi->ba alpha=-2",
    "[16,3,9] [3,5] spec=akb,kc->cba",
    "[5,6] [6,7] [7,3] spec=ij,jk,kl->il",
    "[5,6] [6,7,2] [7,3] [3] spec=ij,jkm,kl,l->i path=1,2,0,1,1,0",
    "c128[7,19] spec=ij->ji",
    "c64[5,5,70] spec=iij->i alpha=2",
    "c64[5,6] f32[6,7,2] c128[7,3] spec=ij,jkm,kl->li",
    NULL};
static const char *const contract_cases[] = {
    "[7,70] [19,70] [7,19] spec=mk,nk->mn alpha=2 beta=-3",
    "[70,13] [70,5] [5,1] spec=km,kn->nm",
    "[4,0] [0,4] [4] spec=mk,kn->mn",
    "[3,4] [4,5] spec=mk,kn",
    ("c64[7,70] c64[19,70] c64[7,19] spec=mk,nk->mn alpha=2 alpha_imag=-1 beta=0 beta_imag=3 "
     "conj=1,2"),
    "c128[3,70,5] c128[70,2] f64[5,1] spec=jkm,kn->mn conj=0 beta=-2",
    "c64[4,0] c64[0,4] c64[4] spec=mk,kn->mn",
    "f32[3,4] f32[4,5] spec=mk,kn alpha_imag=2 ->c64",
    "wide f16[264,80] wide f16[80,24] f32[24] spec=mk,kn->mn alpha=0.3 beta=2 ->f32",
    "wide bf16[2,72,40] wide bf16[2,72,48] spec=bkm,bkn->bmn ->f32",
    "wide bf16[136,16] wide bf16[24,136] spec=km,nk->mn ->f64",
    NULL};
static const char *const matmul_cases[] = {"[130] [130]",
                                           "[70] [70,33]",
                                           "[33,70] [70]",
                                           "[4,0] [0,4]",
                                           "[0,3] [3,4]",
                                           "[13,129] [129,35]",
                                           "[37,2,2] [37,2,2]",
                                           "[2,1,5,7] [3,7,17]",
                                           "c64[13,129] c64[129,35]",
                                           "c128[9,2,2] c128[9,2,2]",
                                           NULL};
static const char *const linear_cases[] = {
    "[200] [19,200] [19]",
    "[2,4,67] [35,67] [35]",
    "f32[7,65] [18,65]",
    "c64[3,67] c64[9,67] c64[9]",
    "wide repeats bf16[70,144] wide cancels bf16[40,144]",
    "repeats f16[3,528] cancels f16[72,528] f16[72] ->f32",
    "wide bf16[20,328] packed wide bf16[24,328] bf16[24] ->f32",
    "wide repeats bf16[130,128] wide cancels bf16[136,128]",
    "wide f16[72,24] wide f16[136,24] f16[136] ->f32",
    "bf16[1,65560] bf16[2,65560] ->f32",
    NULL};

#define CONTRACTION(form, packed)                                                                  \
    .variant = (form), .packed_inputs = (packed), .infer = infer,                                  \
    .kernels = {[SB_CPU] = {sb_contraction_plan, sb_contraction_run},                              \
                SB_ON_GPUS(sb_contraction_gpu_plan)},                                              \
    .reference = sb_contraction_reference, .row_axes = row_axes, .list_steps = list_steps

#define CONTRACTION_INFO                                                                           \
    .output_count = 1, .dtypes = SB_NUMBER_DTYPES | SB_COMPLEX_DTYPES, .level = SB_LEVEL_BATCH

const sb_op sb_op_einsum = {
    .info = {.name = "einsum",
             .summary = "alpha * the sum of products that spec describes",
             .inputs = "operand, ...",
             .min_inputs = 1,
             .max_inputs = SB_MAX_INPUTS,
             SB_ATTRS(einsum_attrs),
             .cases = einsum_cases,
             CONTRACTION_INFO},
    CONTRACTION(SB_EINSUM, (1U << SB_MAX_INPUTS) - 1),
};

const sb_op sb_op_contract = {
    .info = {.name = "contract",
             .summary = "alpha * einsum(spec, a, b) + beta * c",
             .inputs = "a, b, [c]",
             .min_inputs = 2,
             .max_inputs = 3,
             SB_ATTRS(contract_attrs),
             .cases = contract_cases,
             CONTRACTION_INFO},
    CONTRACTION(SB_CONTRACT, 3),
};

const sb_op sb_op_matmul = {
    .info = {.name = "matmul",
             .summary = "the matrix product, with NumPy's rules for vectors and batches",
             .inputs = "a, b",
             .min_inputs = 2,
             .max_inputs = 2,
             .cases = matmul_cases,
             CONTRACTION_INFO},
    CONTRACTION(SB_MATMUL, 0),
};

const sb_op sb_op_linear = {
    .info = {.name = "linear",
             .summary = "x[..., K] times weight[N, K] transposed, plus bias",
             .inputs = "x, weight, [bias]",
             .min_inputs = 2,
             .max_inputs = 3,
             .cases = linear_cases,
             CONTRACTION_INFO},
    CONTRACTION(SB_LINEAR, 2),
};
