/* Settings: the call's options, then the thread, the process, the environment and the defaults. */
#include "runtime/settings.h"

#include "base/sized.h"
#include "core/setting_list.h"
#include "runtime/drivers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DESCRIBE(offset, constant, name, ...)                                                      \
    [SB_SETTING_##constant] = {#name, __VA_ARGS__, offset},
#define IN_OPTIONS(constant, name, ...)                                                            \
    DESCRIBE(offsetof(sb_options, name), constant, name, __VA_ARGS__)
#define APART(...) DESCRIBE(0, __VA_ARGS__)
static const sb_setting_info settings[] = {SB_CALL_SETTINGS(IN_OPTIONS) SB_OTHER_SETTINGS(APART)};

#define INHERITED(...) SB_INHERIT,
static _Thread_local int thread_values[] = {SB_ALL_SETTINGS(INHERITED)};
static atomic_int process_values[] = {SB_ALL_SETTINGS(INHERITED)};

/* Calls nearly always ask what their thread last asked. An sb_set outdates the answer. A caller may
 * alternate between asking for no number of threads, for one and for several, so each of those is
 * remembered apart. */
static atomic_uint_fast64_t changes = 1;
static _Thread_local struct question {
    uint64_t changes;
    sb_options asked;
    sb_settings answer;
} latest[3];

/* From the environment or the defaults. A bad variable is an error only once it is needed. */
static struct {
    int values[SB_SETTING_COUNT];
    char errors[SB_SETTING_COUNT][160];
    const sb_cpu *cpu;
} fallback;

static sb_status check_setting(sb_setting setting) {
    return (unsigned)setting < SB_SETTING_COUNT ? SB_OK
                                                : SB_INVALID("setting %d is unknown", (int)setting);
}

const sb_setting_info *sb_setting_describe(sb_setting setting) {
    return (unsigned)setting < SB_SETTING_COUNT ? &settings[setting] : NULL;
}

static bool in_range(sb_setting setting, long value) {
    if (setting == SB_SETTING_DEVICE)
        return value >= 0 && sb_device_name((sb_device)value);
    return value >= settings[setting].lowest && value <= settings[setting].highest;
}

static bool parse_device(const char *text, int *device) {
    const char *name = strcmp(text, "cuda:0") ? text : "cuda";
    for (*device = 0; *device < SB_NO_DEVICE; ++*device)
        if (in_range(SB_SETTING_DEVICE, *device) && !strcmp(name, sb_name_a_device(*device)))
            return true;
    return false;
}

static bool parse(sb_setting setting, const char *text, int *value) {
    if (setting == SB_SETTING_DEVICE)
        return parse_device(text, value);
    if (settings[setting].value_name) {
        for (*value = 0; in_range(setting, *value); ++*value)
            if (!strcmp(text, settings[setting].value_name(*value)))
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
    for (int i = 0; i < SB_SETTING_COUNT; i++) {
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
        for (int i = 0; i < SB_COUNT(latest); i++)
            latest[i].changes = 0;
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

/* Each value takes as many bits as its highest has. */
static uint64_t key_of(const int *values) {
    uint64_t key = 0;
    for (int i = 0; i < SB_SETTING_COUNT; i++) {
        const int highest = i == SB_SETTING_DEVICE ? SB_NO_DEVICE : settings[i].highest;
        key = key << sb_bit_length(highest) | (uint64_t)values[i];
    }
    return key;
}

static sb_status resolve(sb_options options, sb_settings *resolved) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    int values[SB_SETTING_COUNT];
    for (int i = 0; i < SB_SETTING_COUNT; i++) {
        const int *given = sb_option_for(&options, (sb_setting)i);
        if ((values[i] = given ? *given : SB_INHERIT) != SB_INHERIT)
            SB_TRY(check_value((sb_setting)i, values[i]));
    }
    const int *mine = thread_values;
    for (int i = 0; i < SB_SETTING_COUNT; i++) {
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
#define RESOLVED(constant, name, ...) .name = values[SB_SETTING_##constant],
    *resolved = (sb_settings){.options = {sizeof(sb_options), SB_CALL_SETTINGS(RESOLVED)},
                              .dump = values[SB_SETTING_DUMP],
                              .overflow = values[SB_SETTING_OVERFLOW],
                              .key = key_of(values)};
    return SB_OK;
}

sb_status sb_resolve_settings(const sb_options *options, sb_settings *resolved) {
    sb_options asked = SB_OPTIONS_INIT;
    if (options)
        SB_TRY(SB_READ_SIZED(sb_options, device, &asked, options));
    const uint64_t now = changes;
    struct question *mine = &latest[(asked.threads > 0) + (asked.threads > 1)];
#define OR_DIFFERS(constant, name, ...) || asked.name != mine->asked.name
    if (mine->changes != now SB_CALL_SETTINGS(OR_DIFFERS)) {
        SB_TRY(resolve(asked, &mine->answer));
        mine->changes = now;
        mine->asked = asked;
    }
    *resolved = mine->answer;
    return SB_OK;
}

sb_status sb_options_resolve(sb_options *options) {
    sb_settings resolved;
    SB_TRY(sb_resolve_settings(options, &resolved));
    return SB_WRITE_SIZED(sb_options, device, options, &resolved.options);
}
