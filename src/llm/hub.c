#include "llm/hub.h"

#include <dirent.h>
#include <stdio.h>

static void extend(llm_path *path, const char *text, size_t size) {
    const size_t used = strlen(path->text);
    snprintf(path->text + used, sizeof path->text - used, "%.*s", (int)size, text);
}

/* The value of the $NAME or ${NAME} that starts the text, or NULL. `*size` is its length there. */
static const char *variable_at(const char *text, size_t *size) {
    char name[128];
    int end = 0;
    if (sscanf(text, "${%127[^}]}%n", name, &end) != 1)
        sscanf(text, "$%127[0-9A-Za-z_]%n", name, &end);
    *size = (size_t)end;
    return end ? getenv(name) : NULL;
}

/* No shell expands a value that comes from a Dockerfile or a .env file, so huggingface_hub expands
 * a leading ~ and the variables that are set. */
static llm_path expand(const char *text) {
    llm_path path = {""};
    const char *home = getenv("HOME");
    if (home && *text == '~' && (!text[1] || text[1] == '/')) {
        extend(&path, home, strlen(home));
        text++;
    }
    while (*text) {
        size_t size;
        const char *value = variable_at(text, &size);
        extend(&path, value ? value : text, value ? strlen(value) : 1);
        text += value ? size : 1;
    }
    return path;
}

/* The first of these variables that is set says where huggingface_hub keeps its cache. */
static llm_path find_cache(void) {
    static const char *const places[][2] = {{"HF_HUB_CACHE", ""},
                                            {"HUGGINGFACE_HUB_CACHE", ""},
                                            {"HF_HOME", "/hub"},
                                            {"XDG_CACHE_HOME", "/huggingface/hub"},
                                            {"HOME", "/.cache/huggingface/hub"}};
    for (int i = 0; i < LLM_COUNT(places); i++) {
        const char *root = getenv(places[i][0]);
        if (!root || !*root)
            continue;
        llm_path cache = expand(root);
        extend(&cache, places[i][1], strlen(places[i][1]));
        return cache;
    }
    return (llm_path){"."};
}

static bool find_main(const llm_path *repository, const llm_path *snapshots, llm_path *folder) {
    char commit[101];
    FILE *reference = fopen(llm_path_in(repository, "refs/main").text, "re");
    if (!reference)
        return false;
    const bool found =
        fscanf(reference, "%100[0-9a-zA-Z]", commit) == 1 && llm_has_file(snapshots, commit);
    fclose(reference);
    if (found)
        *folder = llm_path_in(snapshots, commit);
    return found;
}

/* Counts them, and gives one. */
static int list_snapshots(const llm_path *snapshots, llm_path *folder) {
    int count = 0;
    DIR *entries = opendir(snapshots->text);
    if (!entries)
        return 0;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (*entry->d_name == '.')
            continue;
        *folder = llm_path_in(snapshots, entry->d_name);
        count++;
    }
    closedir(entries);
    return count;
}

sb_status llm_find_in_hub_cache(const char *model, llm_path *folder) {
    const llm_path cache = find_cache();
    const char *slash = strchr(model, '/');
    char name[512];
    snprintf(name, sizeof name, "models--%.*s%s%.200s",
             slash ? (int)llm_least(slash - model, 200) : 0, model, slash ? "--" : "",
             slash ? slash + 1 : model);
    const llm_path repository = llm_path_in(&cache, name),
                   snapshots = llm_path_in(&repository, "snapshots");
    if (find_main(&repository, &snapshots, folder))
        return SB_OK;
    const int count = list_snapshots(&snapshots, folder);
    if (count > 1)
        return IO_INVALID("the Hugging Face cache has %d revisions of '%.120s', and none is main; "
                          "name one of the folders in %.250s",
                          count, model, snapshots.text);
    return count ? SB_OK
                 : IO_INVALID("'%.120s' is neither a folder nor a model in the Hugging Face cache, "
                              "%.150s; 'hf download %.120s' fetches one",
                              model, cache.text, model);
}
