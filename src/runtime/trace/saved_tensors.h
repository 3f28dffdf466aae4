/* The tensors of a dump: which calls have them, and the safetensors file of each such call. */
#ifndef SB_RUNTIME_TRACE_SAVED_TENSORS_H
#define SB_RUNTIME_TRACE_SAVED_TENSORS_H

#include "runtime/plan.h"
#include "runtime/trace/recording.h"

enum { SB_MAX_CHOICES = 64 };

typedef struct sb_call_choice {
    int count;
    struct {
        const sb_op *op; /* NULL for any */
        uint64_t first, last;
    } choices[SB_MAX_CHOICES];
} sb_call_choice;

/* "softmax,17,40-45", "all", or NULL for none. */
sb_status sb_parse_call_choice(const char *text, sb_call_choice *choice);
bool sb_call_is_chosen(const sb_call_choice *choice, const sb_op *op, uint64_t number);

typedef struct sb_saved_tensors {
    int file;
    int error; /* of the first write that failed */
    uint64_t written;
    char path[SB_PATH_BYTES]; /* until it is whole, with ".tmp" added */
} sb_saved_tensors;

/* After it succeeds: the inputs, and then either the outputs or the discard. */
sb_status sb_saved_tensors_open(sb_saved_tensors *saved, const sb_recording *recording,
                                uint64_t number);
void sb_save_inputs(sb_saved_tensors *saved, const sb_plan *plan, const sb_launch *launch);
sb_status sb_save_outputs(sb_saved_tensors *saved, const sb_plan *plan, const sb_launch *launch);
void sb_saved_tensors_discard(sb_saved_tensors *saved);

#endif
