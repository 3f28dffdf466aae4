/* A save's parts, and the index that lists them. */
#include "dist/checkpoint/checksums.h"
#include "dist/checkpoint/files.h"
#include "dist/checkpoint/saves.h"
#include "dist/views.h"
#include "dist/wire.h"
#include "samebits_dist.h"

#include <stdlib.h>
#include <string.h>

#define PIECES "samebits.pieces"

static json_t *lengths_json(const int64_t *lengths, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        list = io_json_append(list, json_integer(lengths[i]));
    return list;
}

static sb_status describe_piece(json_t *places, const sb_checkpoint_piece *piece,
                                int64_t first_block) {
    const sb_tensor *part = piece->part;
    sb_tensor whole;
    SB_TRY(dist_check_tensor("a piece", part, true));
    if (!piece->name || json_object_get(places, piece->name) ||
        !strcmp(piece->name, "__metadata__") || !strcmp(piece->name, DIST_CHECKSUMS))
        return SB_INVALID("'%.100s' cannot name a tensor, or names two",
                          piece->name ? piece->name : "");
    SB_TRY(sb_tensor_init(&whole, NULL, part->dtype, part->rank, piece->shape));
    for (int dim = 0; dim < part->rank; dim++)
        if (!piece->offsets || piece->offsets[dim] < 0 ||
            piece->offsets[dim] > whole.shape[dim] - part->shape[dim])
            return SB_INVALID("the piece of '%.100s' does not lie within it", piece->name);
    if (json_object_set_new(places, piece->name,
                            json_pack("{s:o,s:o,s:I}", "shape", io_json_shape(&whole), "offsets",
                                      lengths_json(piece->offsets, part->rank), "first_block",
                                      (json_int_t)first_block)))
        return SB_INVALID("the name '%.100s' is not UTF-8, or memory ran out", piece->name);
    return SB_OK;
}

/* `tensors` has room for one more, the table of checksums. */
static sb_status write_part(const char *path, io_named_tensor *tensors, int count,
                            const json_t *places, uint64_t *table) {
    int64_t blocks = 0;
    for (int i = 0; i < count; i++) {
        SB_TRY(dist_hash_blocks(tensors[i].tensor, blocks, table));
        blocks += dist_block_count(tensors[i].tensor);
    }
    const dist_checksum mask = dist_mask_blocks(table, blocks);
    const sb_tensor checksums = dist_vector(table, SB_I64, blocks);
    tensors[count] = (io_named_tensor){DIST_CHECKSUMS, &checksums};
    char *text = json_dumps(places, JSON_COMPACT);
    json_t *metadata = json_pack("{s:s,s:s}", PIECES, text, DIST_MASK, mask.hex);
    free(text);
    const sb_status status =
        metadata ? io_safetensors_write_all(path, tensors, count + 1, metadata) : DIST_NO_MEMORY;
    json_decref(metadata);
    return status;
}

static sb_status write_pieces(const char *path, const sb_checkpoint_piece *pieces, int count,
                              json_t *places, io_named_tensor *tensors) {
    int64_t blocks = 0;
    for (int i = 0; i < count; i++) {
        SB_TRY(describe_piece(places, &pieces[i], blocks));
        tensors[i] = (io_named_tensor){pieces[i].name, pieces[i].part};
        blocks += dist_block_count(pieces[i].part);
    }
    uint64_t *table = calloc((size_t)blocks + 1, sizeof *table);
    const sb_status status =
        table ? write_part(path, tensors, count, places, table) : DIST_NO_MEMORY;
    free(table);
    return status;
}

sb_status sb_checkpoint_write(const char *directory, int64_t save, int writer,
                              const sb_checkpoint_piece *pieces, int count) {
    char path[PATH_MAX];
    if (writer < 0 || count < 0 || (count && !pieces))
        return SB_INVALID("sb_checkpoint_write needs a writer's number, and its pieces");
    SB_TRY(dist_path(path, directory, DIST_PART, (long long)save, writer));
    json_t *places = json_object();
    io_named_tensor *tensors = calloc((size_t)count + 1, sizeof *tensors);
    const sb_status status =
        places && tensors ? write_pieces(path, pieces, count, places, tensors) : DIST_NO_MEMORY;
    free(tensors);
    json_decref(places);
    return dist_explain_save(directory, save, status);
}

