/* Finding the record files of a folder, and the processes that wrote them. */
#include "prof/files.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sb_status prof_join(char path[PATH_MAX], const char *directory, const char *name) {
    const size_t length = strlen(directory);
    if (snprintf(path, PATH_MAX, "%s%s%s", directory,
                 length && directory[length - 1] == '/' ? "" : "/", name) >= PATH_MAX)
        return IO_INVALID("the path is too long: %.300s", directory);
    return SB_OK;
}

sb_status prof_grow(void *items_address, size_t count, size_t item_bytes) {
    void **items = items_address;
    if (count & (count - 1))
        return SB_OK;
    void *grown = realloc(*items, (count ? 2 * count : 1) * item_bytes);
    if (!grown)
        return PROF_NO_MEMORY;
    *items = grown;
    return SB_OK;
}

typedef struct found_file {
    sb_records_header header;
    char *path;
} found_file;

#define ORDER(a, b) ((a) != (b) ? ((a) < (b) ? -1 : 1) : 0)

static int order_processes(const sb_records_header *a, const sb_records_header *b) {
    int order = ORDER(a->rank, b->rank);
    order = order ? order : ORDER(a->began_ns, b->began_ns);
    order = order ? order : ORDER(a->pid, b->pid);
    return order ? order : strcmp(a->host, b->host);
}

static int order_files(const void *first, const void *second) {
    const sb_records_header *a = first, *b = second;
    const int order = order_processes(a, b);
    return order ? order : ORDER(a->lane, b->lane);
}

static sb_status add_file(found_file **found, size_t *count, const char *path, sb_content content) {
    IO_TRY(prof_grow(found, *count, sizeof **found));
    found_file *file = &(*found)[*count];
    IO_TRY(prof_read_header(path, &file->header));
    if (file->header.content != content)
        return PROF_DAMAGED(path, "its name and its contents disagree");
    if (!(file->path = strdup(path)))
        return PROF_NO_MEMORY;
    ++*count;
    return SB_OK;
}

static sb_status list_files(const char *directory, sb_content content, found_file **found,
                            size_t *count) {
    char records[PATH_MAX], path[PATH_MAX];
    IO_TRY(prof_join(records, directory, "records"));
    DIR *listing = opendir(directory);
    if (!listing)
        return IO_FAIL(SB_ERROR_SYSTEM, "cannot read %s: %s", directory, strerror(errno));
    closedir(listing);
    if (!(listing = opendir(records)))
        return errno == ENOENT
                   ? SB_OK
                   : IO_FAIL(SB_ERROR_SYSTEM, "cannot read %s: %s", records, strerror(errno));
    sb_status status = SB_OK;
    for (const struct dirent *entry; status == SB_OK && (entry = readdir(listing));) {
        const char *extension = strrchr(entry->d_name, '.');
        if (entry->d_name[0] == '.' || !extension ||
            strcmp(extension, content == SB_CONTENT_DUMP ? ".dump" : ".prof") != 0)
            continue;
        if ((status = prof_join(path, records, entry->d_name)) == SB_OK)
            status = add_file(found, count, path, content);
    }
    closedir(listing);
    return status;
}

static sb_status group_files(prof_folder *folder, found_file *found, size_t count) {
    if (!count)
        return SB_OK;
    qsort(found, count, sizeof *found, order_files);
    folder->files = calloc(count, sizeof *folder->files);
    folder->processes = calloc(count, sizeof *folder->processes);
    if (!folder->files || !folder->processes)
        return PROF_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const sb_records_header *header = &found[i].header;
        if (i && !order_files(&found[i - 1], &found[i]))
            return IO_INVALID("%s is a copy of another file there; remove one of them",
                              found[i].path);
        if (!i || order_processes(&found[i - 1].header, header)) {
            prof_process *added = &folder->processes[folder->process_count];
            memcpy(&added->header, header, sizeof *header);
            added->header.dropped = 0;
            added->id = (int64_t)++folder->process_count;
        }
        sb_records_header *whole = &folder->processes[folder->process_count - 1].header;
        whole->dropped += header->dropped;
        folder->dropped += header->dropped;
        if (header->rate_ticks > whole->rate_ticks) {
            whole->rate_ticks = header->rate_ticks;
            whole->rate = header->rate;
        }
        folder->files[folder->file_count++] =
            (prof_file){found[i].path, folder->process_count - 1, header->progress};
        found[i].path = NULL;
    }
    return SB_OK;
}

sb_status prof_folder_read(prof_folder *folder, const char *directory, sb_content content) {
    found_file *found = NULL;
    size_t count = 0;
    *folder = (prof_folder){0};
    sb_status status = list_files(directory, content, &found, &count);
    if (status == SB_OK)
        status = group_files(folder, found, count);
    for (size_t i = 0; i < count; i++)
        free(found[i].path);
    free(found);
    if (status != SB_OK)
        prof_folder_release(folder);
    return status;
}

void prof_folder_release(prof_folder *folder) {
    for (size_t i = 0; i < folder->file_count; i++)
        free(folder->files[i].path);
    free(folder->files);
    free(folder->processes);
    *folder = (prof_folder){0};
}
