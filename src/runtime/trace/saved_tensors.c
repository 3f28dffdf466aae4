#include "runtime/trace/saved_tensors.h"

#include "runtime/table.h"
#include "runtime/trace/elements.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNFINISHED ".tmp"

static sb_status add_choice(sb_call_choice *choice, const char *word) {
    if (choice->count == SB_MAX_CHOICES)
        return SB_INVALID("there are more than %d", SB_MAX_CHOICES);
    const sb_op *op = NULL;
    uint64_t first = 0, last = UINT64_MAX;
    if (isdigit((unsigned char)*word)) {
        char *end;
        first = last = strtoull(word, &end, 10);
        if (end[0] == '-' && isdigit((unsigned char)end[1]))
            last = strtoull(end + 1, &end, 10);
        if (*end || last < first)
            return SB_INVALID("'%s' is neither a call's number nor a range such as 40-45", word);
    } else if (strcmp(word, "all") != 0) {
        SB_TRY(sb_find_op(word, &op));
    }
    choice->choices[choice->count].op = op;
    choice->choices[choice->count].first = first;
    choice->choices[choice->count++].last = last;
    return SB_OK;
}

sb_status sb_parse_call_choice(const char *text, sb_call_choice *choice) {
    static const char separators[] = ", \t\r\n";
    choice->count = 0;
    while (text && *(text += strspn(text, separators))) {
        char word[128];
        const size_t length = strcspn(text, separators);
        snprintf(word, sizeof word, "%.*s", (int)sb_min((int64_t)length, 127), text);
        const sb_status status = add_choice(choice, word);
        if (status != SB_OK)
            return SB_FAIL(status, "the calls whose tensors to save: %s", sb_last_error());
        text += length;
    }
    return SB_OK;
}

bool sb_call_is_chosen(const sb_call_choice *choice, const sb_op *op, uint64_t number) {
    for (int i = 0; i < choice->count; i++)
        if ((!choice->choices[i].op || choice->choices[i].op == op) &&
            choice->choices[i].first <= number && number <= choice->choices[i].last)
            return true;
    return false;
}

sb_status sb_saved_tensors_open(sb_saved_tensors *saved, const sb_recording *recording,
                                uint64_t number) {
    SB_TRY(sb_recording_path(recording, "tensors", number, "safetensors" UNFINISHED, saved->path));
    saved->error = 0;
    saved->written = 0;
    saved->file = open(saved->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (saved->file < 0)
        return SB_FAIL(SB_ERROR_SYSTEM, "cannot write %.300s: %s", saved->path, strerror(errno));
    return SB_OK;
}

static bool append(void *context, const void *data, size_t bytes) {
    sb_saved_tensors *saved = context;
    if (!saved->error && !sb_write_at(saved->file, data, bytes, saved->written))
        saved->error = errno;
    saved->written += bytes;
    return !saved->error;
}

/* The header holds only our own names and numbers, so it needs no escaping. */
static void append_header(sb_saved_tensors *saved, const sb_plan *plan, const sb_launch *launch) {
    char header[SB_MAX_OPERANDS * (sizeof(sb_shape_text) + 128)];
    uint64_t length = 0;
    int64_t offset = 0;
    for (int i = 0; i < plan->operand_count; i++) {
        if (!sb_operand_is_read(plan, launch, i))
            continue;
        const sb_tensor *tensor = &plan->operands[i].tensor;
        const int64_t end = offset + sb_tensor_count(tensor) * sb_element_bytes(tensor->dtype);
        char dtype[8] = "";
        for (const char *name = sb_dtype_name(tensor->dtype); *name; name++)
            dtype[strlen(dtype)] = (char)(*name >= 'a' ? *name - 'a' + 'A' : *name);
        const bool is_input = i < plan->input_count;
        length += (uint64_t)snprintf(
            header + length, sizeof header - length,
            "%s\"%s%d\":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%" PRId64 ",%" PRId64 "]}",
            length ? "," : "{", is_input ? "input" : "output", is_input ? i : i - plan->input_count,
            dtype, sb_shape_of(tensor).text, offset, end);
        offset = end;
    }
    header[length++] = '}';
    while (length % 8)
        header[length++] = ' ';
    append(saved, &length, sizeof length);
    append(saved, header, length);
}

void sb_save_inputs(sb_saved_tensors *saved, const sb_plan *plan, const sb_launch *launch) {
    append_header(saved, plan, launch);
    for (int i = 0; i < plan->input_count; i++)
        if (sb_operand_is_read(plan, launch, i))
            sb_visit_operand(plan, launch, i, append, saved);
}

sb_status sb_save_outputs(sb_saved_tensors *saved, const sb_plan *plan, const sb_launch *launch) {
    for (int i = plan->input_count; i < plan->operand_count; i++)
        sb_visit_operand(plan, launch, i, append, saved);
    char whole[SB_PATH_BYTES];
    snprintf(whole, sizeof whole, "%.*s", (int)(strlen(saved->path) - strlen(UNFINISHED)),
             saved->path);
    if (close(saved->file) != 0 || (!saved->error && rename(saved->path, whole) != 0))
        saved->error = errno;
    if (!saved->error)
        return SB_OK;
    unlink(saved->path);
    return SB_FAIL(SB_ERROR_SYSTEM, "cannot write %.300s: %s", whole, strerror(saved->error));
}

void sb_saved_tensors_discard(sb_saved_tensors *saved) {
    close(saved->file);
    unlink(saved->path);
}
