#include "core/arithmetic.h"

const char *sb_arithmetic_name(sb_arithmetic arithmetic) {
#define NAME(constant, name, ...) [SB_ARITHMETIC_##constant] = (name),
    static const char *const names[SB_ARITHMETIC_COUNT] = {[SB_ARITHMETIC_IEEE] = "ieee",
                                                           SB_TENSOR_CORE_LIST(NAME)};
    return (unsigned)arithmetic < SB_ARITHMETIC_COUNT ? names[arithmetic] : NULL;
}
