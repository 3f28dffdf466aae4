#include "dist/checkpoint/read.h"

#include "dist/checkpoint/checksums.h"
#include "dist/checkpoint/files.h"
#include "dist/collective.h"
#include "io/near_names.h"

#include <stdlib.h>
#include <string.h>

typedef struct reader {
    sb_checkpoint shown;
    char *directory;
    json_t *index, *entries;
    json_t *headers; /* the checksum of each part's header; NULL in version 1, which has none */
    int writers;
    dist_part *parts; /* each opened when it is first read */
} reader;

#define DAMAGED(self, format, ...)                                                                 \
    SB_INVALID("%.250s/" DIST_INDEX " is damaged: " format, (self)->directory, __VA_ARGS__)

static sb_status describe(const reader *self, const char *name, json_t *entry, sb_tensor *whole) {
    const char *spelled;
    json_t *lengths;
    int64_t shape[SB_MAX_RANK];
    sb_dtype dtype;
    if (json_unpack(entry, "{s:s,s:o}", "dtype", &spelled, "shape", &lengths) ||
        json_array_size(lengths) > SB_MAX_RANK ||
        !dist_read_lengths(lengths, (int)json_array_size(lengths), shape) ||
        sb_dtype_parse(spelled, &dtype) != SB_OK ||
        sb_tensor_init(whole, NULL, dtype, (int)json_array_size(lengths), shape) != SB_OK)
        return DAMAGED(self, "'%.100s' has no valid dtype and shape", name);
    return SB_OK;
}

/* Any sign of version 2 calls for the checksums, so that a damaged version cannot turn them off. */
static sb_status check_index(reader *self) {
    const json_int_t version = json_integer_value(json_object_get(self->index, "version"));
    self->headers = json_object_get(self->index, "headers");
    if (version == 1 && !self->headers && !json_object_get(self->index, "checksum"))
        return SB_OK;
    dist_checksum stored, found;
    if (!self->headers || snprintf(stored.hex, sizeof stored.hex, "%s",
                                   io_text_at(self->index, "checksum")) != sizeof stored.hex - 1)
        return DAMAGED(self, "it has version %lld, but lacks its checksums", (long long)version);
    json_object_del(self->index, "checksum");
    SB_TRY(dist_index_checksum(self->index, &found));
    if (strcmp(stored.hex, found.hex) != 0)
        return DAMAGED(self, "its checksum is %s, but should be %s", found.hex, stored.hex);
    return SB_OK;
}

static sb_status read_index(reader *self, const char *directory) {
    sb_checkpoint *shown = &self->shown;
    json_int_t writers;
    SB_TRY(dist_load_index(directory, &self->index, &shown->save));
    if (!(self->directory = realpath(directory, NULL)))
        return DIST_NO_MEMORY;
    SB_TRY(check_index(self));
    if (json_unpack(self->index, "{s:I,s:s,s:o}", "writers", &writers, "metadata", &shown->metadata,
                    "tensors", &self->entries) ||
        writers < 1 || writers > DIST_MOST_WRITERS || !json_is_object(self->entries))
        return DAMAGED(self, "it lacks %s", "writers, metadata or tensors");
    const size_t count = json_object_size(self->entries);
    const char **names = calloc(count + 1, sizeof *names), *name;
    sb_tensor *tensors = calloc(count + 1, sizeof *tensors);
    shown->names = names;
    shown->tensors = tensors;
    if (!names || !tensors || !(self->parts = calloc((size_t)writers, sizeof *self->parts)))
        return DIST_NO_MEMORY;
    self->writers = (int)writers;
    json_t *entry;
    json_object_foreach (self->entries, name, entry) {
        SB_TRY(describe(self, name, entry, &tensors[shown->count]));
        names[shown->count++] = name;
    }
    return SB_OK;
}

sb_status sb_checkpoint_open(const sb_checkpoint **checkpoint, const char *directory) {
    if (!checkpoint)
        return SB_INVALID("sb_checkpoint_open was given NULL for its result");
    reader *self = calloc(1, sizeof *self);
    const sb_status status = self ? read_index(self, directory) : DIST_NO_MEMORY;
    if (self && status != SB_OK)
        sb_checkpoint_close(&self->shown);
    *checkpoint = status == SB_OK ? &self->shown : NULL;
    return status;
}

void sb_checkpoint_close(const sb_checkpoint *checkpoint) {
    reader *self = (reader *)checkpoint;
    if (!self)
        return;
    for (int writer = 0; writer < self->writers; writer++)
        dist_close_part(&self->parts[writer]);
    free(self->parts);
    free((void *)checkpoint->names);
    free((void *)checkpoint->tensors);
    free(self->directory);
    json_decref(self->index);
    free(self);
}

