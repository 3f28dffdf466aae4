/* The test framework, and the insides of the library that its own tests may use. */
#ifndef SB_TESTS_FRAMEWORK_OP_TEST_H
#define SB_TESTS_FRAMEWORK_OP_TEST_H

#include "check/case.h"
#include "samebits_test.h"

#endif
