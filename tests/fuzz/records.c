/* An input is a header and then records. The checksums are made to fit, since no search finds them.
 */
#include "fuzz.h"
#include "prof/diff.h"
#include "prof/export.h"

#include <string.h>

/* Records of an odd lane go into a chunk, and the others into the live block. */
static void write_records(const char *name, sb_content content, const char *data, size_t size) {
    static char file[SB_CHUNKS_AT + sizeof(sb_chunk_header) + SB_LIVE_BYTES];
    sb_records_header header;
    if (size < sizeof header) {
        fuzz_write(name, data, size);
        return;
    }
    memcpy(&header, data, sizeof header);
    const size_t bytes =
                     (size_t)sb_min((int64_t)(size - sizeof header), SB_LIVE_BYTES) & ~(size_t)7,
                 at = header.lane % 2 ? SB_CHUNKS_AT + sizeof(sb_chunk_header) : SB_LIVE_AT;
    memcpy(file + at, data + sizeof header, bytes);
    const uint64_t checksum = sb_checksum_units(0, file + at, file + at + bytes);
    if (header.lane % 2)
        memcpy(file + SB_CHUNKS_AT, &(sb_chunk_header){bytes, checksum}, sizeof(sb_chunk_header));
    header.progress =
        header.lane % 2 ? sb_progress(1, 0, 1) : sb_progress(0, bytes / SB_UNIT, checksum);
    header.content = content;
    header.checksum = sb_header_checksum(&header);
    memcpy(file, &header, sizeof header);
    fuzz_write(name, file, at + bytes);
}

static sb_status make_up_ceilings(prof_ceilings *ceilings) {
    ceilings->threads = 2;
    for (int team = 0; team < PROF_TEAMS; team++) {
        for (int peak = 0; peak < PROF_PEAKS; peak++)
            ceilings->gflops[team][peak] = 100;
        for (int step = 0; step < PROF_SIZES; step++)
            ceilings->gbps[team][step] = 20;
    }
    return SB_OK;
}

void fuzz_profile(const char *data, size_t size) {
    json_t *summary;
    write_records("a/records/0.prof", SB_CONTENT_PROFILE, data, size);
    if (prof_export("a", make_up_ceilings, &summary) == SB_OK)
        json_decref(summary);
}

/* The dump is compared with itself, less one bit that its size chooses. */
void fuzz_dump(const char *data, size_t size) {
    char *other = calloc(size + 1, 1);
    FUZZ_REQUIRE(other);
    memcpy(other, data, size);
    other[size - size % 8 * 16 % (size + 1)] ^= 1;
    write_records("a/records/0.dump", SB_CONTENT_DUMP, data, size);
    write_records("b/records/0.dump", SB_CONTENT_DUMP, other, size);
    free(other);
    prof_dump dumps[2] = {0};
    json_t *result;
    if (prof_dump_load(&dumps[0], "a") == SB_OK && prof_dump_load(&dumps[1], "b") == SB_OK &&
        prof_diff_dumps(dumps, &result) == SB_OK)
        json_decref(result);
    prof_dump_release(&dumps[0]);
    prof_dump_release(&dumps[1]);
}
