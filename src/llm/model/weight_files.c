#include "llm/model/weight_files.h"

#include <dirent.h>
#include <fnmatch.h>

enum { MOST_SHARDS = 4096 };

static const char single_name[] = "model.safetensors",
                  index_name[] = "model.safetensors.index.json";

/* Gives the path of some file whose name fits the pattern. */
static bool find_file(const llm_path *folder, const char *pattern, llm_path *path) {
    DIR *files = opendir(folder->text);
    if (!files)
        return false;
    const struct dirent *file;
    while ((file = readdir(files)) && fnmatch(pattern, file->d_name, 0) != 0)
        continue;
    const bool found = file;
    if (found)
        *path = llm_path_in(folder, file->d_name);
    closedir(files);
    return found;
}

/* transformers reads these even where model.safetensors lies beside them. */
static sb_status refuse_overrides(const llm_path *folder) {
    llm_path path;
    if (llm_has_file(folder, "adapter_config.json"))
        return LLM_LACKS(
            "%.200s holds a LoRA or other PEFT adapter (adapter_config.json), which is not "
            "supported; save the result of PEFT's merge_and_unload() in a folder of its own, or "
            "move the adapter away to run the base model",
            folder->text);
    if (find_file(folder, "shard-[0-9]*-model-[0-9]*-of-[0-9]*.safetensors", &path))
        return LLM_LACKS("%.300s is one rank's part of a distributed checkpoint, which is not "
                         "supported; load it in transformers, and save it whole in another folder",
                         path.text);
    return SB_OK;
}

static sb_status refuse_format(const llm_path *folder) {
    static const char *const formats[][2] = {{"*.gguf", "GGUF"},
                                             {"*model*.bin", "a PyTorch pickle"},
                                             {"*.pth", "a PyTorch pickle"},
                                             {"*.pt", "a PyTorch pickle"},
                                             {"*.onnx", "ONNX"},
                                             {"*.h5", "HDF5"},
                                             {"*.msgpack", "Flax"}};
    llm_path path;
    for (int i = 0; i < LLM_COUNT(formats); i++)
        if (find_file(folder, formats[i][0], &path))
            return LLM_LACKS("%.300s is %s, which is not supported; the weights must be in %s",
                             path.text, formats[i][1], single_name);
    return IO_INVALID("%.300s holds neither %s nor %s", folder->text, single_name, index_name);
}

static bool stays_in_folder(const char *name) {
    return name && *name && *name != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../");
}

static sb_status add_file(json_t *files, const char *name) {
    return json_object_set(files, name, json_true()) ? LLM_NO_MEMORY : SB_OK;
}

static sb_status add_shards(json_t *files, json_t *weight_map) {
    const char *tensor;
    json_t *file;
    if (!json_object_size(weight_map))
        return IO_INVALID("it has no weight_map");
    json_object_foreach (weight_map, tensor, file) {
        if (!stays_in_folder(json_string_value(file)))
            return IO_INVALID("the place of '%.100s' is not a file in this folder", tensor);
        IO_TRY(add_file(files, json_string_value(file)));
        if (json_object_size(files) > MOST_SHARDS)
            return IO_INVALID("it lists more than %d files", MOST_SHARDS);
    }
    return SB_OK;
}

static sb_status read_index(const llm_path *folder, const char *name, json_t *files) {
    json_t *index;
    IO_TRY(llm_load_json(folder, name, &index));
    const sb_status status = add_shards(files, io_get(index, "weight_map"));
    json_decref(index);
    return llm_blame(folder, name, status);
}

/* `chosen` is the transformers_weights of config.json, or NULL. */
static sb_status list_files(const llm_path *folder, const json_t *chosen, json_t *files) {
    const char *name = chosen                              ? json_string_value(chosen)
                       : llm_has_file(folder, single_name) ? single_name
                                                           : index_name;
    if (!chosen && !llm_has_file(folder, name))
        return refuse_format(folder);
    if (stays_in_folder(name) && llm_ends_with(name, ".safetensors"))
        return add_file(files, name);
    if (stays_in_folder(name) && llm_ends_with(name, ".safetensors.index.json"))
        return read_index(folder, name, files);
    return llm_blame(folder, "config.json",
                     IO_INVALID("transformers_weights must name a .safetensors or "
                                ".safetensors.index.json file within this folder"));
}

sb_status llm_list_weight_files(const llm_path *folder, json_t *files) {
    json_t *config;
    IO_TRY(refuse_overrides(folder));
    IO_TRY(llm_load_json_if_present(folder, "config.json", &config));
    const sb_status status = list_files(folder, io_get(config, "transformers_weights"), files);
    json_decref(config);
    return status;
}
