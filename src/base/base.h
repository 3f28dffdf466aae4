/* Small things that every folder uses. */
#ifndef SB_BASE_BASE_H
#define SB_BASE_BASE_H

#include "samebits.h"

#include <stdbool.h>

/* Forced inlining makes a copy of a kernel's loop for each of its constant arguments. A build for
 * checking may do without, and then compiles many times faster. */
#ifdef SB_QUICK_BUILD
#define SB_INLINE static inline
#else
#define SB_INLINE static inline __attribute__((always_inline))
#endif

#define SB_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define SB_PASTE_TOKENS(a, b) a##b
#define SB_PASTE(a, b) SB_PASTE_TOKENS(a, b)

/* As sb_fail, with a value that the compiler and the static analyser can see is not SB_OK. */
#define SB_FAIL(status, ...) (sb_fail((status), __VA_ARGS__), (status))
#define SB_INVALID(...) SB_FAIL(SB_ERROR_INVALID, __VA_ARGS__)

#define SB_TRY(call)                                                                               \
    do {                                                                                           \
        const sb_status tried = (call);                                                            \
        if (tried != SB_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

enum { SB_CACHE_LINE = 64, SB_MESSAGE_BYTES = 512 };

static inline int64_t sb_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t sb_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t sb_abs(int64_t a) { return a < 0 ? -a : a; }
static inline int64_t sb_divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t sb_round_up(int64_t a, int64_t b) { return sb_divide_up(a, b) * b; }

/* The number of binary digits in n: 0 for 0, 3 for 4 to 7. */
static inline int sb_bit_length(int64_t n) { return n ? 64 - __builtin_clzll((uint64_t)n) : 0; }

/* For n >= 1. */
static inline int64_t sb_power_of_two_at_most(int64_t n) {
    return (int64_t)1 << (63 - __builtin_clzll((uint64_t)n));
}
static inline int64_t sb_power_of_two_at_least(int64_t n) {
    return (int64_t)1 << sb_bit_length(n - 1);
}

/* The size of the fewest even blocks of at most about `limit` that cover `total` (>= 1),
 * as a multiple of `unit`. */
static inline int64_t sb_even_block(int64_t total, int64_t limit, int64_t unit) {
    const int64_t blocks = sb_divide_up(total, sb_max(limit / unit, 1) * unit);
    return sb_round_up(sb_divide_up(total, blocks), unit);
}

/* Lays buffers out one after another, each on its own cache line. Returns the new one's offset. */
static inline int64_t sb_reserve(int64_t *used, int64_t bytes) {
    const int64_t offset = *used;
    *used += sb_round_up(bytes, SB_CACHE_LINE);
    return offset;
}

/* Seconds on a monotonic clock. */
double sb_clock(void);

#endif
