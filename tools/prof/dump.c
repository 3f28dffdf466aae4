#include "prof/dump.h"

#include "io/text.h"

#include <stdlib.h>
#include <string.h>

typedef struct loader {
    prof_dump *dump;
    const prof_file *file;
    const char *range;
    const prof_dumped_plan *slots[SB_PLAN_SLOTS];
} loader;

/* A block that lives as long as the dump: `before` spare bytes, and then a copy. */
static void *keep(prof_dump *dump, size_t before, const void *bytes, size_t size) {
    char *copy = prof_grow(&dump->copies, dump->copy_count, sizeof(void *)) == SB_OK
                     ? malloc(before + size)
                     : NULL;
    if (copy) {
        memcpy(copy + before, bytes, size);
        dump->copies[dump->copy_count++] = copy;
    }
    return copy;
}

static sb_status take_plan(loader *state, const prof_record *record) {
    prof_description described;
    IO_TRY(prof_describe(record, state->file->path, &described));
    prof_dumped_plan *plan = keep(state->dump, sizeof *plan, record->bytes, record->size);
    if (!plan)
        return PROF_NO_MEMORY;
    *plan = (prof_dumped_plan){
        *record, state->file->path,
        XXH3_64bits_withSeed(described.op, strlen(described.op), described.plan->inputs),
        !strcmp(described.op, "pack")};
    plan->record.bytes = (char *)(plan + 1);
    for (int i = 0; i < described.plan->operands; i++) {
        const sb_tensor *tensor = &described.operands[i];
        plan->signature =
            XXH3_64bits_withSeed(tensor->shape, (size_t)tensor->rank * sizeof(int64_t),
                                 plan->signature + (uint64_t)tensor->dtype);
    }
    state->slots[described.plan->slot] = plan;
    return SB_OK;
}

static sb_status take_call(loader *state, const prof_record *record) {
    prof_dump *dump = state->dump;
    const unsigned slot = ((const sb_digests_record *)record->bytes)->slot;
    const prof_dumped_plan *plan = slot < SB_PLAN_SLOTS ? state->slots[slot] : NULL;
    const size_t bytes = record->size - sizeof(sb_digests_record);
    if (!plan ||
        bytes != ((const sb_plan_record *)plan->record.bytes)->operands * sizeof(sb_digest))
        return PROF_DAMAGED(state->file->path, "a call does not match its plan");
    if (plan->only_packs) /* which one run may do and an equal one not */
        return SB_OK;
    IO_TRY(prof_grow(&dump->calls, dump->call_count, sizeof *dump->calls));
    const sb_digests_record *copy = keep(dump, 0, record->bytes, record->size);
    if (!copy)
        return PROF_NO_MEMORY;
    dump->calls[dump->call_count++] =
        (prof_call){XXH3_128bits_withSeed(copy + 1, bytes, plan->signature),
                    &dump->folder.processes[state->file->process], plan, state->range, copy};
    return SB_OK;
}

static sb_status take_records(loader *state, prof_reader *reader) {
    for (;;) {
        prof_record record;
        IO_TRY(prof_read_record(reader, &record));
        if (!record.type)
            return SB_OK;
        if (record.type == SB_RECORD_PLAN)
            IO_TRY(take_plan(state, &record));
        else if (record.type == SB_RECORD_DIGESTS)
            IO_TRY(take_call(state, &record));
        else if (record.type != SB_RECORD_PATH)
            return PROF_DAMAGED(reader->path, "it holds a record of a profile");
        else if (!(state->range = keep(state->dump, 0, record.text, strlen(record.text) + 1)))
            return PROF_NO_MEMORY;
    }
}

/* A file has them in the order in which they ended. */
static int order_calls(const void *first, const void *second) {
    const prof_call *a = first, *b = second;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    return (a->record->number > b->record->number) - (a->record->number < b->record->number);
}

sb_status prof_dump_load(prof_dump *dump, const char *directory) {
    *dump = (prof_dump){.directory = directory};
    IO_TRY(prof_folder_read(&dump->folder, directory, SB_CONTENT_DUMP));
    for (size_t i = 0; i < dump->folder.file_count; i++) {
        loader state = {.dump = dump, .file = &dump->folder.files[i], .range = ""};
        prof_reader reader;
        sb_status status = prof_reader_open(&reader, state.file);
        if (status == SB_OK)
            status = take_records(&state, &reader);
        prof_reader_close(&reader);
        IO_TRY(status);
    }
    if (dump->call_count)
        qsort(dump->calls, dump->call_count, sizeof *dump->calls, order_calls);
    return SB_OK;
}

void prof_dump_release(prof_dump *dump) {
    for (size_t i = 0; i < dump->copy_count; i++)
        free(dump->copies[i]);
    free((void *)dump->copies);
    free(dump->calls);
    prof_folder_release(&dump->folder);
}
