/* Settings: the call's options, then the thread, the process, the environment and the defaults. */
#include "runtime/settings.h"

#include "base/cpu.h"
#include "runtime/drivers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SETTING_COUNT = SB_SETTING_OVERFLOW + 1 };

static const struct {
    const char *name, *variable, *choices;
    int lowest, highest;
} settings[SETTING_COUNT] = {
    {"level", "SAMEBITS_LEVEL", "0, 1, 2 or 3", SB_LEVEL_OFF, SB_LEVEL_BATCH},
    {"threads", "SAMEBITS_THREADS", "a number from 1 to 1024", 1, SB_MAX_THREADS},
    {"isa", "SAMEBITS_ISA", "scalar, avx2, avx512 or neon", 0, SB_ISA_COUNT - 1},
    {"device", "SAMEBITS_DEVICE", "cpu, cuda or opencl", 0, SB_DEVICE_COUNT - 1},
    {"strong consistency", NULL, "0 or 1", 0, 1},
    {"dump", NULL, "0 or 1", 0, 1},
    {"overflow", "SAMEBITS_OVERFLOW", "0 or 1", 0, 1},
};

#define NOTHING_SET                                                                                \
    { SB_INHERIT, SB_INHERIT, SB_INHERIT, SB_INHERIT, SB_INHERIT, SB_INHERIT, SB_INHERIT }

static _Thread_local int thread_values[SETTING_COUNT] = NOTHING_SET;
static atomic_int process_values[SETTING_COUNT] = NOTHING_SET;

/* Calls nearly always ask what their thread last asked. An sb_set outdates the answer. */
static atomic_uint_fast64_t changes = 1;
static _Thread_local struct {
    uint64_t changes;
    sb_options asked;
    sb_settings answer;
} latest;

/* From the environment or the defaults. A bad variable is an error only once it is needed. */
static struct {
    int values[SETTING_COUNT];
    char errors[SETTING_COUNT][160];
    const sb_cpu *cpu;
} fallback;

static sb_status check_setting(sb_setting setting) {
    return (unsigned)setting < SETTING_COUNT ? SB_OK
                                             : SB_INVALID("setting %d is unknown", (int)setting);
}

static bool in_range(sb_setting setting, long value) {
    return value >= settings[setting].lowest && value <= settings[setting].highest;
}

static bool parse(sb_setting setting, const char *text, int *value) {
    if (setting == SB_SETTING_ISA || setting == SB_SETTING_DEVICE) {
        for (*value = 0; in_range(setting, *value); ++*value)
            if (!strcmp(text, setting == SB_SETTING_ISA ? sb_isa_name((sb_isa)*value)
                                                        : sb_device_name((sb_device)*value)))
                return true;
        return false;
    }
    char *end;
    const long number = strtol(text, &end, 10);
    *value = (int)number;
    return end != text && !*end && in_range(setting, number);
}

sb_status sb_setting_parse(sb_setting setting, const char *text, int *value) {
    SB_TRY(check_setting(setting));
    if (!text || !value)
        return SB_INVALID("sb_setting_parse was given NULL");
    if (!parse(setting, text, value))
        return SB_INVALID("%s is '%s', but must be %s", settings[setting].name, text,
                          settings[setting].choices);
    return SB_OK;
}

static void read_environment(void) {
    fallback.cpu = sb_this_cpu();
    fallback.values[SB_SETTING_LEVEL] = SB_LEVEL_BATCH;
    fallback.values[SB_SETTING_THREADS] = fallback.cpu->cores;
    fallback.values[SB_SETTING_DUMP] = 1;
    for (int isa = 0; isa < SB_ISA_COUNT; isa++)
        if (fallback.cpu->isa[isa])
            fallback.values[SB_SETTING_ISA] = isa;
    for (int i = 0; i < SETTING_COUNT; i++) {
        const char *text = settings[i].variable ? getenv(settings[i].variable) : NULL;
        if (text && *text && !parse((sb_setting)i, text, &fallback.values[i])) {
            fallback.values[i] = SB_INHERIT;
            snprintf(fallback.errors[i], sizeof fallback.errors[i], "%s is '%.64s', but must be %s",
                     settings[i].variable, text, settings[i].choices);
        }
    }
}

