#include "llm/engine/choose.h"

#include "llm/engine/processors.h"

#include <math.h>

enum { MOST_ROWS = 32, LIST_BYTES = MOST_ROWS * sizeof(int64_t), LOGITS_OFFSET = 2 * LIST_BYTES };

static llm_mirror part_of(llm_mirror whole, size_t offset) {
    return (llm_mirror){(char *)whole.host + offset, (char *)whole.device + offset};
}

/* The processors run on the host, so they need the logits before any token is drawn. The CPU has
 * nothing to fetch, and saves memory by reading them early too. */
static bool takes_logits_first(const llm_chooser *chooser, const llm_runner *run) {
    return run->device == SB_CPU || llm_has_processors(chooser->generation);
}

sb_status llm_prepare_chooser(llm_chooser *chooser, llm_model *model,
                              const llm_generation_config *generation) {
    llm_runner *run = &model->runner;
    const size_t logit_count = MOST_ROWS * (size_t)model->config.vocabulary;
    llm_mirror *const lists[] = {&chooser->seeds, &chooser->counters, &chooser->temperatures, NULL};
    chooser->generation = generation;
    for (int i = 0; lists[i]; i++)
        IO_TRY(llm_allocate_mirror(run, LIST_BYTES, lists[i]));
    if (llm_has_processors(generation))
        IO_TRY(llm_allocate_mirror(run, logit_count * sizeof(float), &chooser->scores));
    IO_TRY(llm_allocate_mirror(run, LOGITS_OFFSET + logit_count * sizeof(float), &chooser->tokens));
    chooser->logprobs = part_of(chooser->tokens, LIST_BYTES);
    chooser->logits = part_of(chooser->tokens, LOGITS_OFFSET);
    chooser->head_output = chooser->log_softmax = chooser->logits.device;
    if (!takes_logits_first(chooser, run))
        IO_TRY(llm_allocate(run, run->device, logit_count * sizeof(float), &chooser->log_softmax));
    return model->weights.dtype == SB_F32
               ? SB_OK
               : llm_allocate(run, run->device, logit_count * sb_dtype_size(model->weights.dtype),
                              &chooser->head_output);
}

static bool is_drawn(const llm_choice *choice) {
    return choice->position >= choice->sequence->shown.prompt_count;
}

static bool are_drawn_alike(const llm_choice *a, const llm_choice *b) {
    const sb_llm_request *first = &a->sequence->request, *second = &b->sequence->request;
    return is_drawn(a) == is_drawn(b) && first->temperature == second->temperature &&
           first->top_k == second->top_k && first->top_p == second->top_p;
}

/* What some rows that are all drawn are drawn from. */
static sb_tensor find_scores(const llm_chooser *chooser, llm_runner *run, sb_tensor logits,
                             const llm_choice *choices, int64_t first, int64_t count) {
    if (!chooser->scores.host)
        return llm_slice(logits, 0, first, count);
    const int64_t vocabulary = logits.shape[1];
    float *scores = chooser->scores.host;
    for (int64_t row = first; row < first + count; row++) {
        const llm_sequence *sequence = choices[row].sequence;
        llm_process_logits(
            chooser->generation, sequence->tokens, sequence->count, sequence->shown.prompt_count,
            (const float *)chooser->logits.host + row * vocabulary, scores + row * vocabulary);
    }
    logits.data = chooser->scores.device;
    return llm_send(run, scores + first * vocabulary, llm_slice(logits, 0, first, count));
}

/* A token's random number comes from its request's seed and the tokens before it, and from nothing
 * else. */
static sb_tensor find_tokens(const llm_chooser *chooser, llm_runner *run, sb_tensor logits,
                             const llm_choice *choices) {
    const int64_t rows = logits.shape[0];
    for (int64_t row = 0; row < rows; row++) {
        const llm_sequence *sequence = choices[row].sequence;
        ((int64_t *)chooser->seeds.host)[row] = sequence->request.seed;
        ((int64_t *)chooser->counters.host)[row] = llm_sequence_counter(sequence);
        ((int64_t *)chooser->tokens.host)[row] =
            is_drawn(&choices[row]) ? 0 : sequence->tokens[choices[row].position];
    }
    const sb_tensor seeds = LLM_SEND(run, chooser->seeds, SB_I64, rows),
                    counters = LLM_SEND(run, chooser->counters, SB_I64, rows),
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
            LLM_CALL_WITH(run, "sample", attrs,
                          find_scores(chooser, run, logits, choices, first, count),
                          llm_slice(seeds, 0, first, count), llm_slice(counters, 0, first, count),
                          llm_slice(tokens, 0, first, count));
    }
    return LLM_TENSOR(run, tokens.data, SB_I64, rows, 1);
}

