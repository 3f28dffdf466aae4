#include "llm/folder.h"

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

/* Where huggingface_hub keeps it. */
static llm_path find_cache(void) {
    static const char *const places[][2] = {{"HF_HUB_CACHE", ""},
                                            {"HUGGINGFACE_HUB_CACHE", ""},
                                            {"HF_HOME", "/hub"},
                                            {"XDG_CACHE_HOME", "/huggingface/hub"},
                                            {"HOME", "/.cache/huggingface/hub"}};
    llm_path cache = {"."};
    for (int i = LLM_COUNT(places) - 1; i >= 0; i--) {
        const char *root = getenv(places[i][0]);
        if (root && *root)
            snprintf(cache.text, sizeof cache.text, "%s%s", root, places[i][1]);
    }
    return cache;
}

static sb_status find_in_cache(const char *model, llm_path *folder) {
    const llm_path cache = find_cache();
    const char *slash = strchr(model, '/');
    char name[512], snapshot[128] = "snapshots/";
    snprintf(name, sizeof name, "models--%.*s%s%.200s",
             slash ? (int)llm_least(slash - model, 200) : 0, model, slash ? "--" : "",
             slash ? slash + 1 : model);
    const llm_path repository = llm_path_in(&cache, name);
    FILE *reference = fopen(llm_path_in(&repository, "refs/main").text, "re");
    const bool found =
        reference && fscanf(reference, "%100[0-9a-zA-Z]", snapshot + strlen(snapshot)) == 1;
    if (reference)
        fclose(reference);
    if (!found)
        return IO_INVALID("'%.120s' is neither a folder nor a model in the Hugging Face cache, "
                          "%.150s; 'hf download %.120s' fetches one",
                          model, cache.text, model);
    *folder = llm_path_in(&repository, snapshot);
    return SB_OK;
}

sb_status llm_find_folder(const char *model, llm_path *folder) {
    struct stat found;
    if (!model || !*model)
        return IO_INVALID("the model has no name");
    if (stat(model, &found) != 0)
        return find_in_cache(model, folder);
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

sb_status llm_load_json(const llm_path *folder, const char *name, json_t **object) {
    const llm_path path = llm_path_in(folder, name);
    IO_TRY(io_json_load(path.text, MOST_JSON_BYTES, object));
    if (json_is_object(*object))
        return SB_OK;
    json_decref(*object);
    *object = NULL;
    return IO_INVALID("%.300s does not hold a JSON object", path.text);
}

sb_status llm_blame(const llm_path *folder, const char *name, sb_status status) {
    return status == SB_OK ? SB_OK
                           : IO_FAIL(status, "%.200s/%s: %s", folder->text, name, sb_last_error());
}
