/* The calling thread's last message. */
#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_message[SB_MESSAGE_BYTES];

const char *sb_version(void) { return SB_VERSION; }
int sb_numerics_version(void) { return SB_NUMERICS_VERSION; }

const char *sb_last_error(void) { return last_message; }

sb_status sb_fail(sb_status status, const char *format, ...) {
    char message[SB_MESSAGE_BYTES]; /* apart, since an argument may be the last message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_message, message, strlen(message) + 1);
    return status;
}
