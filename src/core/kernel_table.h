/* Collects the builds of one kernel source, by instruction set and working type. */
#ifndef SB_CORE_KERNEL_TABLE_H
#define SB_CORE_KERNEL_TABLE_H

#include "base/cpu.h"
#include "core/dtype.h"

#define SB_KERNEL_NAMES(name, isa) name##_##isa##_f32, name##_##isa##_f64
#define SB_KERNEL_ROW(name, isa)                                                                   \
    { &name##_##isa##_f32, &name##_##isa##_f64, &name##_scalar_i64 }

/* Defines `name`[isa][work], pointing at each `const type SB_KERNEL(name)` of a kernel file. */
// NOLINTBEGIN(bugprone-macro-parentheses): `name` and `type` are parts of declarations
#if defined(__x86_64__)
#define SB_KERNEL_TABLE(type, name)                                                                \
    extern const type name##_scalar_i64, SB_KERNEL_NAMES(name, scalar),                            \
        SB_KERNEL_NAMES(name, avx2), SB_KERNEL_NAMES(name, avx512);                                \
    static const type *const name[SB_ISA_COUNT][SB_WORK_COUNT] = {                                 \
        SB_KERNEL_ROW(name, scalar), SB_KERNEL_ROW(name, avx2), SB_KERNEL_ROW(name, avx512)}
#elif defined(__aarch64__)
#define SB_KERNEL_TABLE(type, name)                                                                \
    extern const type name##_scalar_i64, SB_KERNEL_NAMES(name, scalar),                            \
        SB_KERNEL_NAMES(name, neon);                                                               \
    static const type *const name[SB_ISA_COUNT][SB_WORK_COUNT] = {                                 \
        SB_KERNEL_ROW(name, scalar), [SB_ISA_NEON] = SB_KERNEL_ROW(name, neon)}
#else
#define SB_KERNEL_TABLE(type, name)                                                                \
    extern const type name##_scalar_i64, SB_KERNEL_NAMES(name, scalar);                            \
    static const type *const name[SB_ISA_COUNT][SB_WORK_COUNT] = {SB_KERNEL_ROW(name, scalar)}
#endif
// NOLINTEND(bugprone-macro-parentheses)

#endif
