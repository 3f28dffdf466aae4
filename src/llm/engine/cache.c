#include "llm/engine/cache.h"

#include <search.h>

static int compare(const void *first, const void *second) {
    const llm_block *a = first, *b = second;
    return a->before != b->before ? (a->before > b->before) - (a->before < b->before)
                                  : memcmp(a->tokens, b->tokens, sizeof a->tokens);
}

sb_status llm_cache_open(llm_cache *cache, llm_runner *runner, size_t block_bytes, int64_t limit,
                         int64_t allowance) {
    *cache = (llm_cache){
        .runner = runner, .block_bytes = block_bytes, .limit = limit, .allowance = allowance};
    TAILQ_INIT(&cache->empty);
    TAILQ_INIT(&cache->idle);
    IO_TRY(
        llm_allocate(runner, SB_CPU, (size_t)limit * sizeof(llm_block), (void **)&cache->blocks));
    return runner->device == SB_CPU
               ? llm_region_open(&cache->memory, SB_CPU, (size_t)limit * block_bytes)
               : SB_OK;
}

void llm_cache_close(llm_cache *cache) {
    llm_cache_forget(cache);
    llm_region_close(&cache->memory);
}

/* A GPU's memory is taken as it is needed. The new part is zeroed, so that dumps repeat. */
static sb_status move_to_larger(llm_cache *cache, size_t bytes) {
    const sb_device device = cache->runner->device;
    const size_t kept = cache->memory.bytes;
    llm_region larger = {0}, zeros = {0};
    sb_status status = llm_region_open(&larger, device, bytes);
    if (status == SB_OK && (status = llm_region_open(&zeros, SB_CPU, bytes - kept)) == SB_OK &&
        (status = sb_device_copy(device, SB_TO_DEVICE, larger.start + kept, zeros.start,
                                 zeros.bytes, NULL)) == SB_OK)
        status =
            sb_device_copy(device, SB_WITHIN_DEVICE, larger.start, cache->memory.start, kept, NULL);
    llm_region_close(&zeros);
    llm_region_close(status == SB_OK ? &cache->memory : &larger);
    if (status == SB_OK)
        cache->memory = larger;
    return status;
}

sb_status llm_cache_promise(llm_cache *cache, int64_t count) {
    const int64_t kept = llm_least(cache->idle_count, cache->allowance);
    const int64_t size =
        llm_most(cache->size, llm_least(llm_power_of_two_at_least(cache->promised + count + kept),
                                        cache->limit));
    if ((size_t)size * cache->block_bytes > cache->memory.bytes)
        IO_TRY(move_to_larger(cache, (size_t)size * cache->block_bytes));
    cache->size = size;
    cache->promised += count;
    return SB_OK;
}

/* The last block first, so that a prefix outlasts what follows it. */
void llm_cache_give_back(llm_cache *cache, int64_t promised, const int32_t *blocks, int64_t count) {
    cache->promised -= promised;
    while (count--) {
        llm_block *block = &cache->blocks[blocks[count]];
        if (--block->users)
            continue;
        cache->idle_count += block->through != 0;
        if (block->through)
            TAILQ_INSERT_TAIL(&cache->idle, block, link);
        else
            TAILQ_INSERT_HEAD(&cache->empty, block, link);
    }
}

static void unlist_oldest(llm_cache *cache) {
    llm_block *block = TAILQ_FIRST(&cache->idle);
    TAILQ_REMOVE(&cache->idle, block, link);
    cache->idle_count--;
    tdelete(block, &cache->listed, compare);
    block->through = 0;
    TAILQ_INSERT_HEAD(&cache->empty, block, link);
}

int32_t llm_cache_take(llm_cache *cache) {
    if (TAILQ_EMPTY(&cache->empty) &&
        (cache->idle_count > cache->allowance || cache->touched == cache->size))
        unlist_oldest(cache);
    llm_block *block = TAILQ_FIRST(&cache->empty);
    if (block)
        TAILQ_REMOVE(&cache->empty, block, link);
    else
        block = &cache->blocks[cache->touched++];
    block->users = 1;
    return (int32_t)(block - cache->blocks);
}

int32_t llm_cache_share(llm_cache *cache, llm_prefix *prefix, const int32_t *tokens) {
    llm_block wanted = {.before = *prefix};
    memcpy(wanted.tokens, tokens, sizeof wanted.tokens);
    llm_block *const *found = tfind(&wanted, &cache->listed, compare);
    if (!found)
        return -1;
    if (!(*found)->users++) {
        TAILQ_REMOVE(&cache->idle, *found, link);
        cache->idle_count--;
    }
    *prefix = (*found)->through;
    return (int32_t)(*found - cache->blocks);
}

/* If its like is listed already, or memory runs out, the block just stays unlisted. */
void llm_cache_list(llm_cache *cache, int32_t number, llm_prefix *prefix, const int32_t *tokens) {
    llm_block *block = &cache->blocks[number];
    block->before = *prefix;
    memcpy(block->tokens, tokens, sizeof block->tokens);
    llm_block *const *found = tsearch(block, &cache->listed, compare);
    *prefix = ++cache->latest;
    if (found && *found == block)
        block->through = *prefix;
    else if (found)
        *prefix = (*found)->through;
}

void llm_cache_forget(llm_cache *cache) {
    while (cache->idle_count)
        unlist_oldest(cache);
}
