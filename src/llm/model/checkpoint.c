#include "llm/model/checkpoint.h"

#include "llm/model/weight_files.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SLICE_BYTES = 1 << 20 };

static sb_status open_shard(llm_checkpoint *checkpoint, const llm_path *folder, const char *name) {
    IO_TRY(LLM_ROOM(&checkpoint->shards, 1)); // NOLINT(bugprone-sizeof-expression)
    llm_shard *shard = calloc(1, sizeof *shard);
    if (!shard)
        return LLM_NO_MEMORY;
    const json_int_t number = (json_int_t)checkpoint->shards.count;
    checkpoint->shards.at[checkpoint->shards.count++] = shard;
    shard->path = llm_path_in(folder, name);
    IO_TRY(llm_map_file(&shard->path, &shard->file));
    IO_TRY(io_safetensors_open(shard->path.text, &shard->file, &shard->tensors));
    const char *tensor;
    json_t *entry;
    json_object_foreach (shard->tensors.entries, tensor, entry) {
        /* Of two shards with one tensor, transformers takes the one whose name sorts last. */
        const json_t *rival = json_object_get(checkpoint->unread, tensor);
        if (rival && strcmp(checkpoint->shards.at[json_integer_value(rival)]->path.text,
                            shard->path.text) > 0)
            continue;
        if (json_object_set_new(checkpoint->unread, tensor, json_integer(number)))
            return LLM_NO_MEMORY;
    }
    return SB_OK;
}

sb_status llm_checkpoint_open(llm_checkpoint *checkpoint, const llm_path *folder) {
    json_t *files = json_object(), *unused;
    const char *name;
    checkpoint->unread = json_object();
    sb_status status =
        files && checkpoint->unread ? llm_list_weight_files(folder, files) : LLM_NO_MEMORY;
    json_object_foreach (files, name, unused)
        if (status == SB_OK)
            status = open_shard(checkpoint, folder, name);
    json_decref(files);
    return status;
}

sb_status llm_checkpoint_borrow(llm_checkpoint *checkpoint, const char *const *names,
                                const sb_tensor *const *tensors, int count) {
    if (!names || !tensors)
        return IO_INVALID("the names or the tensors are NULL");
    if (!(checkpoint->unread = json_object()))
        return LLM_NO_MEMORY;
    checkpoint->given = tensors;
    for (int i = 0; i < count; i++) {
        sb_tensor valid;
        if (!names[i] || !tensors[i] || !tensors[i]->data ||
            json_object_get(checkpoint->unread, names[i]))
            return IO_INVALID("tensor %d has no data, or no name of its own", i);
        if (sb_tensor_init(&valid, NULL, tensors[i]->dtype, tensors[i]->rank, tensors[i]->shape) !=
                SB_OK ||
            io_check_row_major(tensors[i]) != SB_OK)
            return IO_INVALID("'%.100s': %s", names[i], sb_last_error());
        if (json_object_set_new(checkpoint->unread, names[i], json_integer(i)))
            return IO_INVALID("the name of tensor %d is not UTF-8", i);
    }
    return SB_OK;
}

void llm_checkpoint_close(llm_checkpoint *checkpoint) {
    for (size_t i = 0; i < checkpoint->shards.count; i++) {
        io_safetensors_close(&checkpoint->shards.at[i]->tensors);
        io_unmap(&checkpoint->shards.at[i]->file);
        free(checkpoint->shards.at[i]);
    }
    free((void *)checkpoint->shards.at);
    json_decref(checkpoint->unread);
}

/* A model that was saved without its head, such as a LlamaModel, has names without the prefix. */
static const char *stored_name(const llm_checkpoint *checkpoint, const char *name) {
    static const char prefix[] = "model.";
    const bool is_bare = !strncmp(name, prefix, strlen(prefix)) &&
                         !json_object_get(checkpoint->unread, name) &&
                         json_object_get(checkpoint->unread, name + strlen(prefix));
    return is_bare ? name + strlen(prefix) : name;
}

bool llm_checkpoint_has(const llm_checkpoint *checkpoint, const char *name) {
    return json_object_get(checkpoint->unread, stored_name(checkpoint, name));
}

