#ifndef SB_RUNTIME_SETTINGS_H
#define SB_RUNTIME_SETTINGS_H

#include "base/base.h"

typedef struct sb_settings {
    sb_options options;
    bool dump, overflow;
    uint64_t key; /* all the values, packed, for the plan cache */
} sb_settings;

/* The settings in force for a call with these options, which may be NULL. */
sb_status sb_resolve_settings(const sb_options *options, sb_settings *resolved);

#endif
