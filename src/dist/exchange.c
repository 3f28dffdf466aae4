#include "dist/exchange.h"

#include <stdlib.h>

static sb_tensor packed_view(const dist_exchange *exchange, int i) {
    const sb_tensor *view = &exchange->views[i];
    return dist_view(exchange->messages[i].bytes, view->dtype, view->rank, view->shape);
}

static bool is_staged(const dist_exchange *exchange, int i) {
    return exchange->messages[i].bytes != exchange->views[i].data;
}

static sb_status make_room(dist_exchange *exchange) {
    const size_t room = 2 * (size_t)exchange->room + 2;
    dist_message *messages = realloc(exchange->messages, room * sizeof *messages);
    exchange->messages = messages ? messages : exchange->messages;
    sb_tensor *views = realloc(exchange->views, room * sizeof *views);
    exchange->views = views ? views : exchange->views;
    if (!messages || !views)
        return DIST_NO_MEMORY;
    exchange->room = (int)room;
    return SB_OK;
}

sb_status dist_add_transfer(dist_exchange *exchange, int peer, bool sends, const sb_tensor *view) {
    const int i = exchange->count;
    if (i == exchange->room)
        SB_TRY(make_room(exchange));
    const size_t size = dist_bytes(view);
    char *bytes = dist_is_contiguous(view) ? view->data : malloc(size);
    if (!bytes && size)
        return DIST_NO_MEMORY;
    exchange->messages[i] = (dist_message){peer, sends, bytes, size, NULL};
    exchange->views[exchange->count++] = *view;
    if (!sends || !is_staged(exchange, i))
        return SB_OK;
    const sb_tensor packed = packed_view(exchange, i);
    return dist_copy(view, &packed, exchange->options);
}

sb_status dist_unpack(const dist_exchange *exchange) {
    for (int i = 0; i < exchange->count; i++) {
        if (!exchange->messages[i].sends && is_staged(exchange, i)) {
            const sb_tensor packed = packed_view(exchange, i);
            SB_TRY(dist_copy(&packed, &exchange->views[i], exchange->options));
        }
    }
    return SB_OK;
}

sb_status dist_run_exchange(const dist_exchange *exchange, const dist_group *group) {
    SB_TRY(dist_move(group, exchange->messages, exchange->count, true));
    return dist_unpack(exchange);
}

void dist_release_exchange(dist_exchange *exchange) {
    for (int i = 0; i < exchange->count; i++)
        if (is_staged(exchange, i))
            free(exchange->messages[i].bytes);
    free(exchange->messages);
    free(exchange->views);
}
