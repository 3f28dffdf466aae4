#include "core/setting_list.h"
#include "io/digest.h"
#include "io/json.h"
#include "io/json_settings.h"
#include "io/tensor_file.h"
#include "io/text.h"
#include "prof/diff.h"
#include "prof/parting.h"

#include <string.h>

static io_digest hex_of(sb_digest digest) {
    io_digest made;
    snprintf(made.hex, sizeof made.hex, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
    return made;
}

static bool is_absent(sb_digest digest) { return !digest.high && !digest.low; }

static json_t *operands_json(const prof_description *described, const prof_call *call, int from,
                             int to) {
    json_t *list = json_array();
    for (int i = from; i < to; i++) {
        const sb_tensor *tensor = &described->operands[i];
        const sb_digest digest = prof_digests(call)[i];
        list =
            io_json_append(list, json_pack("{s:s,s:o,s:s?}", "dtype", sb_dtype_name(tensor->dtype),
                                           "shape", io_json_shape(tensor), "digest",
                                           is_absent(digest) ? NULL : hex_of(digest).hex));
    }
    return list;
}

static json_t *settings_json(const sb_plan_record *plan) {
    json_t *all = json_object();
#define ADD(constant, name, ...)                                                                   \
    json_object_set_new(all, #name, io_json_setting(SB_SETTING_##constant, plan->name));
    SB_CALL_SETTINGS(ADD)
    return all;
}

static json_t *call_json(const prof_call *call, const prof_description *described) {
    const sb_plan_record *plan = described->plan;
    const sb_digests_record *record = call->record;
    const prof_scalars_text scalars =
        prof_word_scalars(described->scalar_names, record->scalars, plan->scalars);
    char attributes[4096];
    snprintf(attributes, sizeof attributes, "%.2000s%s%s", described->attrs,
             *described->attrs && *scalars.text ? " " : "", scalars.text);
    return json_pack(
        "{s:o,s:I,s:I,s:I,s:I,s:I,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:b}", "op",
        io_json_text(described->op), "number", (json_int_t)record->number, "rank",
        (json_int_t)call->process->header.rank, "stream", (json_int_t)record->stream, "graph",
        (json_int_t)record->graph, "replay", (json_int_t)record->replay, "range",
        io_json_text(call->range), "inputs", operands_json(described, call, 0, plan->inputs),
        "outputs", operands_json(described, call, plan->inputs, plan->operands), "attributes",
        io_json_text(attributes), "settings", settings_json(plan), "kernel",
        io_json_text(described->kernel), "library", io_json_text(call->process->header.library),
        "failed", record->head.detail != SB_OK);
}

static sb_status load_tensor(const prof_dump *dump, const prof_call *call, const char *name,
                             const sb_tensor *expected, sb_digest digest, io_array *array) {
    char file[128], path[PATH_MAX];
    io_digest found;
    const sb_records_header *header = &call->process->header;
    snprintf(file, sizeof file, "tensors/" SB_RECORDS_NAME ".safetensors:%s", header->began_ns,
             header->pid, call->record->number, name);
    IO_TRY(prof_join(path, dump->directory, file));
    IO_TRY(io_load(path, array));
    IO_TRY(io_digest_of(&array->tensor, &found));
    if (strcmp(found.hex, hex_of(digest).hex) != 0 || array->tensor.dtype != expected->dtype ||
        strcmp(io_shape_of(&array->tensor).text, io_shape_of(expected).text) != 0)
        return PROF_DAMAGED(path, "it is not the tensor that the dump recorded");
    return SB_OK;
}

static sb_status add_operand(json_t *list, const prof_dump dumps[2],
                             const prof_call *const calls[2], const prof_description *described,
                             int operand) {
    const int inputs = described->plan->inputs;
    char name[24];
    snprintf(name, sizeof name, "%s%d", operand < inputs ? "input" : "output",
             operand < inputs ? operand : operand - inputs);
    io_array arrays[2] = {0};
    sb_status status = SB_OK;
    bool has_both = sb_tensor_count(&described->operands[operand]) > 0;
    for (int i = 0; i < 2; i++)
        has_both = has_both && calls[i]->record->has_tensors &&
                   !is_absent(prof_digests(calls[i])[operand]);
    for (int i = 0; i < 2 && has_both && status == SB_OK; i++)
        status = load_tensor(&dumps[i], calls[i], name, &described->operands[operand],
                             prof_digests(calls[i])[operand], &arrays[i]);
    if (status == SB_OK &&
        json_array_append_new(
            list, json_pack("{s:s,s:o}", "operand", name, "element",
                            has_both ? prof_diff_elements(&arrays[0].tensor, &arrays[1].tensor)
                                     : json_null())))
        status = PROF_NO_MEMORY;
    io_array_release(&arrays[0]);
    io_array_release(&arrays[1]);
    return status;
}

/* Whether two calls with the same inputs differ in the arithmetic, which could govern them, and in
 * no attribute. */
static bool blames_arithmetic(const prof_description described[2],
                              const prof_call *const calls[2]) {
    bool has_16_bit_input = false;
    for (int i = 0; i < described->plan->inputs; i++)
        has_16_bit_input |=
            described->operands[i].dtype == SB_BF16 || described->operands[i].dtype == SB_F16;
    bool is_same_call = !strcmp(described[0].attrs, described[1].attrs);
    for (int i = 0; i < described->plan->scalars; i++)
        is_same_call &= calls[0]->record->scalars[i] == calls[1]->record->scalars[i];
    return has_16_bit_input && is_same_call &&
           described[0].plan->arithmetic != described[1].plan->arithmetic;
}

static sb_status add_parting(json_t *result, const prof_dump dumps[2],
                             const prof_call *const calls[2]) {
    prof_description described[2];
    json_t *differences = json_array();
    int failed = json_object_set_new(result, "differences", differences);
    for (int i = 0; i < 2; i++) {
        if (calls[i])
            IO_TRY(prof_describe(&calls[i]->plan->record, calls[i]->plan->file, &described[i]));
        failed |= json_object_set_new(result, i ? "b" : "a",
                                      calls[i] ? call_json(calls[i], &described[i]) : json_null());
    }
    const bool both = calls[0] && calls[1],
               alike = both && calls[0]->plan->signature == calls[1]->plan->signature;
    const char *cause = !both                                   ? "ended"
                        : !alike                                ? "operator"
                        : !prof_same_inputs(calls[0], calls[1]) ? "inputs"
                        : blames_arithmetic(described, calls)   ? "arithmetic"
                                                                : "outputs";
    if (failed || json_object_set_new(result, "cause", json_string(cause)))
        return PROF_NO_MEMORY;
    for (int i = 0; alike && i < described->plan->operands; i++)
        if (memcmp(&prof_digests(calls[0])[i], &prof_digests(calls[1])[i], sizeof(sb_digest)) != 0)
            IO_TRY(add_operand(differences, dumps, calls, described, i));
    return SB_OK;
}

sb_status prof_diff_dumps(const prof_dump dumps[2], json_t **result) {
    prof_parting parting;
    *result = NULL;
    IO_TRY(prof_find_parting(dumps, &parting));
    const bool equal = !parting.calls[0] && !parting.calls[1];
    for (int i = 0; i < 2 && equal; i++) {
        if (dumps[i].folder.dropped)
            return IO_INVALID("the runs agree as far as they were recorded, but %s lacks %" PRIu64
                              " calls that could not be written",
                              dumps[i].directory, dumps[i].folder.dropped);
        if (!dumps[i].call_count)
            return IO_INVALID("the dumps hold no operators to compare");
    }
    json_t *made = json_pack(
        "{s:s,s:b,s:b,s:[I,I],s:[I,I],s:[I,I]}", "compared", "dumps", "equal", equal, "reordered",
        parting.reordered, "calls", (json_int_t)dumps[0].call_count,
        (json_int_t)dumps[1].call_count, "processes", (json_int_t)dumps[0].folder.process_count,
        (json_int_t)dumps[1].folder.process_count, "dropped", (json_int_t)dumps[0].folder.dropped,
        (json_int_t)dumps[1].folder.dropped);
    const sb_status status = !made   ? PROF_NO_MEMORY
                             : equal ? SB_OK
                                     : add_parting(made, dumps, parting.calls);
    if (status == SB_OK)
        *result = made;
    else
        json_decref(made);
    return status;
}
