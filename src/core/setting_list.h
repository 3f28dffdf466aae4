/* Every setting. The runtime, the plan cache, the records, the command and Python all read this.
 *
 * X(constant, name, variable, lowest, highest, value_name, choices, default_text)
 *
 * `value_name` names the values, or is NULL for numbers. Settings of the first list are fields of
 * sb_options, in its order, and options of the command. */
#ifndef SB_CORE_SETTING_LIST_H
#define SB_CORE_SETTING_LIST_H

#include "base/cpu.h"
#include "core/arithmetic.h"
#include "core/device.h"

static inline const char *sb_name_an_isa(int isa) { return sb_isa_name((sb_isa)isa); }
static inline const char *sb_name_a_device(int device) { return sb_device_name((sb_device)device); }
static inline const char *sb_name_an_arithmetic(int arithmetic) {
    return sb_arithmetic_name((sb_arithmetic)arithmetic);
}

#define SB_CALL_SETTINGS(X)                                                                        \
    X(LEVEL, level, "SAMEBITS_LEVEL", SB_LEVEL_OFF, SB_LEVEL_BATCH, NULL, "0, 1, 2 or 3", "3")     \
    X(THREADS, threads, "SAMEBITS_THREADS", 1, SB_MAX_THREADS, NULL, "a number from 1 to 1024",    \
      "the usable cores")                                                                          \
    X(ISA, isa, "SAMEBITS_ISA", 0, SB_ISA_COUNT - 1, sb_name_an_isa,                               \
      "scalar, avx2, avx512 or neon", "the widest")                                                \
    X(DEVICE, device, "SAMEBITS_DEVICE", 0, SB_DEVICE_COUNT - 1, sb_name_a_device,                 \
      "cpu, cuda, cuda:N or opencl", "cpu")                                                        \
    X(ARITHMETIC, arithmetic, "SAMEBITS_ARITHMETIC", 0, SB_ARITHMETIC_COUNT - 1,                   \
      sb_name_an_arithmetic, "ieee, hopper or ampere", "ieee")

#define SB_OTHER_SETTINGS(X)                                                                       \
    X(STRONG_CONSISTENCY, strong_consistency, NULL, 0, 1, NULL, "0 or 1", "0")                     \
    X(DUMP, dump, NULL, 0, 1, NULL, "0 or 1", "1")                                                 \
    X(OVERFLOW, overflow, "SAMEBITS_OVERFLOW", 0, 1, NULL, "0 or 1", "0")

#define SB_ALL_SETTINGS(X) SB_CALL_SETTINGS(X) SB_OTHER_SETTINGS(X)

#define SB_PLUS_ONE(...) +1 // NOLINT(bugprone-macro-parentheses)
enum { SB_SETTING_COUNT = SB_ALL_SETTINGS(SB_PLUS_ONE) };

/* The field of sb_options that holds a setting, or NULL if it has none. */
static inline int *sb_option_for(sb_options *options, sb_setting setting) {
#define SB_FIELD(constant, name, ...) [SB_SETTING_##constant] = &options->name,
    int *const fields[SB_SETTING_COUNT] = {SB_CALL_SETTINGS(SB_FIELD)};
    return fields[setting];
}

/* Gives the scope each setting that these options do not inherit. */
static inline sb_status sb_impose_options(sb_scope scope, sb_options options) {
    for (int setting = 0; setting < SB_SETTING_COUNT; setting++) {
        const int *value = sb_option_for(&options, (sb_setting)setting);
        if (value && *value != SB_INHERIT)
            SB_TRY(sb_set(scope, (sb_setting)setting, *value));
    }
    return SB_OK;
}

#endif
