/* The files in which profiles and dumps are recorded. The library writes them and tools/prof reads
 * them; docs/formats.md describes them. A change to anything here needs a new version.
 *
 * A file is a header, a live block that the writer maps and fills in place, and then the chunks to
 * which earlier fills were moved. The records run through the chunks and end in the live block.
 * Numbers are little-endian, and every record is a whole number of units. */
#ifndef SB_RUNTIME_TRACE_RECORDS_H
#define SB_RUNTIME_TRACE_RECORDS_H

#include <inttypes.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SB_RECORDS_MAGIC "samebits records"

/* A file's name, less its extension: began_ns, pid, and a 64-bit lane or call number. */
#define SB_RECORDS_NAME "%" PRId64 "-%" PRIu32 "-%" PRIu64

enum {
    SB_RECORDS_VERSION = 2,
    SB_UNIT = 8,
    SB_LIVE_AT = 512,
    SB_CHUNKS_AT = 1 << 17,
    SB_LIVE_BYTES = SB_CHUNKS_AT - SB_LIVE_AT,
    SB_PLAN_SLOTS = 4096,
    SB_NO_PLAN = 0xffff,
    SB_RATE_SHIFT = 32
};

typedef enum sb_content { SB_CONTENT_PROFILE = 1, SB_CONTENT_DUMP = 2 } sb_content;

typedef struct sb_records_header {
    char magic[16];
    uint32_t version, content;
    uint32_t level; /* an sb_prof_level */
    uint32_t rank, pid;
    uint32_t lane;    /* tells apart the files of one recording */
    int64_t began_ns; /* since 1970. With the host and pid, it identifies the recording. */
    uint64_t began_ticks;
    uint64_t first_rate; /* nanoseconds per tick << SB_RATE_SHIFT */
    char host[64], program[64], library[16];
    uint64_t checksum; /* XXH3 of all the above */

    _Atomic uint64_t progress; /* an sb_progress, so that one store commits a record */
    _Atomic uint64_t dropped;
    _Atomic uint64_t rate, rate_ticks; /* a better rate, and the span that it was measured over */
} sb_records_header;

static inline uint64_t sb_header_checksum(const sb_records_header *header) {
    return XXH3_64bits(header, offsetof(sb_records_header, checksum));
}

/* From the top: 26 bits count chunks, 14 count live units, and 24 are of those units' checksum. */
static inline uint64_t sb_progress(uint64_t chunks, uint64_t live_units, uint64_t checksum) {
    return chunks << 38 | live_units << 24 | (checksum & 0xffffff);
}
static inline uint64_t sb_progress_chunks(uint64_t progress) { return progress >> 38; }
static inline uint64_t sb_progress_units(uint64_t progress) { return progress >> 24 & 0x3fff; }

/* Each chunk's checksum starts from its number, counted from 0. */
static inline uint64_t sb_checksum_units(uint64_t checksum, const char *from, const char *to) {
    for (; from < to; from += SB_UNIT)
        checksum = XXH3_64bits_withSeed(from, SB_UNIT, checksum);
    return checksum;
}

typedef struct sb_chunk_header {
    uint64_t bytes, checksum;
} sb_chunk_header;

typedef enum sb_record_type {
    SB_RECORD_TASK = 1,
    SB_RECORD_CALL,
    SB_RECORD_RANGE,
    SB_RECORD_DIGESTS,
    /* These hold until they are replaced. */
    SB_RECORD_THREAD,
    SB_RECORD_PATH,
    SB_RECORD_LAUNCH,
    SB_RECORD_PLAN,
    /* These add to the next task. */
    SB_RECORD_OTHER,
    SB_RECORD_OUTCOME,
    SB_RECORD_SCALARS,
    SB_RECORD_COUNTERS,
    SB_RECORD_REPACKED
} sb_record_type;

typedef enum sb_called {
    SB_CALLED_EARLIER, /* a task that its launch only queued, or that is part of a replay */
    SB_CALLED_CALL,
    SB_CALLED_RUN,
    SB_CALLED_GRAPH_RUN,
    SB_CALLED_PLAN,
    SB_CALLED_CACHE_MISS,
    SB_CALLED_HOST_TASK,
    SB_CALLED_COPY,
    SB_CALLED_EVENT_RECORD,
    SB_CALLED_EVENT_WAIT,
    SB_CALLED_STREAM_WAIT,
    SB_CALLED_COUNT
} sb_called;

