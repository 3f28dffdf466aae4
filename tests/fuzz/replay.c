/* fuzz FILE...: without libFuzzer, it runs the target on these inputs, given by absolute paths. */
#include "fuzz.h"
#include "io/mapping.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        io_mapping file;
        FUZZ_REQUIRE(io_map(argv[i], &file) == SB_OK && file.size);
        uint8_t *copy = malloc(file.size); /* whose ends a sanitizer watches */
        FUZZ_REQUIRE(copy);
        LLVMFuzzerTestOneInput(memcpy(copy, file.bytes, file.size), file.size);
        free(copy);
        io_unmap(&file);
    }
    printf("%d replayed\n", argc - 1);
    return 0;
}
