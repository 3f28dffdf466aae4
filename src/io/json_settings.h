/* Settings as results and reports write them. */
#ifndef SB_IO_JSON_SETTINGS_H
#define SB_IO_JSON_SETTINGS_H

#include "samebits.h"

#include <jansson.h>

/* A valid value: by its name if it has one, and otherwise as a number. */
static inline json_t *io_json_setting(sb_setting setting, int value) {
    const sb_setting_info *info = sb_setting_describe(setting);
    return info->value_name ? json_string(info->value_name(value)) : json_integer(value);
}

#endif
