/* Strided views to send and to receive, all at once.
 *
 * All that can fail on one rank alone happens as they are added, so before the ranks agree. */
#ifndef SB_DIST_EXCHANGE_H
#define SB_DIST_EXCHANGE_H

#include "dist/mesh.h"
#include "dist/views.h"

/* Starts zeroed, but for the options. Release it after a failure too. */
typedef struct dist_exchange {
    const sb_options *options;
    int count, room;
    dist_message *messages;
    sb_tensor *views; /* one that is not contiguous goes through memory of its message's own */
} dist_exchange;

sb_status dist_add_transfer(dist_exchange *exchange, int peer, bool sends, const sb_tensor *view);

/* Copies what has been received to its views. */
sb_status dist_unpack(const dist_exchange *exchange);

/* Moves the messages, and unpacks them. */
sb_status dist_run_exchange(const dist_exchange *exchange, const dist_group *group);

void dist_release_exchange(dist_exchange *exchange);

#endif
