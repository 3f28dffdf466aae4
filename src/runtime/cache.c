/* The plan cache: a hash table with a list from the most to the least recently used.
 * A key is the operator, settings, layouts and attributes; never addresses or scalars. */
#include "runtime/cache.h"

#include "base/host.h"
#include "base/sized.h"
#include "core/queue.h"
#include "runtime/workspace.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

enum {
    BUCKET_BITS = 12,
    KEY_WORDS = 2 + SB_MAX_OPERANDS * (3 + 2 * SB_MAX_RANK) +
                SB_MAX_ATTRS * (1 + SB_MAX_INTEGERS + (SB_MAX_TEXT + 8) / 8)
};

typedef struct key {
    size_t length;
    uint64_t hash;
    uint64_t words[KEY_WORDS];
} key;

typedef struct entry {
    struct entry *next_in_bucket, **link_in_bucket; /* the pointer that points here */
    struct entry *newer, *older;
    sb_plan *plan;
    uint64_t hash;
    size_t length;
    uint64_t words[];
} entry;

static struct {
    pthread_mutex_t lock;
    entry *newest, *oldest;
    sb_cache_info counts;
    entry *buckets[1 << BUCKET_BITS];
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER, .counts = {.capacity = 1024}};

static void take_lock(void) { pthread_mutex_lock(&cache.lock); }
static void unlock_cache(void) { pthread_mutex_unlock(&cache.lock); }
static void watch_forks(void) { pthread_atfork(take_lock, unlock_cache, unlock_cache); }

static void lock_cache(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    take_lock();
}

static uint64_t *append_tensor(uint64_t *word, const sb_tensor *tensor) {
    *word++ = (uint64_t)(uint32_t)tensor->dtype << 32 | (uint32_t)tensor->device;
    *word++ = (uint64_t)(uint32_t)tensor->format << 32 | (uint32_t)tensor->rank << 1 |
              ((tensor->reserved[0] | tensor->reserved[1] | tensor->reserved[2] |
                tensor->reserved[3]) != 0);
    for (int axis = 0; axis < tensor->rank; axis++) {
        *word++ = (uint64_t)tensor->shape[axis];
        *word++ = (uint64_t)tensor->strides[axis];
    }
    return word;
}

static uint64_t *append_value(uint64_t *word, int position, const sb_value *value) {
    const size_t text_bytes = value->text ? strlen(value->text) : 0;
    *word++ = (uint64_t)position << 48 | (uint64_t)text_bytes << 16 | (uint64_t)value->count;
    for (int i = 0; i < value->count; i++)
        *word++ = (uint64_t)value->integers[i];
    if (!value->text)
        return word;
    word[text_bytes / 8] = 0;
    memcpy(word, value->text, text_bytes);
    return word + text_bytes / 8 + 1;
}

static void make_key(key *made, const sb_problem *problem, const sb_settings *settings) {
    const sb_op_info *info = &problem->op->info;
    uint64_t *word = made->words;
    *word++ = (uintptr_t)problem->op;
    *word++ = settings->key * (SB_MAX_INPUTS + 1) + (uint64_t)problem->input_count;
    for (int i = 0; i < sb_operand_count(problem); i++)
        word = append_tensor(word, problem->operands[i]);
    for (int i = 0; i < info->attr_count; i++)
        if (problem->values[i].given && info->attrs[i]->kind != SB_ATTR_SCALAR)
            word = append_value(word, i, &problem->values[i]);
    made->length = (size_t)(word - made->words);

    uint64_t hash = 0;
    for (size_t i = 0; i < made->length; i++)
        hash = (hash << 13 | hash >> 51) + made->words[i] * 0x9e3779b97f4a7c15;
    made->hash = hash * 0x9e3779b97f4a7c15;
}

static entry **bucket_of(uint64_t hash) { return &cache.buckets[hash >> (64 - BUCKET_BITS)]; }

