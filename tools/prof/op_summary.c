#include "prof/op_summary.h"

#include "io/text.h"

#include <math.h>

sb_status prof_op_summary_open(prof_writer *csv, const char *path) {
    IO_TRY(io_output_open(&csv->output, path));
    prof_write_text(
        csv,
        "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,"
        "Task Start Time(us),Task Duration(us),Task Wait Time(us),Block Num,Mix Block Num,"
        "HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,"
        "Output Data Types,Output Formats,Context ID,Level,Kernel,GFLOP/s,GB/s,Ceiling Share(%),"
        "Workers,Range,Process,Attributes,Cycles,Instructions,Cache Misses,Arithmetic\n");
    return SB_OK;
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

sb_status prof_op_summary_add(prof_writer *csv, const prof_row *row) {
    const prof_event *task = row->event;
    const prof_kind *kind = task->kind;
    const bool has_work = kind->category == SB_TASK_OPERATOR || !isnan(row->share);
    prof_write_count(csv, "", kind->rank);
    prof_write_count(csv, ",", (uint64_t)row->model_id);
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
        IO_TRY(write_attributes(csv, kind, row->scalars));
    else
        prof_write_text(csv, ",N/A");
    for (int i = 0; i < SB_COUNTER_COUNT && task->has_counters; i++)
        prof_write_count(csv, ",", task->counters[i]);
    prof_write_text(csv, task->has_counters ? "," : ",N/A,N/A,N/A,");
    prof_write_text(csv, kind->arithmetic ? kind->arithmetic : "N/A");
    prof_write_text(csv, "\n");
    return SB_OK;
}
