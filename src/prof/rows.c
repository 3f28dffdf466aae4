#include "prof/rows.h"

#include "io/text.h"

#include <math.h>
#include <stdlib.h>

#define NO_ID ((int64_t)UINT32_MAX)

sb_status prof_rows_open(prof_rows *rows, prof_kinds *kinds, const char *summary_path) {
    rows->kinds = kinds;
    IO_TRY(io_output_open(&rows->summary.output, summary_path));
    prof_write_text(
        &rows->summary,
        "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,"
        "Task Start Time(us),Task Duration(us),Task Wait Time(us),Block Num,Mix Block Num,"
        "HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,"
        "Output Data Types,Output Formats,Context ID,Level,Kernel,GFLOP/s,GB/s,Ceiling Share(%),"
        "Workers,Range,Process,Attributes,Cycles,Instructions,Cache Misses\n");
    return SB_OK;
}

static int64_t model_id(const prof_event *task) { return task->graph ? task->graph : NO_ID; }

static void insert_task_info(prof_rows *rows, const prof_row *row) {
    prof_database *database = rows->kinds->database;
    const prof_event *task = row->task;
    prof_kind *kind = task->kind;
    if (kind != rows->bound) {
        prof_bind(database, PROF_TASK_INFO, 2, "s--iisss---iissssssiissss", kind->op_name,
                  kind->block_num, (int64_t)0, kind->op_state, kind->task_type, kind->op_type,
                  (int64_t)0, (int64_t)kind->plan.operands, kind->inputs.formats,
                  kind->inputs.dtypes, kind->inputs.shapes, kind->outputs.formats,
                  kind->outputs.dtypes, kind->outputs.shapes, (int64_t)kind->rank, NO_ID,
                  kind->op_flag, kind->hashid, "N/A", "N/A");
        kind->shared.references++;
        prof_release(rows->kinds, rows->bound);
        rows->bound = kind;
    }
    prof_bind(database, PROF_TASK_INFO, 1, "i-ii-----iii", model_id(task), row->stream_id,
              row->task_id, (int64_t)task->replay,
              (int64_t)(task->launcher ? task->launcher : task->thread), task->start);
    prof_insert(database, PROF_TASK_INFO);
}

static void insert_task(prof_database *database, const prof_row *row, const char *scalars) {
    const prof_event *task = row->task;
    prof_bind(database, PROF_TASK, 1, "iiiiiiiiisfs", row->stream_id, row->task_id,
              task->kind->shared.id, task->path ? task->path->shared.id : 0, task->start,
              task->duration, row->wait, (int64_t)task->workers, (int64_t)task->status,
              prof_call_name(task->called), row->share, *scalars ? scalars : NULL);
    for (int i = 0; i < SB_COUNTER_COUNT; i++)
        prof_bind(database, PROF_TASK, 13 + i, "f",
                  task->has_counters ? (double)task->counters[i] : NAN);
    prof_insert(database, PROF_TASK);
}

static void write_rate(prof_writer *csv, double value) {
    if (value >= 0 && value < 1e15)
        prof_write_thousandths(csv, ",", (uint64_t)(value * 1000 + 0.5));
    else
        prof_write_text(csv, ",N/A");
}

static sb_status write_attributes(prof_writer *csv, const prof_kind *kind, const char *scalars) {
    char text[4096], cell[2 * sizeof text + 4];
    snprintf(text, sizeof text, "%s%s%s", kind->attributes,
             *kind->attributes && *scalars ? " " : "", scalars);
    FILE *out = fmemopen(cell, sizeof cell, "w");
    if (!out)
        return PROF_NO_MEMORY;
    fputc(',', out);
    io_print_csv_cell(out, text);
    fclose(out);
    prof_write_text(csv, cell);
    return SB_OK;
}

static sb_status write_summary(prof_writer *csv, const prof_row *row, const char *scalars) {
    const prof_event *task = row->task;
    const prof_kind *kind = task->kind;
    const bool has_work = kind->category == SB_TASK_OPERATOR || !isnan(row->share);
    prof_write_count(csv, "", kind->rank);
    prof_write_count(csv, ",", (uint64_t)model_id(task));
    prof_write_count(csv, ",", (uint64_t)row->task_id);
    prof_write_count(csv, ",", (uint64_t)row->stream_id);
    prof_write_text(csv, kind->csv[0]);
    prof_write_thousandths(csv, ",", (uint64_t)task->start);
    prof_write_thousandths(csv, ",", (uint64_t)task->duration);
    prof_write_thousandths(csv, ",", (uint64_t)row->wait);
    prof_write_text(csv, kind->csv[1]);
    prof_write_text(csv, kind->csv[2]);
    write_rate(csv, has_work ? kind->plan.flops / (double)task->duration : NAN);
    write_rate(csv, has_work ? kind->plan.bytes / (double)task->duration : NAN);
    write_rate(csv, 100 * row->share);
    prof_write_count(csv, ",", (uint64_t)task->workers);
    prof_write_text(csv, task->path ? task->path->csv : ",");
    prof_write_count(csv, ",", (uint64_t)task->process->id);
    if (kind->attributes)
        IO_TRY(write_attributes(csv, kind, scalars));
    else
        prof_write_text(csv, ",N/A");
    for (int i = 0; i < SB_COUNTER_COUNT && task->has_counters; i++)
        prof_write_count(csv, ",", task->counters[i]);
    prof_write_text(csv, task->has_counters ? "\n" : ",N/A,N/A,N/A\n");
    return SB_OK;
}

sb_status prof_add_row(prof_rows *rows, const prof_row *row) {
    const prof_event *task = row->task;
    prof_scalars_text scalars;
    scalars.text[0] = '\0';
    if (task->has_scalars && task->kind->attributes)
        scalars =
            prof_word_scalars(task->kind->scalar_names, task->scalars, task->kind->plan.scalars);
    insert_task_info(rows, row);
    insert_task(rows->kinds->database, row, scalars.text);
    return write_summary(&rows->summary, row, scalars.text);
}
