#include "dist/agree.h"

#include "io/array.h"

#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { DISCORD = 0, STORY_BYTES = 256, SENDS_AT_ONCE = 8 };

uint64_t dist_hash(uint64_t hash, const void *bytes, size_t size) {
    return XXH3_64bits_withSeed(bytes, size, hash);
}

/* A rank of the right subtree, which may be the smaller, serves every `right`th of the left. */
static sb_status swap_across(const dist_group *group, int half, char *own, size_t size, char *other,
                             size_t room) {
    const int base = group->rank & -2 * half, at = group->rank - base,
              right = (int)sb_min(half, group->size - base - half);
    dist_message messages[SENDS_AT_ONCE + 1];
    int count = 0;
    if (at < right)
        messages[count++] = (dist_message){base + half + at, true, own, size, NULL};
    for (int left = at - half; left >= 0 && left < half; left += right) {
        if (count == SENDS_AT_ONCE) {
            SB_TRY(dist_move(group, messages, count, false));
            count = 0;
        }
        messages[count++] = (dist_message){base + left, true, own, size, NULL};
    }
    const int source = at < half ? half + at % right : at - half;
    messages[count++] = (dist_message){base + source, false, other, room, NULL};
    return dist_move(group, messages, count, false);
}

static bool has_sibling(const dist_group *group, int half) {
    return (group->rank & -2 * half) + half < group->size;
}

static int64_t sends_across(const dist_group *group, int half) {
    const int base = group->rank & -2 * half, at = group->rank - base;
    const int64_t right = sb_min(half, group->size - base - half);
    return at < half ? at < right : sb_divide_up(2 * half - at, right);
}

typedef struct story {
    int rank; /* -1 if there is none to tell */
    uint64_t hash;
    char text[STORY_BYTES];
} story;

/* Of a run of ranks: what its first does, the first that does otherwise, and the first failure. */
typedef struct report {
    story first, odd;
    int failed_rank, failed_count;
    sb_status status;
    char message[SB_MESSAGE_BYTES];
} report;

static report join_reports(report left, const report *right) {
    if (left.odd.rank < 0)
        left.odd = right->first.hash != left.first.hash ? right->first : right->odd;
    if (!left.failed_count) {
        left.failed_rank = right->failed_rank;
        left.status = right->status;
        memcpy(left.message, right->message, sizeof left.message);
    }
    left.failed_count += right->failed_count;
    return left;
}

static void tell(const dist_claim *claim, char text[STORY_BYTES]) {
    const sb_tensor *tensor = claim->status == SB_OK ? claim->tensor : NULL;
    const char *arithmetic = sb_arithmetic_name((sb_arithmetic)claim->arithmetic);
    snprintf(text, STORY_BYTES, "%.130s%s%s%.50s at level %d, arithmetic %s, numerics version %d",
             claim->what, tensor ? " of " : "", tensor ? sb_dtype_name(tensor->dtype) : "",
             tensor ? io_shape_of(tensor).text : "", claim->level,
             arithmetic ? arithmetic : "unknown", sb_numerics_version());
}

static sb_status explain(const dist_group *group, const dist_claim *claim, uint64_t hash) {
    const int rank = group->members[group->rank];
    report own = {{rank, hash, ""}, {.rank = -1}, rank, claim->status != SB_OK, claim->status, ""},
           other;
    tell(claim, own.first.text);
    snprintf(own.message, sizeof own.message, "%s", sb_last_error());
    for (int half = 1; half < group->size; half *= 2) {
        if (!has_sibling(group, half))
            continue;
        SB_TRY(swap_across(group, half, (char *)&own, sizeof own, (char *)&other, sizeof other));
        own = group->rank & half ? join_reports(other, &own) : join_reports(own, &other);
    }
    if (own.failed_count == group->size)
        return SB_FAIL(own.status, "%s", own.message);
    if (own.failed_count)
        return SB_FAIL(own.status, "on rank %d: %s", own.failed_rank, own.message);
    if (!strcmp(own.first.text, own.odd.text))
        return SB_INVALID("ranks %d and %d disagree on the arguments of %s", own.first.rank,
                          own.odd.rank, own.first.text);
    return SB_INVALID("the ranks disagree: rank %d is in %s; but rank %d is in %s", own.first.rank,
                      own.first.text, own.odd.rank, own.odd.text);
}

static uint64_t hash_of(const dist_claim *claim) {
    const sb_tensor *tensor = claim->tensor;
    if (claim->status != SB_OK)
        return DISCORD;
    const int64_t facts[] = {(int64_t)claim->details, claim->level, claim->arithmetic,
                             sb_numerics_version(), tensor ? (int64_t)tensor->dtype : -1};
    uint64_t hash = dist_hash(dist_hash(0, claim->what, strlen(claim->what)), facts, sizeof facts);
    if (tensor)
        hash = dist_hash(hash, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    return hash | 1;
}

sb_status dist_agree(const dist_group *group, const dist_claim *claim, const dist_cargo *cargo) {
    const uint64_t hash = hash_of(claim);
    uint64_t *own = (uint64_t *)cargo->parcels,
             *other = (uint64_t *)(cargo->parcels + DIST_PARCEL_BYTES);
    *own = hash;
    for (int half = 1; half < group->size; half *= 2) {
        if (!has_sibling(group, half))
            continue;
        const size_t bytes = *own == DISCORD ? 0 : cargo->bytes;
        SB_TRY(swap_across(group, half, (char *)own, sizeof *own + bytes, (char *)other,
                           DIST_PARCEL_BYTES));
        if (*other != *own)
            *own = DISCORD;
        if (*own == DISCORD || !bytes)
            continue;
        cargo->join(cargo->context, 2 * half >= group->size);
        dist_count(group->wire, DIST_BYTES_SENT, (int64_t)bytes * sends_across(group, half));
        dist_count(group->wire, DIST_BYTES_RECEIVED, (int64_t)bytes);
    }
    return *own == DISCORD ? explain(group, claim, hash) : SB_OK;
}