/* `held` has each tensor's count of elements so far. */
static sb_status list_piece(json_t *tensors, json_t *held, const dist_part *part, int writer,
                            const char *name, json_t *place) {
    sb_tensor piece;
    SB_TRY(io_safetensors_find(&part->tensors, name, &piece));
    const char *dtype = sb_dtype_name(piece.dtype), *listed;
    json_t *shape = json_object_get(place, "shape"), *whole, *pieces;
    if (!json_object_get(tensors, name))
        json_object_set_new(tensors, name,
                            json_pack("{s:s,s:O,s:[]}", "dtype", dtype, "shape", shape, "pieces"));
    if (json_unpack(json_object_get(tensors, name), "{s:s,s:o,s:o}", "dtype", &listed, "shape",
                    &whole, "pieces", &pieces))
        return DIST_NO_MEMORY;
    if (strcmp(dtype, listed) != 0 || !json_equal(shape, whole))
        return SB_INVALID("writer %d gives '%.100s' another dtype or shape than an earlier one",
                          writer, name);
    if (!sb_tensor_count(&piece))
        return SB_OK;
    const int64_t count = json_integer_value(json_object_get(held, name)) + sb_tensor_count(&piece);
    json_t *entry = json_pack("{s:i,s:O,s:o,s:O}", "writer", writer, "offsets",
                              json_object_get(place, "offsets"), "shape", io_json_shape(&piece),
                              "first_block", json_object_get(place, "first_block"));
    return json_array_append_new(pieces, entry) ||
                   json_object_set_new(held, name, json_integer(count))
               ? DIST_NO_MEMORY
               : SB_OK;
}

static sb_status list_part(json_t *tensors, json_t *held, const dist_part *part, int writer) {
    const char *text = json_string_value(json_object_get(part->tensors.metadata, PIECES)), *name;
    json_t *places = text ? json_loads(text, 0, NULL) : NULL, *place;
    sb_status status =
        places ? SB_OK : SB_INVALID("%.400s is not part of a checkpoint", part->path);
    json_object_foreach (places, name, place)
        if (status == SB_OK)
            status = list_piece(tensors, held, part, writer, name, place);
    json_decref(places);
    return status;
}

static sb_status list_tensors(const char *directory, int64_t save, int writers, json_t *index,
                              json_t *held) {
    json_t *tensors = json_object_get(index, "tensors"),
           *headers = json_object_get(index, "headers");
    for (int writer = 0; writer < writers; writer++) {
        dist_part part = {0};
        sb_status status = dist_open_part(&part, directory, save, writer);
        if (status == SB_OK)
            status = list_part(tensors, held, &part, writer);
        if (status == SB_OK &&
            json_array_append_new(headers, json_string(dist_header_checksum(&part).hex)))
            status = DIST_NO_MEMORY;
        dist_close_part(&part);
        SB_TRY(status);
    }
    const char *name;
    json_t *entry, *length;
    json_object_foreach (tensors, name, entry) {
        uint64_t count = 1;
        size_t dim;
        json_array_foreach (json_object_get(entry, "shape"), dim, length)
            count *= (uint64_t)json_integer_value(length);
        if (count != (uint64_t)json_integer_value(json_object_get(held, name)))
            return SB_INVALID("the pieces of '%.100s' do not add up to the tensor", name);
    }
    return SB_OK;
}

static sb_status write_index(const char *directory, int64_t save, json_t *index) {
    dist_checksum checksum;
    SB_TRY(dist_index_checksum(index, &checksum));
    if (json_object_set_new(index, "checksum", json_string(checksum.hex)))
        return DIST_NO_MEMORY;
    char *text = json_dumps(index, JSON_COMPACT);
    const sb_status status = text ? dist_publish_save(directory, save, text) : DIST_NO_MEMORY;
    free(text);
    return status;
}

sb_status sb_checkpoint_commit(const char *directory, int64_t save, int writers,
                               const char *metadata) {
    if (writers < 1 || writers > DIST_MOST_WRITERS)
        return SB_INVALID("a checkpoint has 1 to %d writers, not %d", DIST_MOST_WRITERS, writers);
    json_t *held = json_object(),
           *index =
               json_pack("{s:s,s:i,s:I,s:i,s:s,s:{},s:[]}", "format", DIST_CHECKPOINT_FORMAT,
                         "version", DIST_CHECKPOINT_VERSION, "save", (json_int_t)save, "writers",
                         writers, "metadata", metadata ? metadata : "", "tensors", "headers");
    sb_status status = held && index ? list_tensors(directory, save, writers, index, held)
                                     : SB_INVALID("the metadata is not UTF-8, or memory ran out");
    if (status == SB_OK)
        status = write_index(directory, save, index);
    json_decref(held);
    json_decref(index);
    return dist_explain_save(directory, save, status);
}
