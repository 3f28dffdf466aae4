/* The CPU's workspaces for the one-call forms, kept between calls so that steady use allocates
 * nothing. Those of other devices belong to their queues. */
#ifndef SB_RUNTIME_WORKSPACE_H
#define SB_RUNTIME_WORKSPACE_H

#include "base/base.h"

typedef struct sb_workspace {
    struct sb_workspace *next;
    size_t bytes;
    void *memory; /* aligned to a cache line */
} sb_workspace;

sb_status sb_workspace_borrow(size_t bytes, sb_workspace **workspace);
void sb_workspace_return(sb_workspace *workspace);
void sb_workspace_free_idle(void);

#endif
