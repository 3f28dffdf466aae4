#include "fuzz.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {{"einsum", fuzz_einsum},           {"npy", fuzz_npy},
               {"safetensors", fuzz_safetensors}, {"tokenizer", fuzz_tokenizer},
               {"profile", fuzz_profile},         {"dump", fuzz_dump},
               {"checkpoint", fuzz_checkpoint},   {"config", fuzz_config}};

void fuzz_stop(const char *condition) {
    fprintf(stderr, "fuzz: %s fails; the last error is '%s'\n", condition, sb_last_error());
    abort();
}

void fuzz_write(const char *name, const void *data, size_t size) {
    FILE *file = fopen(name, "wb");
    FUZZ_REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

char *fuzz_spell(const json_t *value, bool counted, size_t zeros, size_t *size) {
    const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY, start = counted ? sizeof(uint64_t) : 0;
    const uint64_t length = json_dumpb(value, NULL, 0, flags);
    *size = start + length + zeros;
    char *text = calloc(*size ? *size : 1, 1);
    FUZZ_REQUIRE(text);
    memcpy(text, &length, start);
    json_dumpb(value, text + start, length, flags);
    return text;
}

static fuzz_target *chosen(void) {
    const char *name = getenv("FUZZ_TARGET");
    for (int i = 0; name && i < SB_COUNT(targets); i++)
        if (!strcmp(name, targets[i].name))
            return targets[i].run;
    fuzz_stop("the search for FUZZ_TARGET");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static fuzz_target *run;
    if (!run) {
        const char *place = getenv("FUZZ_FOLDER");
        run = chosen();
        FUZZ_REQUIRE(place && chdir(place) == 0);
        static const char *const folders[] = {"a", "a/records", "b", "b/records", "save-1"};
        for (int i = 0; i < SB_COUNT(folders); i++)
            mkdir(folders[i], 0777);
    }
    run((const char *)data, size);
    return 0;
}
