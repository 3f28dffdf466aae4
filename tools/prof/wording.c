/* Puts a kind of task into the words of each output. This is the one place that decides what each
 * level shows, and it never learns whether the task was called, queued or replayed. */
#include "io/array.h"
#include "io/text.h"
#include "prof/ceilings.h"
#include "prof/kinds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NOT_COLLECTED "N/A"

enum { MOST_TEXTS = 32, NOTABLE_ELEMENTS = 1024 };

/* Texts that are written one after another into a block, and pointed at once it stops moving. */
typedef struct block {
    FILE *out;
    char *bytes;
    size_t size;
    bool failed;
    int count;
    struct {
        const char **pointer;
        size_t offset;
    } texts[MOST_TEXTS];
} block;

static sb_status open_block(block *made) {
    *made = (block){0};
    return (made->out = open_memstream(&made->bytes, &made->size)) ? SB_OK : PROF_NO_MEMORY;
}

/* Ends the text before, and starts the one that `pointer` will point at. */
static FILE *start(block *to, const char **pointer) {
    fputc('\0', to->out);
    to->texts[to->count].pointer = pointer;
    to->texts[to->count++].offset = (size_t)ftell(to->out);
    return to->out;
}

static sb_status close_block(block *made, prof_shared *owner, int which) {
    const bool failed = made->failed | (ferror(made->out) != 0);
    const bool closed = fclose(made->out) == 0;
    owner->blocks[which] = made->bytes;
    if (failed || !closed)
        return PROF_NO_MEMORY;
    for (int i = 0; i < made->count; i++)
        *made->texts[i].pointer = made->bytes + made->texts[i].offset;
    return SB_OK;
}

static void add_text(block *to, const char **pointer, const char *text) {
    json_t *valid = io_json_text(text);
    to->failed |= !valid;
    fputs(valid ? json_string_value(valid) : "", start(to, pointer));
    json_decref(valid);
}

static void print_json(block *to, const char *before, const char *text) {
    char *quoted = prof_quote(text);
    to->failed |= !quoted;
    fprintf(to->out, "%s%s", before, quoted ? quoted : "");
    free(quoted);
}

static void add_tensors(block *to, prof_tensor_texts *texts, const sb_tensor *tensors, int count) {
    static const char *const dtypes[] = {"FLOAT32", "FLOAT64", "FLOAT16",   "BFLOAT16",  "INT8",
                                         "INT16",   "INT32",   "INT64",     "UINT8",     "UINT16",
                                         "UINT32",  "BOOL",    "COMPLEX64", "COMPLEX128"};
    *texts = (prof_tensor_texts){NOT_COLLECTED, NOT_COLLECTED, NOT_COLLECTED};
    if (!count)
        return;
    FILE *out = start(to, &texts->formats);
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%s", i ? ";" : "", tensors[i].format == SB_PACKED ? "PACKED" : "ND");
    start(to, &texts->dtypes);
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%s", i ? ";" : "", dtypes[tensors[i].dtype]);
    start(to, &texts->shapes);
    for (int i = 0; i < count; i++) {
        fputc(i ? ';' : '"', out);
        for (int axis = 0; axis < tensors[i].rank; axis++)
            fprintf(out, "%s%" PRId64, axis ? "," : "", tensors[i].shape[axis]);
    }
    fputc('"', out);
}

/* Work that is heavy in arithmetic rearranges its operands anyway, so any axis that is contiguous
 * will do for it. Other work wants the last. */
static bool is_strided(const sb_tensor *tensor, bool heavy) {
    bool has_steps = false;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        const int64_t stride = tensor->strides[axis];
        if (tensor->shape[axis] == 1 || stride == 0)
            continue;
        if (stride == 1 || stride == -1)
            return false;
        has_steps = true;
        if (!heavy)
            break;
    }
    return has_steps;
}

