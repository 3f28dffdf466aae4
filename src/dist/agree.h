/* The check that opens every call. Its messages follow one pattern whatever the call is, so ranks
 * that disagree, or one that has failed, still meet the others and tell them. */
#ifndef SB_DIST_AGREE_H
#define SB_DIST_AGREE_H

#include "dist/wire.h"

enum { DIST_CARGO_BYTES = 16 << 10, DIST_PARCEL_BYTES = 64 + DIST_CARGO_BYTES };

/* What a rank is about to do. */
typedef struct dist_claim {
    const char *what;
    const sb_tensor *tensor; /* whose dtype and shape count too; may be NULL */
    uint64_t details;        /* a hash of anything else that must be the same */
    int level, arithmetic;
    sb_status status; /* if a failure, sb_last_error has its message */
} dist_claim;

/* A few bytes that are reduced on the way, by the tree over the ranks. */
typedef struct dist_cargo {
    char *parcels; /* two of DIST_PARCEL_BYTES, this rank's first */
    size_t bytes;
    /* Joins the second parcel's contents into the first's. Either may be the left subtree. */
    void (*join)(void *context, bool is_last);
    void *context;
} dist_cargo;

static inline char *dist_contents(char *parcels, int which) {
    return parcels + which * DIST_PARCEL_BYTES + sizeof(uint64_t);
}

/* Fails on every rank, with one message, or on none. */
sb_status dist_agree(const dist_group *group, const dist_claim *claim, const dist_cargo *cargo);

uint64_t dist_hash(uint64_t hash, const void *bytes, size_t size);

#endif
