/* out[i] = scalar * tree over r of x[i, r]; or the first r at which x[i, r] is extreme. */
#include "gpu/kernels/fold_arguments.h"
#include "gpu/trees.h"

typedef struct piece {
    offsets at;
    int64_t part, first, end;
    bool writes;
} piece;

SB_INLINE piece piece_of(FIXED fold_arguments *p, int64_t block) {
    const int group = (int)p->group;
    const int64_t slot = own_group(block, group);
    piece mine;
    mine.part = slot < p->kept.count ? 0 : quotient(slot, p->kept.count);
    mine.at = offsets_at(&p->kept, slot - mine.part * p->kept.count);
    mine.first = mine.part * p->tiles * group * SB_GPU_HELD;
    mine.end = mine.part < p->parts ? p->reduced.count : 0;
    mine.writes = mine.part < p->parts && (THREAD & (group - 1)) == 0;
    return mine;
}

SB_INLINE real fold_piece(int kind, bool wide, LOCAL real *scratch, FIXED fold_arguments *p, run x,
                          piece mine) {
    const int group = (int)p->group;
    real stack[TREE_LEVELS], total = 0;
    EACH_ROUND(tile, p->tiles) {
        const sixteen held = read_tile(wide, x, mine.first + tile * group * SB_GPU_HELD, group,
                                       mine.end, neutral(kind));
        total = carry(kind, stack, tile, tile + 1 == p->tiles,
                      join_tile(kind, scratch, held.of, group));
    }
    if (kind == GPU_SUM)
        total = add(total, 0);
#ifndef SB_IN_I64
    if (p->divisor >= 0)
        total /= (real)p->divisor;
#endif
    return total;
}

#define FOLD_KERNEL(name, kind, wide)                                                              \
    KERNEL_FOR(4, name, fold_arguments) {                                                          \
        SHARED real scratch[TILE_SCRATCH];                                                         \
        FIXED fold_arguments *p = ARGUMENTS;                                                       \
        const piece mine = piece_of(p, BLOCK);                                                     \
        const run x = make_run(BUFFER(0), p->x_dtype, FOLD_X, mine.at.of[FOLD_X], &p->reduced);    \
        const real total = fold_piece(kind, wide, scratch, p, x, mine);                            \
        if (mine.writes)                                                                           \
            store(BUFFER(1), (int)p->out_dtype, mine.at.of[FOLD_OUT] + mine.part,                  \
                  multiply(SCALAR(0), total));                                                     \
    }

FOLD_KERNEL(fold_sum, GPU_SUM, false)
FOLD_KERNEL(fold_prod, GPU_PROD, false)
FOLD_KERNEL(fold_max, GPU_MAX, false)
FOLD_KERNEL(fold_min, GPU_MIN, false)
#ifdef SB_IN_F32
FOLD_KERNEL(wide_fold_sum, GPU_SUM, true)
FOLD_KERNEL(wide_fold_prod, GPU_PROD, true)
FOLD_KERNEL(wide_fold_max, GPU_MAX, true)
FOLD_KERNEL(wide_fold_min, GPU_MIN, true)
#endif

typedef struct candidate {
    uint64_t order, position;
} candidate;

SB_INLINE candidate better(candidate a, uint64_t order, uint64_t position) {
    const candidate b = {order, position};
    return order > a.order || (order == a.order && position < a.position) ? b : a;
}

/* Any order of comparisons gives the same winner. */
KERNEL_FOR(3, find, fold_arguments) {
    SHARED uint64_t scratch[SB_GPU_THREADS];
    FIXED fold_arguments *p = ARGUMENTS;
    const int group = (int)p->group;
    const piece mine = piece_of(p, BLOCK);
    const run x = make_run(BUFFER(0), p->x_dtype, FOLD_X, mine.at.of[FOLD_X], &p->reduced);
    GLOBAL uint64_t *orders = (GLOBAL uint64_t *)BUFFER(2);
    const int64_t end = least(mine.end, mine.first + p->tiles * group * SB_GPU_HELD);
    candidate best = {0, ~(uint64_t)0};
    for (int64_t at = mine.first + place_in_tile(group, 0); at < end; at += 4 * group) {
        const quad held = read_run(x, at, p->joins_parts ? 0 : end, 0);
        EACH_OF_FOUR(i) {
            const uint64_t order = is_nan(held.at[i])   ? ~(uint64_t)0
                                   : p->kind == GPU_MAX ? order_of(held.at[i])
                                                        : ~order_of(held.at[i]);
            if (at + i < end && p->joins_parts)
                best =
                    better(best, orders[x.start + at + i], load_bits(x.data, 8, x.start + at + i));
            else if (at + i < end)
                best = better(best, order, (uint64_t)(at + i));
        }
    }
    for (int distance = 1; distance < group; distance *= 2) {
        const uint64_t order = exchange_word(scratch, best.order, distance);
        best = better(best, order, exchange_word(scratch, best.position, distance));
    }
    if (mine.writes)
        store_bits(BUFFER(1), 8, mine.at.of[FOLD_OUT] + mine.part, best.position);
    if (mine.writes && p->parts > 1)
        orders[mine.at.of[FOLD_OUT] + mine.part] = best.order;
}
