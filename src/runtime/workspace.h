/* Workspaces for the one-call forms, kept between calls so that steady use allocates nothing. */
#ifndef SB_RUNTIME_WORKSPACE_H
#define SB_RUNTIME_WORKSPACE_H

#include "base/base.h"

typedef struct sb_workspace {
    struct sb_workspace *next;
    size_t bytes;
    _Alignas(SB_CACHE_LINE) char memory[];
} sb_workspace;

/* NULL, with the message set, if there is no memory. */
sb_workspace *sb_workspace_borrow(size_t bytes);
void sb_workspace_return(sb_workspace *workspace);
void sb_workspace_free_idle(void);

#endif