/* log_softmax(logits / T)[token]. Dividing by 1 would change nothing. */
static void find_logprobs(const llm_chooser *chooser, llm_runner *run, sb_tensor logits,
                          sb_tensor tokens, const llm_choice *choices) {
    const int64_t rows = logits.shape[0];
    const sb_tensor results = LLM_TENSOR(run, chooser->logprobs.device, SB_F32, rows, 1);
    const sb_tensor all = LLM_TENSOR(run, chooser->log_softmax, SB_F32, rows, logits.shape[1]);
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
        LLM_CALL(run, "div", logits, results, all);
    }
    LLM_CALL(run, "log_softmax", divides ? all : logits, all);
    LLM_CALL_WITH(run, "gather", along_row, all, tokens, results);
}

/* [rows, vocabulary] in f32. As in transformers, they are rounded to the model's dtype first. */
static sb_tensor find_logits(const llm_chooser *chooser, llm_model *model, sb_tensor states) {
    llm_runner *run = &model->runner;
    const int64_t rows = states.shape[0], vocabulary = model->config.vocabulary;
    const sb_tensor output = LLM_TENSOR(run, chooser->head_output, model->weights.dtype, rows,
                                        vocabulary),
                    logits = LLM_TENSOR(run, chooser->logits.device, SB_F32, rows, vocabulary);
    LLM_CALL(run, "linear", states, model->weights.head,
             llm_own_columns(model, LLM_VOCABULARY, output));
    llm_gather_columns(model, LLM_VOCABULARY, output);
    if (output.dtype != SB_F32)
        LLM_CALL(run, "cast", output, logits);
    return logits;
}

/* Adding 1 to an exponent of all ones carries into the sign. Integers raise no floating-point flag,
 * and the compiler vectorises the loop. */
static bool are_finite(const float *values, int64_t count) {
    uint32_t carries = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        carries |= (bits & 0x7f800000) + 0x00800000;
    }
    return !(carries >> 31);
}

/* A sequence that is scored has many rows, and may have failed at an earlier one. */
static bool has_failed(const llm_choice *choice) { return choice->sequence->shown.error; }

static sb_status take_logits(const llm_choice *choice, const float *logits, int64_t vocabulary) {
    if (has_failed(choice))
        return SB_OK;
    if (!are_finite(logits, vocabulary))
        return llm_sequence_fail(choice->sequence, choice->position,
                                 "are not finite: the weights hold NaN or infinity, or a value "
                                 "overflowed in the model");
    XXH3_128bits_update(choice->sequence->logits, logits, (size_t)vocabulary * sizeof *logits);
    return SB_OK;
}

static sb_status take_all_logits(const llm_chooser *chooser, const llm_choice *choices,
                                 sb_tensor logits) {
    const int64_t vocabulary = logits.shape[1];
    for (int64_t row = 0; row < logits.shape[0]; row++)
        IO_TRY(take_logits(&choices[row], (const float *)chooser->logits.host + row * vocabulary,
                           vocabulary));
    return SB_OK;
}

static sb_status take_token(const llm_chooser *chooser, const llm_choice *choices, int64_t row) {
    const llm_choice *choice = &choices[row];
    const float logprob = ((const float *)chooser->logprobs.host)[row];
    if (has_failed(choice))
        return SB_OK;
    if (isnan(logprob))
        return llm_sequence_fail(choice->sequence, choice->position,
                                 "overflow when they are divided by the temperature");
    return llm_sequence_accept(choice->sequence, chooser->generation, choice->position,
                               (int32_t)((const int64_t *)chooser->tokens.host)[row], logprob);
}

static sb_status choose_some(const llm_chooser *chooser, llm_model *model, sb_tensor states,
                             const llm_choice *choices) {
    llm_runner *run = &model->runner;
    const sb_tensor logits = find_logits(chooser, model, states);
    const bool logits_first = takes_logits_first(chooser, run);
    if (logits_first) {
        IO_TRY(llm_receive(run, chooser->logits, sb_tensor_bytes(&logits)));
        IO_TRY(take_all_logits(chooser, choices, logits));
    }
    find_logprobs(chooser, run, logits, find_tokens(chooser, run, logits, choices), choices);
    IO_TRY(llm_receive(run, chooser->tokens,
                       LOGITS_OFFSET + (logits_first ? 0 : sb_tensor_bytes(&logits))));
    if (!logits_first)
        IO_TRY(take_all_logits(chooser, choices, logits));
    for (int64_t row = 0; row < logits.shape[0]; row++)
        IO_TRY(take_token(chooser, choices, row));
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
