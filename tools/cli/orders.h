/* Under --tp, only the leader reads prompts. It tells the other ranks what it does to the model. */
#ifndef SB_CLI_ORDERS_H
#define SB_CLI_ORDERS_H

#include "cli/ranks.h"
#include "samebits_llm.h"

typedef enum cli_order { CLI_SUBMIT, CLI_STEP, CLI_END } cli_order;

/* Does nothing without a mesh. `request` goes with CLI_SUBMIT. */
sb_status cli_give_order(sb_mesh *mesh, cli_order order, const sb_llm_request *request);

/* Carries out the leader's orders, up to CLI_END. */
sb_status cli_follow_orders(sb_mesh *mesh, sb_llm *llm);

#endif
