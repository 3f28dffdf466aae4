/* The check that stops a queue at a bad index, and the copy that heeds it. */
#include "gpu/kernels/guard_arguments.h"
#include "gpu/values.h"

#ifdef SB_IN_I64

/* An element's key is its input's number and then its row-major position, so the least key is that
 * of the element that the CPU would name. */
enum { POSITION_BITS = 56 };
#define NO_KEY ((int64_t)CHECK_INPUTS << POSITION_BITS)

typedef struct inputs {
    FIXED check_arguments *p;
    GLOBAL const char *first, *second, *third, *fourth;
} inputs;

#define INPUTS                                                                                     \
    { ARGUMENTS, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3) }

SB_INLINE int64_t value_at(inputs all, int input, int64_t position) {
    FIXED checked_input *of = &all.p->inputs[input];
    GLOBAL const char *data = input == 0   ? all.first
                              : input == 1 ? all.second
                              : input == 2 ? all.third
                                           : all.fourth;
    int64_t offset = 0;
    ROLLED
    for (int axis = (int)of->rank - 1; axis > 0; axis--) {
        const int64_t rest = quotient(position, of->shape[axis]);
        offset += (position - rest * of->shape[axis]) * of->strides[axis];
        position = rest;
    }
    return load_integer(data, (int)of->dtype, offset + position * of->strides[0]);
}

typedef struct element {
    int64_t value, lowest, highest;
    bool is_bad;
} element;

SB_INLINE element judge(inputs all, int input, int64_t position) {
    FIXED checked_input *of = &all.p->inputs[input];
    element found = {0, 0, of->highest, false};
    if (of->items_per_entry) {
        const int64_t row = quotient(position, of->shape[1]),
                      column = position - row * of->shape[1];
        if (column * of->items_per_entry >= value_at(all, (int)of->lengths, row))
            return found;
    }
    if (of->rises && position > 0)
        found.lowest = value_at(all, input, position - 1);
    else if (of->rises)
        found.highest = 0;
    found.value = value_at(all, input, position);
    found.is_bad = (found.value < found.lowest || found.value > found.highest) &&
                   !(of->has_blank && found.value == of->blank);
    return found;
}

/* The least key of a bad element, among every `step`th of each input from `first` on. */
SB_INLINE int64_t search(inputs all, int64_t first, int64_t step) {
    int64_t key = NO_KEY;
    ROLLED
    for (int input = 0; input < all.p->input_count; input++) {
        ROLLED
        for (int64_t position = first; position < all.p->inputs[input].count; position += step)
            if (judge(all, input, position).is_bad)
                key = least(key, (int64_t)input << POSITION_BITS | position);
    }
    return key;
}

/* Many blocks tell whether a large input has a bad element at all. They cannot stop the queue
 * themselves, since the flag must not change while a kernel's threads are reading it. */
KERNEL(screen_indices, check_arguments) {
    const inputs all = INPUTS;
    if (search(all, BLOCK * SB_GPU_THREADS + THREAD, all.p->screening_blocks * SB_GPU_THREADS) !=
        NO_KEY)
        ((GLOBAL sb_stop_flags *)BUFFER(4))->is_suspect = 1;
}

/* The host may be reading the report while the caller's graph is replayed, so one that is set stays
 * as it is. */
SB_INLINE void write_report(GLOBAL volatile sb_bad_index *report, inputs all, int64_t key,
                            int64_t node) {
    const int input = (int)(key >> POSITION_BITS);
    FIXED checked_input *of = &all.p->inputs[input];
    int64_t position = key - ((int64_t)input << POSITION_BITS);
    const element found = judge(all, input, position);
    if (report->is_set)
        return;
    report->node = node;
    report->is_table_entry = of->items_per_entry != 0;
    report->value = found.value;
    report->lowest = found.lowest;
    report->highest = found.highest;
    report->rank = of->rank;
    ROLLED
    for (int axis = (int)of->rank - 1; axis >= 0; axis--) {
        const int64_t rest = quotient(position, of->shape[axis]);
        report->place[axis] = position - rest * of->shape[axis];
        position = rest;
    }
    for (int i = 0; i < SB_NAME_WORDS; i++) {
        report->op_name[i] = all.p->op_name[i];
        report->input_name[i] = of->name[i];
    }
    FENCE_FOR_HOST();
    report->is_set = 1;
}

/* One block finds the first bad element. All its threads have read the flag before the barrier. */
KERNEL(check_indices, check_arguments) {
    SHARED int64_t keys[SB_GPU_THREADS];
    const inputs all = INPUTS;
    GLOBAL sb_stop_flags *flags = (GLOBAL sb_stop_flags *)BUFFER(4);
    const bool is_cleared = all.p->screening_blocks && !flags->is_suspect;
    const int64_t key = is_cleared ? NO_KEY : search(all, THREAD, SB_GPU_THREADS);
    keys[THREAD] = key;
    BARRIER();
    bool is_first = key != NO_KEY;
    for (int other = 0; is_first && other < SB_GPU_THREADS; other++)
        is_first = key <= keys[other];
    if (is_first) {
        flags->is_stopped = 1;
        write_report((GLOBAL volatile sb_bad_index *)BUFFER(5), all, key, values.node);
    }
}

/* Neighbouring threads take neighbouring pieces: of 16 bytes where both ends allow it, else of 1.
 */
KERNEL_FOR(4, copy_bytes, copy_arguments) {
    enum { BLOCK_BYTES = SB_GPU_THREADS * COPY_SHARE };
    GLOBAL char *to = BUFFER(0) + BLOCK * BLOCK_BYTES;
    GLOBAL const char *from = BUFFER(1) + BLOCK * BLOCK_BYTES;
    const int bytes = (int)least(ARGUMENTS->bytes - BLOCK * BLOCK_BYTES, BLOCK_BYTES);
    const int pieces = is_aligned(to, 4, 0) && is_aligned(from, 4, 0) ? bytes / 16 : 0;
    for (int i = THREAD; i < pieces; i += SB_GPU_THREADS)
        ((GLOBAL uint4 *)to)[i] = ((GLOBAL const uint4 *)from)[i];
    for (int i = 16 * pieces + THREAD; i < bytes; i += SB_GPU_THREADS)
        to[i] = from[i];
}

#endif
