#include "runtime/trace/lane.h"

#include "core/setting_list.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NAME_BYTES = 128, DROPS_BETWEEN_TRIES = 4096 };

_Static_assert(sizeof(sb_plan_record) +
                       SB_MAX_OPERANDS * (sizeof(sb_operand_record) + 16 * (size_t)SB_MAX_RANK) +
                       SB_KERNEL_TEXT_BYTES + SB_ATTRS_TEXT_BYTES +
                       (size_t)(1 + SB_MAX_SCALARS) * NAME_BYTES + SB_MAX_RANGE_PATH + 2048 <
                   SB_RECORD_ROOM,
               "a plan, a path and the small records fit");
_Static_assert(sizeof(((sb_scalars_record *)0)->values) == SB_MAX_SCALARS * sizeof(double),
               "the format has room for every scalar");

/* The zeros are written, not left as a hole: a store to a hole on a full disk raises SIGBUS. */
static void *map_new_file(int file, const sb_records_header *header) {
    static const char zeros[4096];
    for (uint64_t at = 0; at < SB_CHUNKS_AT; at += sizeof zeros)
        if (!sb_write_at(file, zeros, sizeof zeros, at))
            return MAP_FAILED;
    if (!sb_write_at(file, header, sizeof *header, 0))
        return MAP_FAILED;
    return mmap(NULL, SB_CHUNKS_AT, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

sb_status sb_lane_open(sb_lane *lane, sb_recording *recording, const char *extension) {
    sb_records_header *header = &recording->header;
    char unfinished[SB_PATH_BYTES];
    memset(lane, 0, sizeof *lane);
    SB_TRY(sb_recording_path(recording, "records", header->lane, extension, lane->path));
    SB_TRY(sb_recording_path(recording, "records", header->lane, "tmp", unfinished));
    header->checksum = sb_header_checksum(header);
    const int file = open(unfinished, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    void *mapping = file < 0 ? MAP_FAILED : map_new_file(file, header);
    const bool made = mapping != MAP_FAILED && rename(unfinished, lane->path) == 0;
    const int error = errno;
    header->lane++;
    if (file >= 0)
        close(file);
    if (!made) {
        if (mapping != MAP_FAILED)
            munmap(mapping, SB_CHUNKS_AT);
        if (file >= 0)
            unlink(unfinished);
        return SB_FAIL(SB_ERROR_SYSTEM, "cannot write %.300s: %s", lane->path, strerror(error));
    }
    lane->header = mapping;
    lane->end = (char *)mapping + SB_LIVE_AT;
    lane->last = (char *)mapping + SB_CHUNKS_AT - SB_RECORD_ROOM;
    lane->file_bytes = SB_CHUNKS_AT;
    return SB_OK;
}

void sb_lane_close(sb_lane *lane) {
    if (lane->header)
        munmap(lane->header, SB_CHUNKS_AT);
    lane->header = NULL;
}

/* The file is opened each time, since programs close descriptors that they do not know. The chunk's
 * header goes in the spare bytes before the live block, so that one write takes both. */
static bool append_chunk(sb_lane *lane, char *live) {
    const sb_chunk_header chunk = {(uint64_t)(lane->end - live), lane->checksum};
    _Static_assert(sizeof(sb_records_header) + sizeof chunk <= SB_LIVE_AT, "there are such bytes");
    const int file = open(lane->path, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const bool written = sb_write_at(file, memcpy(live - sizeof chunk, &chunk, sizeof chunk),
                                     sizeof chunk + chunk.bytes, lane->file_bytes);
    if (close(file) != 0 || !written)
        return false;
    lane->file_bytes += sizeof chunk + chunk.bytes;
    return true;
}

bool sb_lane_flush(sb_lane *lane) {
    char *live = (char *)lane->header + SB_LIVE_AT;
    if (lane->header->pid != (uint32_t)getpid())
        return false;
    if (lane->rest || !append_chunk(lane, live)) {
        lane->rest = lane->rest ? lane->rest - 1 : DROPS_BETWEEN_TRIES;
        lane->header->dropped++;
        return false;
    }
    lane->checksum = ++lane->chunks;
    lane->end = live;
    sb_lane_commit(lane, live);
    return true;
}

char *sb_put_end(char *at, char *start) {
    const size_t padding = -(size_t)(at - start) % SB_UNIT;
    const uint16_t units = (uint16_t)(((size_t)(at - start) + padding) / SB_UNIT);
    memcpy(start + offsetof(sb_head, units), &units, sizeof units);
    return (char *)memset(at, 0, padding) + padding;
}

char *sb_put_record(char *at, const void *record, size_t bytes, const char *text) {
    char *end = sb_put(at, record, bytes);
    return sb_put_end(text ? sb_put(end, text, strlen(text) + 1) : end, at);
}

static char *put_text(char *at, const char *text, size_t room) {
    at = sb_put(at, text, strnlen(text, room - 1));
    *at = '\0';
    return at + 1;
}

#define RECORDED(constant, name, ...) .name = plan->made.settings.name,

char *sb_put_new_plan(char *at, sb_lane *lane, const sb_plan *plan) {
    sb_plan_info info = {.size = sizeof info};
    sb_plan_describe(plan, &info);
    const sb_plan_record record = {.type = SB_RECORD_PLAN,
                                   .slot = sb_plan_slot(plan),
                                   .inputs = (uint8_t)plan->input_count,
                                   .operands = (uint8_t)plan->operand_count,
                                   .scalars = (uint8_t)plan->scalar_count,
                                   .block = (uint16_t)plan->made.block,
                                   .tasks = info.tasks,
                                   .flops = info.flops,
                                   .bytes = info.bytes,
                                   SB_CALL_SETTINGS(RECORDED)};
    lane->described[record.slot] = plan->serial;
    char *end = sb_put(at, &record, sizeof record);
    for (int i = 0; i < plan->operand_count; i++) {
        const sb_tensor *tensor = &plan->operands[i].tensor;
        const sb_operand_record operand = {.dtype = (uint8_t)tensor->dtype,
                                           .format = (uint8_t)tensor->format,
                                           .rank = (uint8_t)tensor->rank};
        end = sb_put(end, &operand, sizeof operand);
        end = sb_put(end, tensor->shape, operand.rank * sizeof(int64_t));
        end = sb_put(end, tensor->strides, operand.rank * sizeof(int64_t));
    }
    end = put_text(end, info.op, NAME_BYTES);
    end = put_text(end, info.kernel, SB_KERNEL_TEXT_BYTES);
    end = put_text(end, plan->attrs, SB_ATTRS_TEXT_BYTES);
    for (int i = 0; i < plan->scalar_count; i++)
        end = put_text(end, sb_scalar_info(plan->op, i)->name, NAME_BYTES);
    return sb_put_end(end, at);
}