static void add_strided(block *to, prof_kind *kind, const prof_description *described) {
    const sb_plan_record *plan = described->plan;
    for (int i = 0; i < plan->operands; i++) {
        sb_tensor strides = described->operands[i];
        if (strides.format != SB_STRIDED || sb_tensor_count(&strides) < NOTABLE_ELEMENTS ||
            !is_strided(&strides, plan->flops > plan->bytes))
            continue;
        memcpy(strides.shape, strides.strides, sizeof strides.shape);
        fprintf(start(to, &kind->strided), "%s %d has strides %s",
                i < plan->inputs ? "input" : "output", i < plan->inputs ? i : i - plan->inputs,
                io_shape_of(&strides).text);
        return;
    }
}

static int peak_of(const prof_description *described) {
    const sb_tensor *operands = described->operands;
    for (int i = 0; i < described->plan->operands; i++)
        if (operands[i].dtype == SB_F64 || operands[i].dtype == SB_C128)
            return PROF_PEAK_F64;
    const bool in_pairs = described->plan->inputs >= 2 && operands[0].dtype == SB_BF16 &&
                          operands[1].dtype == SB_BF16;
    return in_pairs ? PROF_PEAK_BF16 : PROF_PEAK_F32;
}

static void add_operator(block *to, prof_kind *kind, const prof_description *described,
                         uint32_t level) {
    const sb_plan_record *plan = described->plan;
    kind->plan = *plan;
    kind->peak = peak_of(described);
    kind->arithmetic = sb_arithmetic_name((sb_arithmetic)plan->arithmetic);
    add_text(to, &kind->op_name, described->op);
    add_text(to, &kind->kernel, described->kernel);
    add_tensors(to, &kind->inputs, described->operands, plan->inputs);
    add_tensors(to, &kind->outputs, described->operands + plan->inputs,
                plan->operands - plan->inputs);
    add_strided(to, kind, described);
    FILE *out = start(to, &kind->operands);
    for (int i = 0; i < plan->operands; i++) {
        const sb_tensor *tensor = &described->operands[i];
        fprintf(out, "%s%s%s%s%s", i ? " " : "", i == plan->inputs ? "-> " : "",
                tensor->format == SB_PACKED ? "packed " : "", sb_dtype_name(tensor->dtype),
                io_shape_of(tensor).text);
    }
    if (level >= SB_PROF_L1) {
        static const char *const devices[] = {"CPU", "CUDA", "OPENCL"};
        kind->task_type = devices[sb_device_kind((sb_device)plan->device)];
        kind->op_state = "static";
        kind->op_flag = "NO";
        kind->block_num = plan->tasks;
        fprintf(start(to, &kind->hashid), "%" PRIu64,
                (uint64_t)XXH3_64bits(described->attrs, strlen(described->attrs)));
    }
    if (level >= SB_PROF_L1 && plan->block) {
        fprintf(start(to, &kind->grid), "%" PRId64 ",1,1", plan->tasks);
        fprintf(start(to, &kind->block), "%d,1,1", plan->block);
    }
    if (level >= SB_PROF_L2) {
        add_text(to, &kind->attributes, described->attrs);
        for (int i = 0; i < plan->scalars; i++)
            add_text(to, &kind->scalar_names[i], described->scalar_names[i]);
    }
}

static void add_other(block *to, prof_kind *kind, const prof_record *record, uint32_t level) {
    static const char *const types[SB_TASK_KIND_COUNT] = {NULL, "HOST", "MEMCPY", "EVENT",
                                                          "COMMUNICATION"};
    const sb_other_record *other = (const sb_other_record *)record->bytes;
    kind->category = (sb_task_kind)record->detail;
    kind->plan.flops = other->flops > 0 ? other->flops : 0;
    kind->plan.bytes = other->bytes > 0 ? other->bytes : 0;
    kind->operands = "";
    add_text(to, &kind->op_name, record->text);
    const bool communicates = kind->category == SB_TASK_COMMUNICATION;
    sb_tensor moved = {.dtype = (sb_dtype)other->dtype, .rank = 1};
    if (communicates) {
        moved.shape[0] =
            (int64_t)fmin(kind->plan.bytes, 0x1p62) / (int64_t)sb_dtype_size(moved.dtype);
        kind->plan.operands = 1;
        fprintf(start(to, &kind->operands), "%s%s, %.0f bytes", sb_dtype_name(moved.dtype),
                io_shape_of(&moved).text, kind->plan.bytes);
    }
    add_tensors(to, &kind->inputs, &moved, communicates);
    add_tensors(to, &kind->outputs, NULL, 0);
    if (level >= SB_PROF_L1) {
        kind->task_type = types[kind->category];
        kind->op_state = "dynamic";
        kind->op_flag = "NO";
    }
}

