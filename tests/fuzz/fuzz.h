/* A target for each of the project's parsers. FUZZ_TARGET names the one to run, and FUZZ_FOLDER an
 * empty folder for its files. docs/testing.md says how to fuzz. */
#ifndef SB_TESTS_FUZZ_FUZZ_H
#define SB_TESTS_FUZZ_FUZZ_H

#include "base/base.h"

#include <jansson.h>
#include <stdlib.h>

typedef void fuzz_target(const char *data, size_t size);

fuzz_target fuzz_einsum, fuzz_npy, fuzz_safetensors, fuzz_tokenizer, fuzz_profile, fuzz_dump,
    fuzz_checkpoint, fuzz_config;

/* Within the folder, which is the current one. */
void fuzz_write(const char *name, const void *data, size_t size);

/* The JSON as compact text, and then that many zero bytes. With `counted`, its length goes first,
 * as in a safetensors file. free() releases it. */
char *fuzz_spell(const json_t *value, bool counted, size_t zeros, size_t *size);

#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : fuzz_stop(#condition))
_Noreturn void fuzz_stop(const char *condition);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
