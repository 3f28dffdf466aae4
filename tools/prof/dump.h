/* A dump in memory: every operator's call but pack's, in order of rank, process and number. */
#ifndef SB_PROF_DUMP_H
#define SB_PROF_DUMP_H

#include "prof/description.h"

/* A copy of a plan's record. */
typedef struct prof_dumped_plan {
    prof_record record;
    const char *file;
    uint64_t signature; /* of the operator, and its operands' dtypes and shapes */
    bool only_packs;
} prof_dumped_plan;

typedef struct prof_call {
    XXH128_hash_t key; /* equal for calls of one signature that read and wrote the same bits */
    const prof_process *process;
    const prof_dumped_plan *plan;
    const char *range;
    const sb_digests_record *record; /* the digests follow it */
} prof_call;

static inline const sb_digest *prof_digests(const prof_call *call) {
    return (const sb_digest *)(call->record + 1);
}

typedef struct prof_dump {
    const char *directory;
    prof_folder folder;
    prof_call *calls;
    size_t call_count;
    void **copies; /* what the calls point at */
    size_t copy_count;
} prof_dump;

/* Release it after a failure too. A folder without a dump gives one with no files. */
sb_status prof_dump_load(prof_dump *dump, const char *directory);
void prof_dump_release(prof_dump *dump);

#endif
