#include "cli/orders.h"

#include "base/base.h"

#include <stdlib.h>
#include <string.h>

/* A request's prompt and stop texts follow it, in messages of their own. */
typedef struct heading {
    cli_order order;
    sb_llm_request request;
    size_t stop_bytes[SB_LLM_MAX_STOPS];
} heading;

static sb_status broadcast(sb_mesh *mesh, const void *bytes, size_t size) {
    const sb_tensor x = {(void *)bytes, SB_U8, .rank = 1, .shape = {(int64_t)size}, .strides = {1}};
    return sb_broadcast(mesh, &x, 0, NULL);
}

static sb_status broadcast_contents(sb_mesh *mesh, const heading *told) {
    const sb_llm_request *request = &told->request;
    SB_TRY(broadcast(mesh, request->prompt, (size_t)request->prompt_count * sizeof(int32_t)));
    for (int i = 0; i < request->stop_count; i++)
        SB_TRY(broadcast(mesh, request->stops[i], told->stop_bytes[i]));
    return SB_OK;
}

sb_status cli_give_order(sb_mesh *mesh, cli_order order, const sb_llm_request *request) {
    heading told;
    if (!mesh)
        return SB_OK;
    memset(&told, 0, sizeof told);
    told.order = order;
    if (request)
        told.request = *request;
    for (int i = 0; i < told.request.stop_count; i++)
        told.stop_bytes[i] = strlen(told.request.stops[i]) + 1;
    SB_TRY(broadcast(mesh, &told, sizeof told));
    return order == CLI_SUBMIT ? broadcast_contents(mesh, &told) : SB_OK;
}

static sb_status submit(sb_mesh *mesh, sb_llm *llm, heading *told,
                        const sb_llm_sequence **sequence) {
    static char texts[SB_LLM_MAX_STOPS][SB_LLM_MAX_STOP_BYTES + 1];
    static const char *stops[SB_LLM_MAX_STOPS];
    int32_t *prompt = malloc((size_t)told->request.prompt_count * sizeof *prompt);
    for (int i = 0; i < SB_LLM_MAX_STOPS; i++)
        stops[i] = texts[i];
    told->request.prompt = prompt;
    told->request.stops = stops;
    sb_status status = broadcast_contents(mesh, told);
    if (status == SB_OK)
        status = sb_llm_submit(llm, &told->request, sequence);
    free(prompt);
    return status;
}

/* The leader submits only while fewer than a batch are unfinished. */
sb_status cli_follow_orders(sb_mesh *mesh, sb_llm *llm) {
    const sb_llm_sequence *sequences[SB_LLM_MAX_BATCH];
    int count = 0;
    heading told = {0};
    sb_status status = SB_OK;
    while (status == SB_OK && (status = broadcast(mesh, &told, sizeof told)) == SB_OK &&
           told.order != CLI_END) {
        if (told.order == CLI_STEP)
            status = sb_llm_step(llm);
        else if ((status = submit(mesh, llm, &told, &sequences[count])) == SB_OK)
            count++;
        for (int i = count - 1; i >= 0; i--) {
            if (sequences[i]->finish != SB_LLM_UNFINISHED) {
                sb_llm_release(sequences[i]);
                sequences[i] = sequences[--count];
            }
        }
    }
    while (count)
        sb_llm_release(sequences[--count]);
    return status;
}
