/* For the files that compile only if our declarations of a runtime agree with its maker's. */
#ifndef SB_TESTS_GPU_DECLARATIONS_H
#define SB_TESTS_GPU_DECLARATIONS_H

// NOLINTNEXTLINE(bugprone-macro-parentheses): parts of a type
#define SAME_FUNCTION(result, name, parameters)                                                    \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
#define SAME_CONSTANT(name, value) _Static_assert((name) == (value), #name);

#endif
