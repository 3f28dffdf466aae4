/* A model's weights on its device. Those that the model lacks have no data. A matrix, and its
 * bias, has only this rank's outputs. */
#ifndef SB_LLM_MODEL_WEIGHTS_H
#define SB_LLM_MODEL_WEIGHTS_H

#include "llm/model/checkpoint.h"
#include "llm/model/runner.h"
#include "llm/model/share.h"

/* Of a norm, or of a matrix [outputs, inputs], which on the CPU is packed. */
typedef struct llm_affine {
    sb_tensor weight, bias;
} llm_affine;

/* Projections of one input are stacked, which leaves each output's bits as they are. */
typedef struct llm_layer {
    llm_affine attention_norm, qkv, q_norm, k_norm, output;
    llm_affine mlp_norm, up, down; /* in a gated MLP, `up` starts with the gate */
} llm_layer;

/* Starts zeroed. Close its owner after a failure too. */
typedef struct llm_weights {
    llm_runner owner; /* of all the memory */
    sb_dtype dtype;   /* of the values between operators */
    size_t bytes;
    sb_tensor embedding, positions, frequencies, head;
    llm_layer *layers;
    llm_affine final_norm;
} llm_weights;

/* `dtype` is SB_F32, SB_BF16 or SB_INHERIT. */
sb_status llm_load_weights(llm_weights *weights, llm_checkpoint *checkpoint,
                           const llm_config *config, const llm_share *share, int dtype,
                           const sb_options *settings);

#endif
