/* A file of records with one writer at a time. Records are stored straight into a mapping of the
 * file, so each survives a kill from the moment of its commit. */
#ifndef SB_RUNTIME_TRACE_LANE_H
#define SB_RUNTIME_TRACE_LANE_H

#include "runtime/plan.h"
#include "runtime/trace/recording.h"

#include <string.h>

/* Enough for a task with everything that can come before it, so that they are dropped together. */
enum { SB_RECORD_ROOM = 12 << 10 };

typedef struct sb_lane {
    sb_records_header *header; /* the mapping */
    char *end;                 /* of the live records; `last` plus 1 in the child of a fork */
    char *last;                /* the last `end` that leaves SB_RECORD_ROOM */
    uint64_t chunks, checksum, file_bytes;
    unsigned rest;                     /* records to drop before a write is tried again */
    uint64_t described[SB_PLAN_SLOTS]; /* each slot's plan, by serial */
    char path[SB_PATH_BYTES];
} sb_lane;

/* Starts the recording's next file. */
sb_status sb_lane_open(sb_lane *lane, sb_recording *recording, const char *extension);
void sb_lane_close(sb_lane *lane);

/* In the child of a fork, whose parent goes on writing. */
static inline void sb_lane_disown(sb_lane *lane) { lane->end = lane->last + 1; }

/* Empties the live block into a chunk. If it cannot, it counts a dropped record. */
bool sb_lane_flush(sb_lane *lane);

/* Where to write up to SB_RECORD_ROOM bytes, or NULL for a dropped record. */
static inline char *sb_lane_room(sb_lane *lane) {
    return lane->end <= lane->last || sb_lane_flush(lane) ? lane->end : NULL;
}

/* Keeps what was written up to `end`. */
static inline void sb_lane_commit(sb_lane *lane, char *end) {
    lane->checksum = sb_checksum_units(lane->checksum, lane->end, end);
    lane->end = end;
    const uint64_t units = (uint64_t)(end - ((char *)lane->header + SB_LIVE_AT)) / SB_UNIT;
    atomic_store_explicit(&lane->header->progress, sb_progress(lane->chunks, units, lane->checksum),
                          memory_order_release);
}

/* These write at `at`, and return the end. */

static inline char *sb_put(char *at, const void *data, size_t bytes) {
    return (char *)memcpy(at, data, bytes) + bytes;
}

/* Pads the record that starts at `start`, and gives it its size. */
char *sb_put_end(char *at, char *start);

/* A whole record: a struct that starts with a head, and then `text` unless that is NULL. */
char *sb_put_record(char *at, const void *record, size_t bytes, const char *text);

char *sb_put_new_plan(char *at, sb_lane *lane, const sb_plan *plan);

static inline uint16_t sb_plan_slot(const sb_plan *plan) { return plan->serial % SB_PLAN_SLOTS; }

/* Describes the plan, unless its slot holds it already. */
static inline char *sb_put_plan(char *at, sb_lane *lane, const sb_plan *plan) {
    return lane->described[sb_plan_slot(plan)] == plan->serial ? at
                                                               : sb_put_new_plan(at, lane, plan);
}

#endif