static entry *find(const key *wanted) {
    entry *found = *bucket_of(wanted->hash);
    while (found && (found->hash != wanted->hash || found->length != wanted->length ||
                     memcmp(found->words, wanted->words, wanted->length * sizeof(uint64_t)) != 0))
        found = found->next_in_bucket;
    return found;
}

static void unlink_use(entry *used) {
    *(used->newer ? &used->newer->older : &cache.newest) = used->older;
    *(used->older ? &used->older->newer : &cache.oldest) = used->newer;
}

static void link_as_newest(entry *used) {
    used->newer = NULL;
    used->older = cache.newest;
    *(cache.newest ? &cache.newest->newer : &cache.oldest) = used;
    cache.newest = used;
}

/* Keeps the newest `kept` plans. It unlocks before freeing, which may call the embedder. */
static void trim_and_unlock(int64_t kept, bool count_evictions) {
    entry *dropped = NULL;
    while (cache.oldest && cache.counts.plans > kept) {
        entry *oldest = cache.oldest;
        if ((*oldest->link_in_bucket = oldest->next_in_bucket))
            oldest->next_in_bucket->link_in_bucket = oldest->link_in_bucket;
        unlink_use(oldest);
        oldest->next_in_bucket = dropped;
        dropped = oldest;
        cache.counts.plans--;
        cache.counts.evictions += count_evictions;
    }
    unlock_cache();
    for (entry *next; dropped; dropped = next) {
        next = dropped->next_in_bucket;
        sb_plan_release(dropped->plan);
        sb_free(dropped);
    }
}

static sb_status insert(const key *wanted, sb_plan *plan) {
    entry *added = sb_allocate(sizeof(entry) + wanted->length * sizeof(uint64_t));
    if (!added)
        return SB_ERROR_MEMORY;
    *added = (entry){.plan = plan, .hash = wanted->hash, .length = wanted->length};
    memcpy(added->words, wanted->words, wanted->length * sizeof(uint64_t));
    lock_cache();
    if (find(wanted)) { /* another thread was faster */
        unlock_cache();
        sb_free(added);
        return SB_OK;
    }
    sb_plan_retain(plan);
    added->link_in_bucket = bucket_of(added->hash);
    if ((added->next_in_bucket = *added->link_in_bucket))
        added->next_in_bucket->link_in_bucket = &added->next_in_bucket;
    *added->link_in_bucket = added;
    link_as_newest(added);
    cache.counts.plans++;
    trim_and_unlock(cache.counts.capacity, true);
    return SB_OK;
}

sb_status sb_cached_plan(sb_plan **plan, const sb_problem *problem, const sb_settings *settings,
                         bool *missed) {
    key wanted;
    make_key(&wanted, problem, settings);
    lock_cache();
    entry *found = find(&wanted);
    *missed = !found;
    if (found) {
        cache.counts.hits++;
        unlink_use(found);
        link_as_newest(found);
        sb_plan_retain(*plan = found->plan);
        unlock_cache();
        return SB_OK;
    }
    cache.counts.misses++;
    unlock_cache();

    SB_TRY(sb_plan_problem(plan, problem, settings));
    const sb_status status = insert(&wanted, *plan);
    if (status != SB_OK)
        sb_plan_release(*plan);
    return status;
}

sb_status sb_cache_describe(sb_cache_info *info) {
    lock_cache();
    const sb_cache_info counts = cache.counts;
    unlock_cache();
    return SB_WRITE_SIZED(sb_cache_info, capacity, info, &counts);
}

sb_status sb_cache_set_capacity(int64_t plans) {
    if (plans < 0)
        return SB_INVALID("the cache cannot hold %" PRId64 " plans", plans);
    lock_cache();
    cache.counts.capacity = plans;
    trim_and_unlock(plans, true);
    return SB_OK;
}

void sb_cache_clear(void) {
    lock_cache();
    trim_and_unlock(0, false);
    sb_workspace_free_idle();
    sb_queue_close_idle();
}
