/* A model's tensors, in one safetensors file or in the shards that an index lists. */
#ifndef SB_LLM_MODEL_CHECKPOINT_H
#define SB_LLM_MODEL_CHECKPOINT_H

#include "io/safetensors.h"
#include "llm/folder.h"

typedef struct llm_shard {
    llm_path path;
    io_mapping file;
    io_safetensors tensors;
} llm_shard;

/* Starts zeroed. Close it after a failure too. */
typedef struct llm_checkpoint {
    LLM_LIST(llm_shard *) shards;
    json_t *unread;                /* each tensor's shard, by its name, until it is taken */
    const sb_tensor *const *given; /* in place of shards: tensors in memory, by their numbers */
} llm_checkpoint;

/* Refuses by name a folder whose weights are in another format. */
sb_status llm_checkpoint_open(llm_checkpoint *checkpoint, const llm_path *folder);

/* Of row-major tensors in the caller's memory. */
sb_status llm_checkpoint_borrow(llm_checkpoint *checkpoint, const char *const *names,
                                const sb_tensor *const *tensors, int count);
void llm_checkpoint_close(llm_checkpoint *checkpoint);

bool llm_checkpoint_has(const llm_checkpoint *checkpoint, const char *name);

/* A tensor of floats, whose data lies in the file and may be unaligned. */
sb_status llm_checkpoint_take(llm_checkpoint *checkpoint, const char *name, sb_tensor *stored);

/* Fails if a tensor was not taken, since the model would then not be the one that was saved. */
sb_status llm_checkpoint_check_all_taken(const llm_checkpoint *checkpoint);

/* These read a slice at a time, and give the file's pages back as they go. The first takes rows of
 * a stored tensor, or columns of a matrix as its transpose, to the same kind of view. */
sb_status llm_copy_stored(const llm_checkpoint *checkpoint, const sb_tensor *stored,
                          const sb_tensor *to);
bool llm_stored_are_equal(const llm_checkpoint *checkpoint, const sb_tensor *a, const sb_tensor *b);

#endif