static void print_cells(FILE *out, const char *const *cells, int count) {
    for (int i = 0; i < count; i++) {
        fputc(',', out);
        io_print_csv_cell(out, cells[i] ? cells[i] : NOT_COLLECTED);
    }
}

/* From the texts that are already made. */
static void add_outputs(block *to, prof_kind *kind) {
    const bool planned = kind->category == SB_TASK_OPERATOR;
    const prof_tensor_texts *in = &kind->inputs, *out = &kind->outputs;
    char level[4];
    snprintf(level, sizeof level, "%d", kind->plan.level);
    print_cells(start(to, &kind->csv[0]),
                (const char *[]){kind->op_name, kind->op_type, kind->op_state, kind->task_type}, 4);
    fprintf(start(to, &kind->csv[1]), ",%" PRId64 ",0", kind->block_num);
    print_cells(to->out,
                (const char *[]){kind->op_flag, in->shapes, in->dtypes, in->formats, out->shapes,
                                 out->dtypes, out->formats, NULL},
                8);
    print_cells(start(to, &kind->csv[2]), (const char *[]){planned ? level : NULL, kind->kernel},
                2);

    start(to, &kind->json);
    print_json(to, ",\"name\":", kind->op_name);
    print_json(to, ",\"args\":{\"operands\":", kind->operands);
    if (planned) {
        fprintf(to->out, ",\"level\":%s", level);
        print_json(to, ",\"arithmetic\":", kind->arithmetic);
        print_json(to, ",\"kernel\":", kind->kernel);
    }
}

sb_status prof_word_kind(prof_kind *kind, const prof_record *record, const prof_process *process,
                         const char *file) {
    prof_description described;
    block texts;
    const uint32_t level = process->header.level;
    if (record->type == SB_RECORD_PLAN)
        IO_TRY(prof_describe(record, file, &described));
    else if (record->detail == SB_TASK_OPERATOR || record->detail >= SB_TASK_KIND_COUNT ||
             !sb_dtype_size((sb_dtype)((const sb_other_record *)record->bytes)->dtype))
        return PROF_DAMAGED(file, "it names an unknown kind of task");
    IO_TRY(open_block(&texts));
    kind->rank = process->header.rank;
    kind->op_state = kind->task_type = kind->op_flag = kind->hashid = kind->grid = kind->block =
        NOT_COLLECTED;
    if (record->type == SB_RECORD_PLAN)
        add_operator(&texts, kind, &described, level);
    else
        add_other(&texts, kind, record, level);
    IO_TRY(close_block(&texts, &kind->shared, 0));
    kind->op_type = level >= SB_PROF_L1 ? kind->op_name : NOT_COLLECTED;

    IO_TRY(open_block(&texts));
    add_outputs(&texts, kind);
    return close_block(&texts, &kind->shared, 1);
}

sb_status prof_word_path(prof_path *path, const char *text) {
    block texts;
    IO_TRY(open_block(&texts));
    add_text(&texts, &path->text, text);
    IO_TRY(close_block(&texts, &path->shared, 0));

    IO_TRY(open_block(&texts));
    print_cells(start(&texts, &path->csv), &path->text, 1);
    start(&texts, &path->json);
    print_json(&texts, ",\"range\":", path->text);
    return close_block(&texts, &path->shared, 1);
}
