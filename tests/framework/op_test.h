/* The test framework, and the insides of the library that its own tests may use. */
#ifndef SB_TESTS_FRAMEWORK_OP_TEST_H
#define SB_TESTS_FRAMEWORK_OP_TEST_H

#include "check/case.h"
#include "samebits_test.h"

/* A whole case for each tensor-core arithmetic, whose name starts with `about`. */
void test_on_tensor_cores(sb_stream *stream, test_stats *stats, const char *about,
                          test_config config);

#endif
