/* The paged cache of keys and values: which blocks are in use, and what they hold.
 *
 * A full block is listed under its tokens and the prefix before them, so any sequence that starts
 * the same way can share it. That changes no bits, since it holds just what that sequence would
 * have computed. Listed blocks outlive their users, up to a small allowance. */
#ifndef SB_LLM_ENGINE_CACHE_H
#define SB_LLM_ENGINE_CACHE_H

#include "llm/model/forward.h"

#include <sys/queue.h>

/* Names the tokens from the start of a sequence to the end of a block. 0 is none. */
typedef uint64_t llm_prefix;

typedef struct llm_block {
    llm_prefix before, through; /* the second is 0 unless it is listed */
    int32_t tokens[LLM_BLOCK_TOKENS];
    int32_t users;
    TAILQ_ENTRY(llm_block) link;
} llm_block;

/* Starts zeroed, and stays where it is. Close it after a failure too. */
typedef struct llm_cache {
    llm_runner *runner;
    llm_region memory;
    size_t block_bytes;
    int64_t limit, allowance; /* in blocks, as are the rest */
    int64_t size;             /* that the operators are told of; it changes only with `promised` */
    int64_t promised, touched, idle_count;
    llm_block *blocks;
    TAILQ_HEAD(, llm_block) empty, idle; /* unused; the second are listed, the oldest first */
    void *listed;
    llm_prefix latest;
} llm_cache;

sb_status llm_cache_open(llm_cache *cache, llm_runner *runner, size_t block_bytes, int64_t limit,
                         int64_t allowance);
void llm_cache_close(llm_cache *cache);

/* A sequence takes only blocks that it was promised, so taking one cannot fail. */
static inline bool llm_cache_can_promise(const llm_cache *cache, int64_t count) {
    return cache->promised + count <= cache->limit;
}

sb_status llm_cache_promise(llm_cache *cache, int64_t count);

/* Takes back a promise, with the blocks that were used under it. */
void llm_cache_give_back(llm_cache *cache, int64_t promised, const int32_t *blocks, int64_t count);

int32_t llm_cache_take(llm_cache *cache);

/* These two move `*prefix` past a block's tokens. The first gives -1 if they are not listed. */
int32_t llm_cache_share(llm_cache *cache, llm_prefix *prefix, const int32_t *tokens);
void llm_cache_list(llm_cache *cache, int32_t number, llm_prefix *prefix, const int32_t *tokens);

/* Unlists every block. None may be in use. */
void llm_cache_forget(llm_cache *cache);

#endif
