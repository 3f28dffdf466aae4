/* The numbers by which the kernels are tuned to a family of processors. They affect speed, never
 * bits. A kernel reads a number here, and never asks who made the processor. */
#ifndef SB_BASE_TUNING_H
#define SB_BASE_TUNING_H

#include "base/base.h"

typedef enum sb_family {
    SB_FAMILY_GENERIC, /* measured on Zen 4, and used for whatever has no row of its own */
    SB_FAMILY_ZEN5,
    SB_FAMILY_INTEL,
    SB_FAMILY_COUNT
} sb_family;

typedef struct sb_tuning {
    const char *name;
    int64_t level2_bytes; /* the family's usual size, where the system does not tell */

    /* The hardware prefetcher follows a long run, so a few rows may stream over b where it lies. */
    bool streams;
    /* vdpbf16ps is faster than two fmas. */
    bool pair_dot;
    /* Up to this many rows, a product fetches the next packed weights while it uses these. */
    int few_packed_rows;
    /* Up to this many rows, one tile takes them all, and so reads packed weights once. */
    int one_pass_rows;
    /* Such a pass reads at most this many panels at a time from memory; 0 for any number. */
    int one_pass_panels;
    /* It fetches this far ahead of itself; 0 leaves that to the hardware. */
    int one_pass_fetch_bytes;
    /* A tile fetches the next rows of a if it takes at most this much of each. */
    int64_t fetched_row_bytes;
    /* With vectors this wide, it also fetches them if it takes only a piece of each; 0 for never.
     */
    int fetched_piece_vector_bytes;
    /* A sum of adjacent values fetches this far ahead; 0 leaves that to the hardware. */
    int sum_fetch_bytes;
} sb_tuning;

extern const sb_tuning sb_tunings[SB_FAMILY_COUNT];

/* That of this processor, unless a test has chosen another. */
const sb_tuning *sb_tuning_in_force(void);

/* For tests, while no call is in progress: later plans take the paths of that family, whatever
 * this processor is. Plans in the cache keep theirs. -1 restores the processor's own. */
void sb_override_tuning(int family);

#endif
