/* What a stream offers the rest of the runtime. */
#ifndef SB_RUNTIME_STREAM_H
#define SB_RUNTIME_STREAM_H

#include "base/base.h"

enum { SB_TASK_BYTES = 208 };

typedef struct sb_turn {
    sb_status skip; /* the earlier failure, if any: the task then only lets go of what it holds */
    int thread_limit;
} sb_turn;

typedef sb_status sb_stream_task(const void *arguments, sb_turn turn);

/* Copies the arguments. The task is called exactly once, even if the stream refuses it. */
sb_status sb_stream_submit(sb_stream *stream, sb_stream_task *task, const void *arguments,
                           size_t bytes);

#endif