sb_status dist_find_stored(const sb_checkpoint *checkpoint, const char *name, sb_tensor *whole) {
    const reader *self = (const reader *)checkpoint;
    if (!self || !name)
        return SB_INVALID("the checkpoint or the tensor's name is NULL");
    json_t *entry = json_object_get(self->entries, name);
    if (entry)
        return describe(self, name, entry, whole);
    io_near_names near = {.wanted = name};
    for (int i = 0; i < checkpoint->count; i++)
        io_near_names_offer(&near, checkpoint->names[i]);
    return SB_INVALID("the checkpoint has no tensor '%.100s'; nearest of its %d: %s", name,
                      checkpoint->count, io_near_names_text(&near));
}

static sb_status open_part(reader *self, int writer) {
    dist_part *part = &self->parts[writer];
    SB_TRY(dist_open_part(part, self->directory, self->shown.save, writer));
    if (!self->headers)
        return SB_OK;
    const char *stored = json_string_value(json_array_get(self->headers, (size_t)writer));
    if (!stored || strcmp(stored, dist_header_checksum(part).hex) != 0)
        return SB_INVALID("%.300s is damaged, or belongs to another save: its header or its length "
                          "does not match the checksum in the index",
                          part->path);
    return SB_OK;
}

static sb_status open_piece(reader *self, const char *name, int writer, const sb_tensor *listed,
                            io_array *piece) {
    dist_part *part = &self->parts[writer];
    const sb_status status = part->path ? SB_OK : open_part(self, writer);
    if (status != SB_OK)
        dist_close_part(part);
    SB_TRY(status);
    SB_TRY(io_safetensors_read(&part->tensors, name, piece));
    if (piece->tensor.dtype != listed->dtype || !dist_same_shape(&piece->tensor, listed))
        return SB_INVALID("%.300s has another piece of '%.100s' than the index lists", part->path,
                          name);
    return SB_OK;
}

/* Copies what it has of the wanted part, and adds that to `filled`. */
static sb_status read_piece(reader *self, const char *name, sb_tensor listed, json_t *entry,
                            const int64_t *offsets, sb_tensor out, int64_t *filled) {
    const sb_tensor whole = listed;
    int64_t first[SB_MAX_RANK], skipped[SB_MAX_RANK] = {0};
    json_t *starts, *shape;
    json_int_t writer;
    if (json_unpack(entry, "{s:I,s:o,s:o}", "writer", &writer, "offsets", &starts, "shape",
                    &shape) ||
        writer < 0 || writer >= self->writers || !dist_read_lengths(starts, whole.rank, first) ||
        !dist_read_lengths(shape, whole.rank, listed.shape))
        return DAMAGED(self, "a piece of '%.100s' has no valid writer, offsets and shape", name);
    for (int dim = 0; dim < whole.rank; dim++) {
        if (first[dim] > whole.shape[dim] - listed.shape[dim])
            return DAMAGED(self, "a piece of '%.100s' does not lie within it", name);
        const int64_t from = sb_max(first[dim], offsets[dim]),
                      to = sb_min(first[dim] + listed.shape[dim], offsets[dim] + out.shape[dim]);
        if (to <= from)
            return SB_OK;
        skipped[dim] = from - first[dim];
        out = dist_slice(out, dim, from - offsets[dim], to - from);
    }
    io_array piece = {0};
    sb_options options;
    sb_status status = open_piece(self, name, (int)writer, &listed, &piece);
    sb_tensor source = piece.tensor;
    for (int dim = 0; status == SB_OK && dim < whole.rank; dim++)
        source = dist_slice(source, dim, skipped[dim], out.shape[dim]);
    const int64_t first_block = json_integer_value(json_object_get(entry, "first_block"));
    if (status == SB_OK && self->headers)
        status = dist_check_blocks(&self->parts[writer], name, first_block, &piece.tensor, &source);
    if (status == SB_OK && (status = dist_settings(&options)) == SB_OK)
        status = dist_copy(&source, &out, &options);
    io_array_release(&piece);
    *filled += sb_tensor_count(&out);
    return status;
}

sb_status sb_checkpoint_read(const sb_checkpoint *checkpoint, const char *name,
                             const int64_t *offsets, const sb_tensor *out) {
    static const int64_t start[SB_MAX_RANK];
    reader *self = (reader *)checkpoint;
    sb_tensor whole;
    SB_TRY(dist_find_stored(checkpoint, name, &whole));
    SB_TRY(dist_check_tensor("out", out, true));
    offsets = offsets ? offsets : start;
    bool fits = out->rank == whole.rank;
    for (int dim = 0; fits && dim < whole.rank; dim++)
        fits = offsets[dim] >= 0 && offsets[dim] <= whole.shape[dim] - out->shape[dim];
    if (!fits)
        return SB_INVALID(
            "a part of shape %s at those offsets does not lie within '%.100s', which is %s",
            io_shape_of(out).text, name, io_shape_of(&whole).text);
    int64_t filled = 0;
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(json_object_get(self->entries, name), "pieces"), i, entry)
        SB_TRY(read_piece(self, name, whole, entry, offsets, *out, &filled));
    if (filled != sb_tensor_count(out))
        return DAMAGED(self, "the pieces of '%.100s' do not add up to the tensor", name);
    return SB_OK;
}
