#include "llm/folder.h"

#include "llm/hub.h"
#include "llm/python_json.h"

#include <stdio.h>
#include <sys/stat.h>

enum { MOST_JSON_BYTES = 128 << 20 };

llm_path llm_path_in(const llm_path *folder, const char *name) {
    llm_path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder->text, name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

bool llm_has_file(const llm_path *folder, const char *name) {
    struct stat found; /* of a broken link too, so that reading it fails */
    return lstat(llm_path_in(folder, name).text, &found) == 0;
}

sb_status llm_find_folder(const char *model, llm_path *folder) {
    struct stat found;
    if (!model || !*model)
        return IO_INVALID("the model has no name");
    if (stat(model, &found) != 0)
        return llm_find_in_hub_cache(model, folder);
    const char *extension = strrchr(model, '.');
    if (!S_ISDIR(found.st_mode) && extension && !strcmp(extension, ".gguf"))
        return LLM_LACKS(
            "%.300s: GGUF is not supported; use the model's Hugging Face folder, with safetensors",
            model);
    if (!S_ISDIR(found.st_mode))
        return IO_INVALID(
            "%.300s is a file; name the folder that holds config.json and the weights", model);
    snprintf(folder->text, sizeof folder->text, "%s", model);
    return SB_OK;
}

sb_status llm_map_file(const llm_path *path, io_mapping *file) {
    static const char pointer[] = "version https://git-lfs.";
    IO_TRY(io_map(path->text, file));
    if (file->size < strlen(pointer) || memcmp(file->bytes, pointer, strlen(pointer)) != 0)
        return SB_OK;
    io_unmap(file);
    return IO_INVALID("%.300s is a Git LFS pointer, not the file itself; run 'git lfs pull' in its "
                      "folder, or fetch the model with 'hf download'",
                      path->text);
}

static sb_status parse(const llm_path *path, const char *text, size_t size, json_t **value) {
    if (size > MOST_JSON_BYTES)
        return IO_INVALID("%.300s is larger than %d bytes", path->text, MOST_JSON_BYTES);
    llm_bytes plain = {0};
    sb_status status = llm_respell_python_json(text, size, &plain);
    if (status == SB_OK)
        status = plain.count ? io_json_read(path->text, plain.at, plain.count, value)
                             : io_json_read(path->text, text, size, value);
    free(plain.at);
    return status;
}

sb_status llm_load_json(const llm_path *folder, const char *name, json_t **object) {
    const llm_path path = llm_path_in(folder, name);
    io_mapping file;
    *object = NULL;
    IO_TRY(llm_map_file(&path, &file));
    const sb_status status = parse(&path, (const char *)file.bytes, file.size, object);
    io_unmap(&file);
    IO_TRY(status);
    if (json_is_object(*object))
        return SB_OK;
    json_decref(*object);
    *object = NULL;
    return IO_INVALID("%.300s does not hold a JSON object", path.text);
}

sb_status llm_load_json_if_present(const llm_path *folder, const char *name, json_t **object) {
    *object = NULL;
    return llm_has_file(folder, name) ? llm_load_json(folder, name, object) : SB_OK;
}

sb_status llm_read_switch(const json_t *file, const char *key, bool otherwise, bool *is_on) {
    const json_t *value = io_get(file, key);
    *is_on = value ? json_is_true(value) : otherwise;
    return !value || json_is_boolean(value) ? SB_OK : IO_INVALID("%s must be true or false", key);
}

bool llm_is_in_use(const json_t *value) {
    return json_is_true(value) || json_number_value(value) != 0 || json_object_size(value) ||
           json_array_size(value) || json_string_length(value);
}

sb_status llm_blame(const llm_path *folder, const char *name, sb_status status) {
    return status == SB_OK ? SB_OK
                           : IO_FAIL(status, "%.200s/%s: %s", folder->text, name, sb_last_error());
}
