/* Ranks are compared one by one, first in the order in which their calls began. If that fails and a
 * run has several queues (processes, streams, or threads that call directly), the order may just
 * have been a race. Equal calls then cancel wherever they stand, and the first that is left counts.
 */
#include "prof/parting.h"

#include <stdlib.h>
#include <string.h>

/* One rank of one dump. */
typedef struct side {
    const prof_call **calls;
    size_t count;
} side;

bool prof_same_inputs(const prof_call *a, const prof_call *b) {
    const sb_plan_record *plan = (const sb_plan_record *)a->plan->record.bytes;
    return !memcmp(prof_digests(a), prof_digests(b), plan->inputs * sizeof(sb_digest));
}

static prof_parting first_difference(side a, side b) {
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

/* Of two ranks, whose calls have no common order. */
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

static bool has_several_queues(side of) {
    for (size_t i = 1; i < of.count; i++)
        if (of.calls[i]->process != of.calls[0]->process ||
            queue_of(of.calls[i]) != queue_of(of.calls[0]))
            return true;
    return false;
}

static int order_by_place(const void *first, const void *second) {
    const prof_call *a = *(const prof_call *const *)first, *b = *(const prof_call *const *)second;
    return (a > b) - (a < b);
}

static int order_by_key(const void *first, const void *second) {
    const prof_call *a = *(const prof_call *const *)first, *b = *(const prof_call *const *)second;
    const int order = XXH128_cmp(&a->key, &b->key);
    return order ? order : order_by_place(first, second);
}

static void sort_both(side sides[2], int (*order)(const void *, const void *)) {
    for (int i = 0; i < 2; i++)
        qsort((void *)sides[i].calls, sides[i].count, sizeof(prof_call *), order);
}

static void cancel_equal_calls(side sides[2]) {
    side *a = &sides[0], *b = &sides[1];
    size_t i = 0, j = 0, kept[2] = {0, 0};
    sort_both(sides, order_by_key);
    while (i < a->count || j < b->count) {
        const int order = i == a->count   ? 1
                          : j == b->count ? -1
                                          : XXH128_cmp(&a->calls[i]->key, &b->calls[j]->key);
        if (order < 0)
            a->calls[kept[0]++] = a->calls[i];
        if (order > 0)
            b->calls[kept[1]++] = b->calls[j];
        i += order <= 0;
        j += order >= 0;
    }
    a->count = kept[0];
    b->count = kept[1];
    sort_both(sides, order_by_place);
}

static int likeness(const prof_call *a, const prof_call *b) {
    if (a->plan->signature != b->plan->signature)
        return 0;
    return 1 + !strcmp(a->range, b->range) + 2 * prof_same_inputs(a, b);
}

/* The earliest call that is left, and the one most like it in the other run. */
static prof_parting first_left(const side sides[2]) {
    prof_parting found = first_difference(sides[0], sides[1]);
    if (!found.calls[0] || !found.calls[1])
        return found;
    const int first = found.calls[1]->record->number < found.calls[0]->record->number;
    const prof_call *call = found.calls[first], **other = &found.calls[!first];
    for (size_t i = 1; i < sides[!first].count; i++)
        if (likeness(call, sides[!first].calls[i]) > likeness(call, *other))
            *other = sides[!first].calls[i];
    return found;
}

static prof_parting compare_rank(side sides[2]) {
    prof_parting found = first_difference(sides[0], sides[1]);
    if (!is_parted(found) || !(has_several_queues(sides[0]) || has_several_queues(sides[1])))
        return found;
    cancel_equal_calls(sides);
    found = first_left(sides);
    found.reordered = !is_parted(found);
    return found;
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
    const sb_status status = lists[0] && lists[1] ? SB_OK : PROF_NO_MEMORY;
    while (status == SB_OK) {
        const uint64_t first = rank_at(&dumps[0], next[0]), second = rank_at(&dumps[1], next[1]),
                       rank = first < second ? first : second;
        if (rank == UINT64_MAX)
            break;
        side sides[2] = {{.calls = lists[0]}, {.calls = lists[1]}};
        for (int i = 0; i < 2; i++)
            while (rank_at(&dumps[i], next[i]) == rank)
                sides[i].calls[sides[i].count++] = &dumps[i].calls[next[i]++];
        const prof_parting here = compare_rank(sides);
        reordered |= here.reordered;
        *parting = earlier(*parting, here);
    }
    parting->reordered = reordered && !is_parted(*parting);
    free((void *)lists[0]);
    free((void *)lists[1]);
    return status;
}
