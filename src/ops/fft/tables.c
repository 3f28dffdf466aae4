/* The roots of unity that a plan holds. */
#include "kernels/elementary/elementary.h"
#include "ops/fft/plan.h"

typedef struct arena {
    char *memory; /* NULL while counting */
    int64_t used;
    sb_work work;
    const sb_elementary_kernel *functions; /* in f64 */
} arena;

static void *take(arena *from, int64_t bytes) {
    const int64_t offset = sb_reserve(&from->used, bytes);
    return from->memory ? from->memory + offset : NULL;
}

static void put(void *table, sb_work work, int64_t at, double value) {
    if (work == SB_WORK_F32)
        ((float *)table)[at] = (float)value;
    else
        ((double *)table)[at] = value;
}

/* Entry i of a table is root (i / width) * (i % width + 1) * step, of that order. */
typedef struct progression {
    int64_t count, width, step, order;
} progression;

static const void *root_table(arena *from, sb_work work, progression of) {
    enum { BLOCK = 128 };
    void *table = take(from, 2 * of.count * sb_work_bytes(work));
    for (int64_t first = 0; table && first < of.count; first += BLOCK) {
        const int64_t count = sb_min(BLOCK, of.count - first);
        double angles[BLOCK], cosines[BLOCK], sines[BLOCK];
        int64_t quarters[BLOCK];
        for (int64_t i = 0; i < count; i++) {
            const int64_t k = (first + i) / of.width * ((first + i) % of.width + 1) * of.step;
            quarters[i] = (8 * k + of.order) / (2 * of.order);
            angles[i] =
                (double)(4 * k - quarters[i] * of.order) / (double)of.order * 0x1.921fb54442d18p0;
        }
        from->functions->apply[SB_COS](cosines, angles, count);
        from->functions->apply[SB_SIN](sines, angles, count);
        for (int64_t i = 0; i < count; i++) {
            const double cycle[] = {cosines[i], -sines[i], -cosines[i], sines[i]};
            put(table, work, 2 * (first + i), cycle[quarters[i] % 4]);
            put(table, work, 2 * (first + i) + 1, cycle[(quarters[i] + 1) % 4]);
        }
    }
    return table;
}

static sb_fft_passes passes_of(arena *from, int64_t n) {
    sb_fft_passes made = {0};
    int64_t size = n;
    sb_fft_pass *last;
    do {
        const int radix = sb_fft_radix(size);
        *(last = &made.pass[made.count++]) = (sb_fft_pass){.radix = radix, .size = size};
        if (radix % 2)
            last->roots = root_table(from, from->work, (progression){radix, 1, 1, radix});
        if (size > radix)
            last->twiddles = root_table(from, from->work,
                                        (progression){size - size / radix, radix - 1, 1, size});
        size /= radix;
    } while (size > 1);

    /* An output's index has the digits of its butterfly's place, in reverse. */
    int64_t *first_outputs = take(from, n / last->radix * (int64_t)sizeof(int64_t));
    for (int64_t place = 0; first_outputs && place < n; place += last->radix) {
        int64_t output = 0;
        for (const sb_fft_pass *pass = made.pass; pass < last; pass++)
            output += place % pass->size / pass[1].size * (n / pass->size);
        first_outputs[place / last->radix] = output;
    }
    made.first_outputs = first_outputs;
    return made;
}

static sb_fft_roots roots_of(arena *from, int64_t order) {
    const progression coarse = {sb_divide_up(order, SB_FFT_FINE_ROOTS), 1, SB_FFT_FINE_ROOTS,
                                order},
                      fine = {sb_min(order, SB_FFT_FINE_ROOTS), 1, 1, order};
    sb_fft_roots made = {.coarse = root_table(from, SB_WORK_F64, coarse)};
    made.fine = root_table(from, SB_WORK_F64, fine);
    return made;
}

static sb_fft_long_twiddles long_twiddles_of(arena *from, int64_t order, int64_t rows) {
    enum { GROUP = SB_FFT_TWIDDLE_GROUP };
    const sb_fft_roots roots = roots_of(from, order);
    void *within = take(from, rows * 2 * GROUP * sb_work_bytes(from->work));
    for (int64_t t = 0; within && t < rows; t++) {
        for (int j = 0; j < GROUP; j++) {
            double root[2];
            sb_fft_composed_root(&roots, j * t, root);
            put(within, from->work, 2 * t * GROUP + j, root[0]);
            put(within, from->work, (2 * t + 1) * GROUP + j, root[1]);
        }
    }
    return (sb_fft_long_twiddles){roots, within};
}

int64_t sb_fft_make_tables(sb_fft_plan *plan, sb_isa isa, sb_work work, char *memory) {
    const sb_fft_call *call = &plan->call;
    arena from = {.work = work, .functions = sb_find_elementary(isa, SB_WORK_F64)};
    from.memory = memory;
    plan->passes = passes_of(&from, call->columns ? call->columns : call->core);
    if (call->columns) {
        plan->column_passes = passes_of(&from, call->core / call->columns);
        plan->between_passes = long_twiddles_of(&from, call->core, call->core / call->columns);
    }
    if (call->is_halved && call->columns)
        plan->long_untangling = long_twiddles_of(&from, call->length, 2);
    else if (call->is_halved)
        plan->short_untangling =
            root_table(&from, work, (progression){call->points / 2 + 1, 1, 1, call->length});
    if (call->core != call->points)
        plan->chirp_roots = roots_of(&from, 2 * call->points);
    return from.used;
}
