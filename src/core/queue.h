/* The queues of devices other than the CPU: lending them, waiting for them, and their workspaces.
 */
#ifndef SB_CORE_QUEUE_H
#define SB_CORE_QUEUE_H

#include "core/driver.h"

/* Lends one of the library's own queues, of a device that is open. */
sb_status sb_queue_take(const sb_driver *driver, sb_device device, sb_queue **queue);

/* Makes a queue of the caller's handle. */
sb_status sb_queue_wrap(const sb_driver *driver, sb_device device, void *handle, sb_queue **queue);

/* For a queue of either kind that has been waited for, or NULL. */
void sb_queue_give_back(sb_queue *queue);

/* Closes the queues that are not lent, and so frees their workspaces. */
void sb_queue_close_idle(void);

/* Waits for the queue's work, and reports a bad index in it. */
sb_status sb_queue_wait(sb_queue *queue);

/* Waits, and gives the queue back. A failure of its work came first, so it replaces `status`. */
sb_status sb_queue_finish(sb_queue *queue, sb_status status);

/* Comes before each task on a queue of the caller's. It reports a bad index that has been found. */
sb_status sb_queue_observe(sb_queue *queue);

/* Fails if the caller is capturing the queue. `what` is the work that a capture cannot hold. */
sb_status sb_queue_check_not_captured(const sb_queue *queue, const char *what);

/* A workspace for the work that is queued between these two calls. Neither waits. */
sb_status sb_queue_borrow(sb_queue *queue, size_t bytes, void **workspace);
void sb_queue_return(sb_queue *queue, void *workspace);

/* Queues a copy to or within the device, which is skipped after a bad index. */
sb_status sb_queue_copy(sb_queue *queue, sb_direction direction, void *to, const void *from,
                        size_t bytes);

/* Copies and waits. The queue must not have checked any indices since its last wait. */
sb_status sb_queue_copy_now(sb_queue *queue, sb_direction direction, void *to, const void *from,
                            size_t bytes);

#endif