typedef enum sb_task_kind {
    SB_TASK_OPERATOR,
    SB_TASK_HOST,
    SB_TASK_COPY,
    SB_TASK_EVENT,
    SB_TASK_COMMUNICATION,
    SB_TASK_KIND_COUNT
} sb_task_kind;

/* A task has no head, and two forms. One that was called directly also stands for its call. */
typedef struct sb_task_record {
    uint8_t type, called;
    uint16_t slot;
    uint32_t ticks; /* an outcome overrides it */
    uint64_t start;
} sb_task_record;

/* The short form is one word, told by a bit that no type has. Its start counts from that of the
 * task before. Most of a recording's cost is the memory that it fills. */
enum { SB_SHORT_TASK = 0x80, SB_SHORT_TICKS = 1 << 22 };

static inline uint64_t sb_shorten_task(uint64_t called, uint64_t slot, uint64_t gap,
                                       uint64_t ticks) {
    return SB_SHORT_TASK | called | slot << 8 | gap << 20 | ticks << 42;
}

static inline sb_task_record sb_lengthen_task(uint64_t word, uint64_t previous_start) {
    return (sb_task_record){SB_RECORD_TASK, word & 0x7f, (word >> 8) % SB_PLAN_SLOTS,
                            (uint32_t)(word >> 42), previous_start + (word >> 20) % SB_SHORT_TICKS};
}

/* Every other record starts with this. Texts come after the struct, each ending in a zero. */
typedef struct sb_head {
    uint8_t type, detail;
    uint16_t units;
} sb_head;

/* CALL, with an sb_called as its detail. RANGE, then its name. */
typedef struct sb_span_record {
    sb_head head;
    uint32_t slot;
    uint64_t start, ticks;
} sb_span_record;

/* THREAD: its id. REPACKED: an address. OUTCOME: the ticks, with the status as its detail. */
typedef struct sb_value_record {
    sb_head head;
    uint32_t workers; /* of an outcome */
    uint64_t value;
} sb_value_record;

/* PATH is a head and then the text. */

typedef struct sb_launch_record {
    sb_head head;
    uint32_t stream, graph, replay; /* as in sb_dispatch */
    uint32_t launcher, unused;
    uint64_t launched; /* 0 if before the profile began */
} sb_launch_record;

/* Then, for each operand, an sb_operand_record, its shape and its strides. Then texts: the
 * operator, the kernel, the attributes, and the name of each scalar. It starts as a head does, with
 * the arithmetic as the detail. Version 1 has 0 there, which is `ieee`. */
typedef struct sb_plan_record {
    uint8_t type, arithmetic;
    uint16_t units, slot, threads;
    uint8_t inputs, operands, scalars, level, isa, device;
    uint16_t block; /* the threads of one task on a GPU; otherwise 0 */
    int64_t tasks;
    double flops, bytes;
} sb_plan_record;

typedef struct sb_operand_record {
    uint8_t dtype, format, rank, unused[5];
} sb_operand_record;

/* A task that is no operator, with an sb_task_kind as its detail. Then its name. */
typedef struct sb_other_record {
    sb_head head;
    uint32_t dtype; /* of what is communicated */
    double flops, bytes;
} sb_other_record;

typedef struct sb_scalars_record {
    sb_head head;
    uint32_t unused;
    double values[4];
} sb_scalars_record;

enum { SB_COUNTER_COUNT = 3 }; /* cycles, instructions, cache misses */

typedef struct sb_counters_record {
    sb_head head;
    uint32_t unused;
    uint64_t values[SB_COUNTER_COUNT];
} sb_counters_record;

typedef struct sb_digest {
    uint64_t high, low; /* both 0 for an operand that was not read, or not written */
} sb_digest;

/* One operator's call in a dump, with its status as the detail. Then each operand's digest. */
typedef struct sb_digests_record {
    sb_head head;
    uint16_t slot;
    uint8_t has_tensors, unused;
    uint32_t stream, thread, graph, replay;
    uint64_t number; /* in the order in which the process's calls began, from 0 */
    double scalars[4];
} sb_digests_record;

#endif
