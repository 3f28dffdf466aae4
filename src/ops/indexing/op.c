#include "gpu/steps.h"
#include "ops/indexing/indexing.h"

static const sb_attr_info first_axis = {"axis", SB_ATTR_INT, false, 0, "the axis that is indexed"},
                          joined_axis = {"axis", SB_ATTR_INT, false, 0,
                                         "the axis along which to join"};
static const sb_attr_info *const lookup_attrs[] = {&first_axis}, *const concat_attrs[] = {
                                                                     &joined_axis};

static const char *const take_cases[] = {"[5] i64[]",
                                         "[5,3] i64[0]",
                                         "[7,19] i32[2,6]",
                                         "[3,9,4] u8[11] axis=1",
                                         "[4,30] i64[17] axis=-1",
                                         NULL};
static const char *const embedding_cases[] = {"i64[] [3,1]", "i64[2,5] [40,33]", "i32[9] [17,4]",
                                              NULL};
static const char *const gather_cases[] = {
    "[5] i64[0]", "[7,19] i32[9,19]", "[3,9,4] u8[2,11,4] axis=1", "[4,30] i64[4,3] axis=-1", NULL};
static const char *const concat_cases[] = {
    "[3]", "[2,19] [0,19] [5,19]", "[4,3,2] [4,1,2] [4,9,2] axis=1", "[5,33] [5,1] axis=-1", NULL};

#define LOOKUP(op_name, kind, text, input_names, case_list, ...)                                   \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = (input_names),                                                          \
                 .min_inputs = 2,                                                                  \
                 .max_inputs = 2,                                                                  \
                 .output_count = 1,                                                                \
                 .dtypes = SB_REAL_DTYPES,                                                         \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list),                                                             \
                 __VA_ARGS__},                                                                     \
        .variant = (kind), .packed_inputs = ((kind) == SB_EMBEDDING) << 1, .fixed_dtype = true,    \
        .infer = sb_lookup_infer, .index_rule = sb_lookup_rule,                                    \
        .kernels = {[SB_CPU] = {sb_lookup_plan, sb_lookup_run}, SB_ON_GPUS(sb_lookup_gpu_plan)},   \
        .reference = sb_lookup_reference, .row_axes = sb_lookup_row_axes                           \
    }

const sb_op sb_op_take =
    LOOKUP("take", SB_TAKE, "the slices of x that the indices name, as NumPy's take", "x, indices",
           take_cases, SB_ATTRS(lookup_attrs));
const sb_op sb_op_embedding =
    LOOKUP("embedding", SB_EMBEDDING, "the rows of a table, which may be packed weights",
           "indices, table", embedding_cases, .attr_count = 0);
const sb_op sb_op_gather =
    LOOKUP("gather", SB_GATHER, "one element of x for each index, as PyTorch's gather",
           "x, indices", gather_cases, SB_ATTRS(lookup_attrs));

const sb_op sb_op_concat = {
    .info = {.name = "concat",
             .summary = "the inputs, joined along an axis",
             .inputs = "x...",
             .min_inputs = 1,
             .max_inputs = SB_MAX_INPUTS,
             .output_count = 1,
             SB_ATTRS(concat_attrs),
             .dtypes = SB_REAL_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = concat_cases},
    .fixed_dtype = true,
    .infer = sb_concat_infer,
    .kernels = {[SB_CPU] = {sb_concat_plan, sb_concat_run}, SB_ON_GPUS(sb_concat_gpu_plan)},
    .reference = sb_concat_reference,
    .row_axes = sb_concat_row_axes};
