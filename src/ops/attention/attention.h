/* attention, ragged_attention and paged_attention, which differ only in where a sequence lies.
 * Each has a second form, which takes sinks. */
#ifndef SB_OPS_ATTENTION_ATTENTION_H
#define SB_OPS_ATTENTION_ATTENTION_H

#include "core/op.h"

typedef enum sb_attention_layout { SB_DENSE, SB_RAGGED, SB_PAGED } sb_attention_layout;

/* In a descriptor's variant, beside the layout. The sinks are then the input after v. */
enum { SB_WITH_SINKS = 4 };

/* The scalar attributes, of the gradients too. */
enum { SB_SCALAR_SCALE, SB_SCALAR_SOFTCAP };

typedef enum sb_role {
    SB_Q,
    SB_K,
    SB_V,
    SB_ATTENDED, /* the output */
    SB_MASK,
    SB_KEY_LENGTHS,
    SB_QUERY_LENGTHS,
    SB_QUERY_STARTS,
    SB_KEY_STARTS,
    SB_BLOCK_TABLE,
    SB_SINKS,
    SB_ROLE_COUNT
} sb_role;

enum { SB_MAX_HEAD_WIDTH = 1 << 16 };

/* A checked call. The views up to the mask are [batch..., head, row, column], except that a paged
 * cache is [block, head, row, column]. Dense lengths are [batch...], and sinks [head]. Axes of
 * length 1 broadcast. */
typedef struct sb_attention {
    sb_attention_layout layout;
    int operands[SB_ROLE_COUNT]; /* each role's position, or -1 */
    sb_tensor views[SB_ROLE_COUNT];
    int batch_rank;
    int64_t batches, heads, kv_heads, queries, depth, value_depth;
    int64_t keys;      /* the most that a sequence can have */
    int64_t sequences; /* in a ragged or paged call */
    int64_t block_size;
    bool causal, has_offset;
    int64_t offset, window;
} sb_attention;

static inline bool sb_has_role(const sb_attention *call, sb_role role) {
    return call->operands[role] >= 0;
}

/* Without `with_output`, as during `infer`, the output has no view. */
sb_status sb_read_attention(const sb_problem *problem, bool with_output, sb_attention *call);

/* `given` is the scalar attribute, which is NaN by default. */
double sb_attention_scale(const sb_attention *call, double given);

extern const sb_attr_info sb_softcap_attr;

/* For sb_planner.check_scalars. */
sb_status sb_check_softcap(const double *scalars);

sb_status sb_check_sinks(const sb_tensor *sinks, int64_t heads);

sb_status sb_attention_plan(const sb_problem *problem, sb_planner *planner);
sb_runner sb_attention_run;
sb_status sb_attention_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_attention_reference(const sb_problem *problem);

#endif