static sb_status check_value(sb_setting setting, int value) {
    if (!in_range(setting, value))
        return SB_INVALID("%s is %d, but must be %s", settings[setting].name, value,
                          settings[setting].choices);
    if (setting == SB_SETTING_ISA && !sb_isa_available((sb_isa)value))
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "instruction set %s is not available on this machine",
                       sb_isa_name((sb_isa)value));
    const sb_driver *driver;
    return setting == SB_SETTING_DEVICE ? sb_find_driver((sb_device)value, &driver) : SB_OK;
}

static sb_status check_scope(sb_scope scope, sb_setting setting) {
    if (scope != SB_SCOPE_THREAD && scope != SB_SCOPE_PROCESS)
        return SB_INVALID("scope %d is unknown", (int)scope);
    return check_setting(setting);
}

sb_status sb_set(sb_scope scope, sb_setting setting, int value) {
    SB_TRY(check_scope(scope, setting));
    if (value != SB_INHERIT)
        SB_TRY(check_value(setting, value));
    if (scope == SB_SCOPE_THREAD) {
        thread_values[setting] = value;
        latest.changes = 0;
    } else {
        process_values[setting] = value;
        changes++;
    }
    return SB_OK;
}

sb_status sb_get(sb_scope scope, sb_setting setting, int *value) {
    SB_TRY(check_scope(scope, setting));
    if (!value)
        return SB_INVALID("sb_get was given NULL for its result");
    *value = scope == SB_SCOPE_THREAD ? thread_values[setting] : process_values[setting];
    return SB_OK;
}

static sb_status resolve(const sb_options *options, sb_settings *resolved) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    int values[SETTING_COUNT] = NOTHING_SET;
    const int given[] = {options->level, options->threads, options->isa, options->device};
    for (int i = 0; i < SB_COUNT(given); i++)
        if ((values[i] = given[i]) != SB_INHERIT)
            SB_TRY(check_value((sb_setting)i, values[i]));
    const int *mine = thread_values;
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (values[i] == SB_INHERIT && (values[i] = mine[i]) == SB_INHERIT &&
            (values[i] = process_values[i]) == SB_INHERIT &&
            (values[i] = fallback.values[i]) == SB_INHERIT)
            return SB_INVALID("%s", fallback.errors[i]);
    }
    /* These two may have come from the environment, unchecked. */
    if (!fallback.cpu->isa[values[SB_SETTING_ISA]])
        SB_TRY(check_value(SB_SETTING_ISA, values[SB_SETTING_ISA]));
    if (values[SB_SETTING_DEVICE] != SB_CPU)
        SB_TRY(check_value(SB_SETTING_DEVICE, values[SB_SETTING_DEVICE]));
    if (values[SB_SETTING_STRONG_CONSISTENCY] && values[SB_SETTING_LEVEL] == SB_LEVEL_DETERMINISTIC)
        values[SB_SETTING_LEVEL] = SB_LEVEL_STRONG;
    *resolved =
        (sb_settings){{sizeof(sb_options), values[SB_SETTING_LEVEL], values[SB_SETTING_THREADS],
                       values[SB_SETTING_ISA], values[SB_SETTING_DEVICE]},
                      values[SB_SETTING_DUMP],
                      values[SB_SETTING_OVERFLOW]};
    return SB_OK;
}

sb_status sb_resolve_settings(const sb_options *options, sb_settings *resolved) {
    static const sb_options inherited = SB_OPTIONS_INIT;
    options = options ? options : &inherited;
    if (options->size < sizeof(sb_options))
        return SB_INVALID("sb_options.size is %zu; start from SB_OPTIONS_INIT", options->size);
    const uint64_t now = changes;
    __typeof__(latest) *mine = &latest;
    if (mine->changes != now || options->level != mine->asked.level ||
        options->threads != mine->asked.threads || options->isa != mine->asked.isa ||
        options->device != mine->asked.device) {
        SB_TRY(resolve(options, &mine->answer));
        mine->changes = now;
        mine->asked = *options;
    }
    *resolved = mine->answer;
    return SB_OK;
}

sb_status sb_options_resolve(sb_options *options) {
    if (!options)
        return SB_INVALID("sb_options_resolve was given NULL");
    sb_settings resolved;
    SB_TRY(sb_resolve_settings(options, &resolved));
    resolved.options.size = options->size;
    *options = resolved.options;
    return SB_OK;
}
