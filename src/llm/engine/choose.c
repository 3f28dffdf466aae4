#include "llm/engine/choose.h"

enum { MOST_ROWS = 32 };

sb_status llm_prepare_chooser(llm_chooser *chooser, llm_model *model) {
    llm_twin *const lists[] = {&chooser->seeds,        &chooser->positions, &chooser->tokens,
                               &chooser->temperatures, &chooser->logprobs,  NULL};
    for (int i = 0; lists[i]; i++)
        IO_TRY(llm_allocate_twin(&model->runner, MOST_ROWS * sizeof(int64_t), lists[i]));
    return llm_allocate_twin(&model->runner,
                             MOST_ROWS * (size_t)model->config.vocabulary * sizeof(float),
                             &chooser->logits);
}

static bool is_drawn(const llm_choice *choice) {
    return choice->position >= choice->sequence->shown.prompt_count;
}

static bool are_drawn_alike(const llm_choice *a, const llm_choice *b) {
    const sb_llm_request *first = &a->sequence->request, *second = &b->sequence->request;
    return is_drawn(a) == is_drawn(b) && first->temperature == second->temperature &&
           first->top_k == second->top_k && first->top_p == second->top_p;
}

/* A token's random number comes from its request's seed and its position, and from nothing else. */
static sb_tensor find_tokens(const llm_chooser *chooser, llm_runner *run, sb_tensor logits,
                             const llm_choice *choices) {
    const int64_t rows = logits.shape[0];
    for (int64_t row = 0; row < rows; row++) {
        const llm_sequence *sequence = choices[row].sequence;
        ((int64_t *)chooser->seeds.host)[row] = sequence->request.seed;
        ((int64_t *)chooser->positions.host)[row] = choices[row].position;
        ((int64_t *)chooser->tokens.host)[row] =
            is_drawn(&choices[row]) ? 0 : sequence->tokens[choices[row].position];
    }
    const sb_tensor seeds = LLM_SEND(run, chooser->seeds, SB_I64, rows),
                    positions = LLM_SEND(run, chooser->positions, SB_I64, rows),
                    tokens = LLM_SEND(run, chooser->tokens, SB_I64, rows);
    for (int64_t first = 0, count; first < rows; first += count) {
        for (count = 1;
             first + count < rows && are_drawn_alike(&choices[first], &choices[first + count]);)
            count++;
        const sb_llm_request *request = &choices[first].sequence->request;
        const sb_attr attrs[] = {sb_attr_scalar("temperature", request->temperature),
                                 sb_attr_scalar("top_k", (double)request->top_k),
                                 sb_attr_scalar("top_p", request->top_p)};
        if (is_drawn(&choices[first]))
            LLM_CALL_WITH(run, "sample", attrs, llm_slice(logits, 0, first, count),
                          llm_slice(seeds, 0, first, count), llm_slice(positions, 0, first, count),
                          llm_slice(tokens, 0, first, count));
    }
    return LLM_TENSOR(run, tokens.data, SB_I64, rows, 1);
}

/* log_softmax(logits / T)[token], in place of the logits. Dividing by 1 would change nothing. */
static void find_logprobs(const llm_chooser *chooser, llm_runner *run, sb_tensor logits,
                          sb_tensor tokens, const llm_choice *choices) {
    const int64_t rows = logits.shape[0];
    const sb_tensor results = LLM_TENSOR(run, chooser->logprobs.device, SB_F32, rows, 1);
    const sb_attr along_row[] = {sb_attr_int("axis", 1)};
    double *temperatures = chooser->temperatures.host;
    bool divides = false;
    for (int64_t row = 0; row < rows; row++) {
        const double given = choices[row].sequence->request.temperature;
        temperatures[row] = given == 0 ? 1 : given;
        divides |= temperatures[row] != 1;
    }
    if (divides) {
        LLM_CALL(run, "cast", LLM_SEND(run, chooser->temperatures, SB_F64, rows, 1), results);
        LLM_CALL(run, "div", logits, results, logits);
    }
    LLM_CALL(run, "log_softmax", logits, logits);
    LLM_CALL_WITH(run, "gather", along_row, logits, tokens, results);
}

static sb_status choose_some(const llm_chooser *chooser, llm_model *model, sb_tensor states,
                             const llm_choice *choices) {
    llm_runner *run = &model->runner;
    const int64_t rows = states.shape[0], vocabulary = model->config.vocabulary;
    const sb_tensor logits = LLM_TENSOR(run, chooser->logits.device, SB_F32, rows, vocabulary);
    LLM_CALL(run, "linear", states, model->weights.head,
             llm_own_columns(model, LLM_VOCABULARY, logits));
    llm_gather_columns(model, LLM_VOCABULARY, logits);
    IO_TRY(llm_receive(run, chooser->logits, sb_tensor_bytes(&logits)));
    for (int64_t row = 0; row < rows; row++)
        XXH3_128bits_update(choices[row].sequence->logits,
                            (const float *)chooser->logits.host + row * vocabulary,
                            (size_t)vocabulary * sizeof(float));
    find_logprobs(chooser, run, logits, find_tokens(chooser, run, logits, choices), choices);
    IO_TRY(llm_receive(run, chooser->tokens, (size_t)rows * sizeof(int64_t)));
    IO_TRY(llm_receive(run, chooser->logprobs, (size_t)rows * sizeof(float)));
    for (int64_t row = 0; row < rows; row++)
        IO_TRY(llm_sequence_accept(choices[row].sequence, &model->config, choices[row].position,
                                   (int32_t)((const int64_t *)chooser->tokens.host)[row],
                                   ((const float *)chooser->logprobs.host)[row]));
    return SB_OK;
}

sb_status llm_choose(const llm_chooser *chooser, llm_model *model, sb_tensor states,
                     const llm_choice *choices) {
    sb_status status = SB_OK;
    sb_range_push("logits");
    for (int64_t first = 0; first < states.shape[0] && status == SB_OK; first += MOST_ROWS)
        status =
            choose_some(chooser, model,
                        llm_slice(states, 0, first, llm_least(states.shape[0] - first, MOST_ROWS)),
                        choices + first);
    sb_range_pop();
    return status == SB_OK ? llm_wait(&model->runner) : status;
}