sb_status llm_checkpoint_take(llm_checkpoint *checkpoint, const char *name, sb_tensor *stored) {
    name = stored_name(checkpoint, name);
    const json_t *number = json_object_get(checkpoint->unread, name);
    if (!number)
        return IO_INVALID("the checkpoint lacks the tensor '%s'", name);
    const json_int_t at = json_integer_value(number);
    const sb_tensor *given = checkpoint->given ? checkpoint->given[at] : NULL;
    IO_TRY(given ? sb_tensor_init(stored, given->data, given->dtype, given->rank, given->shape)
                 : io_safetensors_find(&checkpoint->shards.at[at]->tensors, name, stored));
    json_object_del(checkpoint->unread, name);
    if (stored->dtype == SB_F32 || stored->dtype == SB_F16 || stored->dtype == SB_BF16)
        return SB_OK;
    return LLM_LACKS("the tensor '%s' is %s%s, which is not supported, only f32, f16 and bf16",
                     name, sb_dtype_name(stored->dtype), stored->dtype == SB_I8 ? " (int8)" : "");
}

sb_status llm_checkpoint_check_all_taken(const llm_checkpoint *checkpoint) {
    /* Constants that older versions of transformers saved. */
    static const char *const derived[] = {".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq"};
    const char *name;
    json_t *number;
    json_object_foreach (checkpoint->unread, name, number) {
        bool is_derived = false;
        for (int i = 0; i < LLM_COUNT(derived); i++)
            is_derived |= llm_ends_with(name, derived[i]);
        if (!is_derived)
            return LLM_LACKS(
                "the checkpoint has the tensor '%.200s', for which config.json gives no use", name);
    }
    return SB_OK;
}

/* The system maps a file's pages in runs, some of which start before the bytes that were read. */
static void give_back(const llm_checkpoint *checkpoint, const sb_tensor *stored, size_t end) {
    if (checkpoint->given) /* whose pages are no file's, and would be lost */
        return;
    const char *first = (const char *)stored->data + llm_most((int64_t)end - 4 * SLICE_BYTES, 0);
    first -= (uintptr_t)first % (uintptr_t)sysconf(_SC_PAGESIZE);
    madvise((void *)first, (size_t)((const char *)stored->data + end - first), MADV_DONTNEED);
}

static sb_status convert(const void *from, sb_dtype from_dtype, void *to, sb_dtype dtype,
                         int64_t count) {
    sb_tensor source, target;
    sb_options on_cpu = SB_OPTIONS_INIT;
    on_cpu.device = SB_CPU;
    IO_TRY(sb_tensor_init(&source, (void *)from, from_dtype, 1, &count));
    IO_TRY(sb_tensor_init(&target, to, dtype, 1, &count));
    return sb_call("cast", (const sb_tensor *[]){&source, &target}, 2, NULL, 0, &on_cpu, NULL);
}

sb_status llm_copy_stored(const llm_checkpoint *checkpoint, const sb_tensor *stored,
                          const sb_tensor *to) {
    const bool by_columns = stored->rank == 2 && stored->strides[1] != 1;
    const int64_t runs = by_columns ? stored->shape[1] : 1;
    const size_t each = sb_dtype_size(stored->dtype), wide = sb_dtype_size(to->dtype),
                 bytes = (size_t)(sb_tensor_count(stored) / runs) * each;
    char *aligned = to->dtype == stored->dtype ? NULL : malloc(SLICE_BYTES);
    sb_status status = aligned || to->dtype == stored->dtype ? SB_OK : LLM_NO_MEMORY;
    size_t given_back = 0;
    for (int64_t run = 0; run < runs; run++) {
        for (size_t at = 0; at < bytes && status == SB_OK; at += SLICE_BYTES) {
            const size_t size = (size_t)llm_least(SLICE_BYTES, (int64_t)(bytes - at)),
                         from = (size_t)(run * stored->strides[1]) * each + at;
            char *target = (char *)to->data + ((size_t)(run * to->strides[1]) + at / each) * wide;
            memcpy(aligned ? aligned : target, (const char *)stored->data + from, size);
            if (run + 1 == runs || from >= given_back + SLICE_BYTES)
                give_back(checkpoint, stored, given_back = from + size);
            if (aligned)
                status = convert(aligned, stored->dtype, target, to->dtype, (int64_t)(size / each));
        }
    }
    free(aligned);
    return status;
}

bool llm_stored_are_equal(const llm_checkpoint *checkpoint, const sb_tensor *a,
                          const sb_tensor *b) {
    const size_t bytes = sb_tensor_bytes(a);
    bool equal = a->dtype == b->dtype && bytes == sb_tensor_bytes(b);
    for (size_t at = 0; at < bytes && equal; at += SLICE_BYTES) {
        const size_t size = (size_t)llm_least(SLICE_BYTES, (int64_t)(bytes - at));
        equal = !memcmp((const char *)a->data + at, (const char *)b->data + at, size);
        give_back(checkpoint, a, at + size);
        give_back(checkpoint, b, at + size);
    }
    return equal;
}
