#include "io/tensor_file.h"

#include "io/failure.h"
#include "io/json.h"
#include "io/npy.h"
#include "io/safetensors.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define NPY ".npy"
#define SAFETENSORS ".safetensors"

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot, extension);
}

static bool is_file(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && !S_ISDIR(file.st_mode);
}

/* Cuts `reference` short at the end of its path, and returns the name after it or NULL. */
static const char *split_reference(char *reference) {
    if (is_file(reference))
        return NULL;
    for (size_t end = strlen(reference); end-- > 0;) {
        if (reference[end] != ':')
            continue;
        reference[end] = '\0';
        if (is_file(reference))
            return reference + end + 1;
        reference[end] = ':';
    }
    /* No file fits, so the best guess at the path is what the failure will name. */
    char *extension = strstr(reference, SAFETENSORS ":");
    if (extension)
        extension[strlen(SAFETENSORS)] = '\0';
    return NULL;
}

static bool starts_with(const io_mapping *file, const char *prefix) {
    return file->size >= strlen(prefix) && !memcmp(file->bytes, prefix, strlen(prefix));
}

static bool is_zip(const io_mapping *file) { return starts_with(file, "PK\3\4"); }

static sb_status read_npy(const char *path, const char *name, io_array *array) {
    if (name)
        return IO_INVALID("%s is a .npy file, whose one array has no name: leave out ':%s'", path,
                          name);
    return io_npy_read(path, &array->mapping, array);
}

static sb_status read_safetensors(const char *path, const char *name, io_array *array) {
    io_safetensors opened;
    IO_TRY(io_safetensors_open(path, &array->mapping, &opened));
    const sb_status status = io_safetensors_read(&opened, name, array);
    io_safetensors_close(&opened);
    return status;
}

static sb_status read_file(const char *path, const char *name, io_array *array) {
    const io_mapping *file = &array->mapping;
    IO_TRY(io_map(path, &array->mapping));
    if (io_npy_has_magic(file))
        return read_npy(path, name, array);
    if (io_safetensors_is_likely(file))
        return read_safetensors(path, name, array);
    if (starts_with(file, "version https://git-lfs"))
        return IO_INVALID("%s is a Git LFS pointer, not the data: run git lfs pull", path);
    /* What is left is probably damaged, and the reader for its extension can say how. */
    if (has_extension(path, NPY))
        return read_npy(path, name, array);
    if (has_extension(path, SAFETENSORS))
        return read_safetensors(path, name, array);
    return IO_INVALID("%s is neither a .npy nor a safetensors file%s", path,
                      is_zip(file) ? ": it is a zip archive, as .npz and .pt are" : "");
}

sb_status io_load(const char *reference, io_array *array) {
    *array = (io_array){0};
    char *path = strdup(reference);
    if (!path)
        return IO_FAIL(SB_ERROR_MEMORY, "cannot read %s: out of memory", reference);
    const char *name = split_reference(path);
    const sb_status status = read_file(path, name, array);
    free(path);
    if (status != SB_OK)
        io_array_release(array);
    return status;
}

bool io_looks_like_reference(const char *reference) {
    return has_extension(reference, NPY) || has_extension(reference, SAFETENSORS) ||
           strstr(reference, SAFETENSORS ":") || is_file(reference);
}

sb_status io_check_extension(const char *path) {
    if (has_extension(path, NPY) || has_extension(path, SAFETENSORS))
        return SB_OK;
    return IO_INVALID("the output '%s' must end in " NPY " or " SAFETENSORS, path);
}

sb_status io_check_storable(const char *path, const sb_tensor *tensor) {
    IO_TRY(io_check_extension(path));
    IO_TRY(io_check_row_major(tensor));
    return has_extension(path, NPY) ? io_npy_check_dtype(path, tensor->dtype)
                                    : io_safetensors_check_dtype(path, tensor->dtype);
}

static sb_status would_lose_tensors(const char *path) {
    return IO_INVALID("cannot write %s: it holds several tensors, which would be lost; choose "
                      "another file, or remove it first",
                      path);
}

/* As for an input, the contents decide what the old file is. */
static sb_status write_over(const io_mapping *file, io_output *output, const sb_tensor *tensor) {
    const char *path = output->path;
    io_safetensors old = {0};
    if (is_zip(file))
        return would_lose_tensors(path);
    if (io_npy_has_magic(file)) {
        if (io_npy_holds_several(file))
            return would_lose_tensors(path);
    } else if (io_safetensors_is_likely(file)) {
        const sb_status opened = io_safetensors_open(path, file, &old);
        if (opened != SB_OK)
            return IO_FAIL(opened,
                           "%s; its tensors cannot be kept, so it is left as it is. Choose "
                           "another file, or remove it first",
                           sb_last_error());
    }
    if (json_object_size(old.entries) == 1)
        json_object_clear(old.entries);
    sb_status status;
    if (has_extension(path, SAFETENSORS))
        status = io_safetensors_write(output, "output", tensor, &old);
    else if (json_object_size(old.entries))
        status = would_lose_tensors(path);
    else
        status = io_npy_write(output, tensor);
    io_safetensors_close(&old);
    return status;
}

static sb_status write_tensor(io_output *output, const char *path, const sb_tensor *tensor) {
    io_mapping old = {0};
    IO_TRY(io_check_extension(path));
    IO_TRY(io_output_open(output, path));
    if (is_file(path))
        IO_TRY(io_map(path, &old));
    const sb_status status = write_over(&old, output, tensor);
    io_unmap(&old);
    return status;
}

sb_status io_save(const char *const *paths, const sb_tensor *tensors, int count) {
    io_output outputs[SB_MAX_OUTPUTS] = {0};
    sb_status status = SB_OK;
    for (int i = 0; i < count && status == SB_OK; i++)
        status = write_tensor(&outputs[i], paths[i], &tensors[i]);
    if (status == SB_OK)
        status = io_output_finish_all(outputs, count);
    for (int i = 0; i < count; i++)
        io_output_discard(&outputs[i]);
    return status;
}
