#include "base/tuning.h"

#include "base/cpu.h"

const sb_tuning sb_tunings[SB_FAMILY_COUNT] = {
    /* AMD's prefetcher soon follows a long row, or one that was just packed, and ours then only
     * takes cycles from the tile. */
    [SB_FAMILY_GENERIC] = {.name = "generic",
                           .level2_bytes = 512 << 10,
                           .streams = true,
                           .pair_dot = true,
                           .few_packed_rows = 96,
                           .fetched_row_bytes = 2048},
    /* Its AVX-512 fmas run at twice Zen 4's rate, and outrun that prefetcher on pieces of rows. */
    [SB_FAMILY_ZEN5] = {.name = "zen5",
                        .level2_bytes = 1 << 20,
                        .streams = true,
                        .pair_dot = true,
                        .few_packed_rows = 96,
                        .fetched_row_bytes = 2048,
                        .fetched_piece_vector_bytes = 64},
    /* Intel's prefetcher stops at the end of each page, and its vdpbf16ps does half the work of its
     * fmas in the same time. More than 32 packed rows have not been measured. */
    [SB_FAMILY_INTEL] = {.name = "intel",
                         .level2_bytes = 2 << 20,
                         .few_packed_rows = 32,
                         .one_pass_rows = 8,
                         .one_pass_panels = 2,
                         .one_pass_fetch_bytes = 4096,
                         .fetched_row_bytes = INT64_MAX,
                         .sum_fetch_bytes = 2048},
};

static sb_tuning overridden;

const sb_tuning *sb_tuning_in_force(void) {
    return overridden.name ? &overridden : &sb_this_cpu()->tuning;
}

void sb_override_tuning(int family) {
    overridden = family < 0 ? (sb_tuning){0} : sb_tunings[family];
    /* A processor without AVX-512 takes this path too. */
    overridden.fetched_piece_vector_bytes = overridden.fetched_piece_vector_bytes > 0;
}
