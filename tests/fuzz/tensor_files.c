/* .npy, safetensors and checkpoints. Each tensor that opens is read to its end. */
#include "fuzz.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "samebits_dist.h"

#include <sys/stat.h>

enum { DATA_BYTES = 128 };

static void read_through(sb_status opened, io_array *array) {
    char digest[33];
    if (opened == SB_OK)
        FUZZ_REQUIRE(sb_tensor_digest(&array->tensor, digest) == SB_OK);
    io_array_release(array);
}

void fuzz_npy(const char *data, size_t size) {
    io_array array = {0};
    read_through(io_npy_read("x.npy", &(io_mapping){(const unsigned char *)data, size}, &array),
                 &array);
}

/* An input is a header as JSON, or else a whole file. */
void fuzz_safetensors(const char *data, size_t size) {
    json_t *header = json_loadb(data, size, JSON_ALLOW_NUL, NULL);
    char *made = header ? fuzz_spell(header, true, DATA_BYTES, &size) : NULL;
    const io_mapping file = {(const unsigned char *)(made ? made : data), size};
    io_safetensors opened;
    if (io_safetensors_open("x.safetensors", &file, &opened) == SB_OK) {
        io_array array = {0};
        for (void *at = json_object_iter(opened.entries); at;
             at = json_object_iter_next(opened.entries, at))
            read_through(io_safetensors_read(&opened, json_object_iter_key(at), &array), &array);
        read_through(io_safetensors_read(&opened, NULL, &array), &array);
        read_through(io_safetensors_read(&opened, "weigth", &array), &array);
        io_safetensors_close(&opened);
    }
    free(made);
    json_decref(header);
}

/* The whole if it is small, and else its last element. */
static void read_stored(const sb_checkpoint *checkpoint, int index) {
    static double room[1024];
    sb_tensor out = checkpoint->tensors[index];
    int64_t offsets[SB_MAX_RANK] = {0};
    const bool is_large = sb_tensor_count(&out) > SB_COUNT(room);
    for (int axis = 0; is_large && axis < out.rank; axis++) {
        offsets[axis] = out.shape[axis] - 1;
        out.shape[axis] = 1;
    }
    FUZZ_REQUIRE(sb_tensor_init(&out, room, SB_F64, out.rank, out.shape) == SB_OK);
    sb_checkpoint_read(checkpoint, checkpoint->names[index], offsets, &out);
}

/* An input is a list of the index and the headers of two parts, or else the index. */
void fuzz_checkpoint(const char *data, size_t size) {
    static const char *const files[] = {"checkpoint.json", "save-1/part-0.safetensors",
                                        "save-1/part-1.safetensors"};
    json_t *list = json_loadb(data, size, JSON_ALLOW_NUL, NULL);
    for (int i = 0; i < SB_COUNT(files); i++) {
        size_t length;
        char *text = fuzz_spell(json_array_get(list, (size_t)i), i, i ? DATA_BYTES : 0, &length);
        fuzz_write(files[i], list || i ? text : data, list || i ? length : size);
        free(text);
    }
    json_decref(list);
    const sb_checkpoint *checkpoint;
    if (sb_checkpoint_open(&checkpoint, ".") != SB_OK)
        return;
    for (int i = 0; i < checkpoint->count; i++)
        read_stored(checkpoint, i);
    sb_checkpoint_close(checkpoint);
    sb_checkpoint_commit(".", 1, 2, ""); /* which reads the parts' own lists of pieces */
    mkdir("save-1", 0777);
}
