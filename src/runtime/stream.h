/* What a stream offers the rest of the runtime. */
#ifndef SB_RUNTIME_STREAM_H
#define SB_RUNTIME_STREAM_H

#include "runtime/dispatch.h"

enum { SB_TASK_BYTES = 416 };

typedef sb_status sb_stream_task(const void *arguments, const sb_dispatch *dispatch);

/* Copies the arguments. The task is called exactly once, even if the stream refuses it, as one
 * that is capturing does. */
sb_status sb_stream_submit(sb_stream *stream, sb_stream_task *task, const void *arguments,
                           size_t bytes, sb_entry entry);

/* Hands the stream a graph to collect its work in, or takes that graph back. */
sb_status sb_stream_start_capture(sb_stream *stream, sb_graph *graph);
sb_status sb_stream_take_capture(sb_stream *stream, sb_graph **graph);

/* The graph that the stream is capturing, with the stream locked. Otherwise NULL, and no lock. */
sb_graph *sb_stream_lock_capture(sb_stream *stream);
void sb_stream_unlock_capture(sb_stream *stream);

/* Of a locked stream. */
int sb_stream_thread_limit(const sb_stream *stream);

sb_device sb_stream_device(const sb_stream *stream);

#endif
