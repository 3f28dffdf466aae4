/* Ranks are compared one by one, first in the order in which their calls began. If that fails and
 * both have several queues (streams, or threads that call directly), the order may just have been a
 * race. Their queues are then paired, and compared pair by pair. */
#include "prof/parting.h"

#include <stdlib.h>
#include <string.h>

typedef struct queue {
    const prof_call *const *calls;
    size_t count;
    XXH128_hash_t key; /* by which it is being paired */
    bool paired;
} queue;

/* One rank of one dump. */
typedef struct side {
    const prof_call **calls;
    size_t count;
    queue *queues;
    size_t queue_count;
} side;

bool prof_same_inputs(const prof_call *a, const prof_call *b) {
    const sb_plan_record *plan = (const sb_plan_record *)a->plan->record.bytes;
    return !memcmp(prof_digests(a), prof_digests(b), plan->inputs * sizeof(sb_digest));
}

static prof_parting first_difference(queue a, queue b) {
    size_t at = 0;
    while (at < a.count && at < b.count && XXH128_isEqual(a.calls[at]->key, b.calls[at]->key))
        at++;
    return (prof_parting){{at < a.count ? a.calls[at] : NULL, at < b.count ? b.calls[at] : NULL},
                          false};
}

static bool is_parted(prof_parting parting) { return parting.calls[0] || parting.calls[1]; }

/* A call that was given the same inputs is the cause; others may only have caught it from there. */
static bool is_cause(prof_parting parting) {
    const prof_call *a = parting.calls[0], *b = parting.calls[1];
    return a && b && a->plan->signature == b->plan->signature && prof_same_inputs(a, b);
}

static prof_parting earlier(prof_parting a, prof_parting b) {
    if (!is_parted(a) || !is_parted(b))
        return is_parted(a) ? a : b;
    if (is_cause(a) != is_cause(b))
        return is_cause(a) ? a : b;
    return a.calls[!a.calls[0]]->record->number <= b.calls[!b.calls[0]]->record->number ? a : b;
}

static uint64_t queue_of(const prof_call *call) {
    return call->record->stream ? call->record->stream : (uint64_t)1 << 32 | call->record->thread;
}

static int order_by_queue(const void *first, const void *second) {
    const prof_call *a = *(const prof_call *const *)first, *b = *(const prof_call *const *)second;
    if (a->process == b->process && queue_of(a) != queue_of(b))
        return queue_of(a) < queue_of(b) ? -1 : 1;
    return (a > b) - (a < b);
}

static sb_status find_queues(side *of) {
    qsort((void *)of->calls, of->count, sizeof(prof_call *), order_by_queue);
    for (size_t i = 0; i < of->count; i++) {
        const prof_call *call = of->calls[i], *previous = i ? of->calls[i - 1] : NULL;
        if (!previous || previous->process != call->process ||
            queue_of(previous) != queue_of(call)) {
            IO_TRY(prof_grow(&of->queues, of->queue_count, sizeof(queue)));
            of->queues[of->queue_count++] = (queue){.calls = of->calls + i};
        }
        of->queues[of->queue_count - 1].count++;
    }
    return SB_OK;
}

/* From the surest sign that two queues are the same one, to none. */
typedef enum likeness { ALL_CALLS, FIRST_CALL, FIRST_INPUTS, FIRST_RANGE, ORDER_ALONE } likeness;

static XXH128_hash_t key_of(const queue *of, likeness by) {
    const prof_call *first = of->calls[0];
    const sb_plan_record *plan = (const sb_plan_record *)first->plan->record.bytes;
    XXH128_hash_t key = {0, 0};
    for (size_t i = 0; by == ALL_CALLS && i < of->count; i++)
        key = XXH3_128bits((XXH128_hash_t[]){key, of->calls[i]->key}, 2 * sizeof key);
    if (by == FIRST_INPUTS)
        return XXH3_128bits_withSeed(prof_digests(first), plan->inputs * sizeof(sb_digest),
                                     first->plan->signature);
    if (by == FIRST_RANGE)
        return XXH3_128bits_withSeed(first->range, strlen(first->range), first->plan->signature);
    return by == FIRST_CALL ? first->key : key;
}

static int order_by_key(const void *first, const void *second) {
    const queue *a = first, *b = second;
    const int order = a->paired != b->paired ? a->paired - b->paired : XXH128_cmp(&a->key, &b->key);
    return order ? order : (a->calls > b->calls) - (a->calls < b->calls);
}

/* Both sides have as many queues, and as many of them unpaired. */
static prof_parting pair_queues(side sides[2]) {
    prof_parting found = {0};
    size_t left = sides[0].queue_count;
    for (int by = ALL_CALLS; by <= ORDER_ALONE; by++) {
        for (side *of = sides; of < sides + 2; of++) {
            for (size_t i = 0; i < of->queue_count; i++)
                if (!of->queues[i].paired)
                    of->queues[i].key = key_of(&of->queues[i], (likeness)by);
            qsort(of->queues, of->queue_count, sizeof(queue), order_by_key);
        }
        queue *a = sides[0].queues, *b = sides[1].queues, *a_end = a + left, *b_end = b + left;
        while (a < a_end && b < b_end) {
            const int order = XXH128_cmp(&a->key, &b->key);
            if (order == 0) {
                a->paired = b->paired = true;
                found = earlier(found, first_difference(*a, *b));
                left--;
            }
            a += order <= 0;
            b += order >= 0;
        }
    }
    found.reordered = !is_parted(found);
    return found;
}

static sb_status compare_rank(side sides[2], prof_parting *parting) {
    *parting = first_difference((queue){.calls = sides[0].calls, .count = sides[0].count},
                                (queue){.calls = sides[1].calls, .count = sides[1].count});
    if (!is_parted(*parting))
        return SB_OK;
    IO_TRY(find_queues(&sides[0]));
    IO_TRY(find_queues(&sides[1]));
    if (sides[0].queue_count > 1 && sides[0].queue_count == sides[1].queue_count)
        *parting = pair_queues(sides);
    return SB_OK;
}

static uint64_t rank_at(const prof_dump *dump, size_t at) {
    return at < dump->call_count ? dump->calls[at].process->header.rank : UINT64_MAX;
}

sb_status prof_find_parting(const prof_dump dumps[2], prof_parting *parting) {
    const prof_call **lists[2];
    size_t next[2] = {0, 0};
    bool reordered = false;
    *parting = (prof_parting){0};
    for (int i = 0; i < 2; i++)
        lists[i] = (const prof_call **)calloc(dumps[i].call_count + 1, sizeof(prof_call *));
    sb_status status = lists[0] && lists[1] ? SB_OK : PROF_NO_MEMORY;
    while (status == SB_OK) {
        const uint64_t first = rank_at(&dumps[0], next[0]), second = rank_at(&dumps[1], next[1]),
                       rank = first < second ? first : second;
        if (rank == UINT64_MAX)
            break;
        side sides[2] = {{.calls = lists[0]}, {.calls = lists[1]}};
        for (int i = 0; i < 2; i++)
            while (rank_at(&dumps[i], next[i]) == rank)
                sides[i].calls[sides[i].count++] = &dumps[i].calls[next[i]++];
        prof_parting here;
        status = compare_rank(sides, &here);
        reordered |= here.reordered;
        *parting = earlier(*parting, here);
        free(sides[0].queues);
        free(sides[1].queues);
    }
    parting->reordered = reordered && !is_parted(*parting);
    free((void *)lists[0]);
    free((void *)lists[1]);
    return status;
}
