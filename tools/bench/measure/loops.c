#include "bench/measure/loops.h"

#include "core/kernel_table.h"

SB_KERNEL_TABLE(bench_loops, bench_loop_table);

int bench_widest_isa(void) {
    int isa = SB_ISA_COUNT - 1;
    while (!sb_isa_available((sb_isa)isa))
        isa--;
    return isa;
}

const bench_loops *bench_widest_loops(sb_dtype dtype) {
    return bench_loop_table[bench_widest_isa()][dtype == SB_F64 ? SB_WORK_F64 : SB_WORK_F32];
}

const bench_peak *bench_find_peak(sb_dtype *dtype) {
    const bench_loops *loops = bench_widest_loops(*dtype);
    if (*dtype == SB_BF16 && sb_this_cpu()->pair_dot && sb_tuning_in_force()->pair_dot)
        return &loops->pair_dot;
    *dtype = *dtype == SB_F64 ? SB_F64 : SB_F32;
    return &loops->fma;
}

void bench_peak_share(const void *peak, int thread, int threads) {
    (void)thread, (void)threads;
    ((const bench_peak *)peak)->run();
}
