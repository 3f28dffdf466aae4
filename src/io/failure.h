/* How src/io reports a failure, with nothing but the public header. */
#ifndef SB_IO_FAILURE_H
#define SB_IO_FAILURE_H

#include "samebits.h"

/* As sb_fail, with a value that the compiler and the static analyser can see is not SB_OK. */
#define IO_FAIL(status, ...) (sb_fail((status), __VA_ARGS__), (status))
#define IO_INVALID(...) IO_FAIL(SB_ERROR_INVALID, __VA_ARGS__)

#define IO_TRY(call)                                                                               \
    do {                                                                                           \
        const sb_status tried = (call);                                                            \
        if (tried != SB_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#endif
