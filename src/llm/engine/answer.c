#include "llm/engine/answer.h"

sb_status llm_answer_open(llm_answer *answer, const sb_tokenizer *tokenizer,
                          const char *const *stops, int stop_count) {
    answer->tokenizer = tokenizer;
    if (stop_count < 0 || stop_count > SB_LLM_MAX_STOPS || (stop_count && !stops))
        return IO_INVALID("a request takes a list of at most %d stop texts", SB_LLM_MAX_STOPS);
    if (stop_count && !tokenizer)
        return IO_INVALID("stop texts need the model's tokenizer.json");
    for (int i = 0; i < stop_count; i++) {
        const llm_span stop = {stops[i], stops[i] ? strlen(stops[i]) : 0};
        if (!stop.size || stop.size > SB_LLM_MAX_STOP_BYTES || llm_check_utf8(stop) != SB_OK)
            return IO_INVALID("a stop text is 1 to %d bytes of UTF-8", SB_LLM_MAX_STOP_BYTES);
        IO_TRY(LLM_PUSH(&answer->stops, (llm_bytes){0}));
        IO_TRY(llm_append(&answer->stops.at[i], stop.at, stop.size));
    }
    return SB_OK;
}

void llm_answer_close(llm_answer *answer) {
    for (size_t i = 0; i < answer->stops.count; i++)
        free(answer->stops.at[i].at);
    free(answer->stops.at);
    free(answer->decoder.text.at);
    free(answer->tail.at);
    free(answer->tail_offsets.at);
}

/* Where the first stop text starts, and where the first one that is cut short by the end does.
 * Either is `end` if there is none. */
typedef struct matches {
    size_t whole, partial;
} matches;

static matches find_stops(const llm_answer *answer, const char *text, size_t from, size_t end) {
    matches found = {end, end};
    for (size_t at = end; at-- > from;) {
        for (size_t i = 0; i < answer->stops.count; i++) {
            const llm_bytes *stop = &answer->stops.at[i];
            const bool fits = stop->count <= end - at;
            if (!memcmp(text + at, stop->at, fits ? stop->count : end - at))
                *(fits ? &found.whole : &found.partial) = at;
        }
    }
    return found;
}

/* Empty unless the token is an added one. */
static llm_span spelling_of(const sb_tokenizer *tokenizer, int32_t token) {
    for (const llm_added_set *set = tokenizer->added; set < tokenizer->added + 2; set++)
        for (size_t i = 0; i < set->tokens.count; i++)
            if (set->tokens.at[i].word.id == token)
                return set->tokens.at[i].word.text;
    return (llm_span){"", 0};
}

/* A special token's bytes are not in the text, so they all have one offset. */
static sb_status extend_tail(llm_answer *answer, llm_span bytes, size_t offset, bool are_in_text) {
    IO_TRY(llm_append(&answer->tail, bytes.at, bytes.size));
    for (size_t i = 0; i < bytes.size; i++)
        IO_TRY(LLM_PUSH(&answer->tail_offsets, are_in_text ? offset + i : offset));
    return SB_OK;
}

static size_t offset_in_text(const llm_answer *answer, size_t in_tail) {
    return in_tail < answer->tail.count ? answer->tail_offsets.at[in_tail] : answer->decoder.whole;
}

static size_t earlier(size_t a, size_t b) { return a < b ? a : b; }

/* Cuts the text at the first stop text, or else settles it up to what may yet become one. */
static void settle(llm_answer *answer) {
    llm_decoder *decoder = &answer->decoder;
    llm_bytes *tail = &answer->tail;
    const matches in_text = find_stops(answer, decoder->text.at, answer->settled, decoder->whole),
                  in_tail = find_stops(answer, tail->at, 0, tail->count);
    answer->has_stopped = in_text.whole < decoder->whole || in_tail.whole < tail->count;
    if (answer->has_stopped) {
        decoder->whole = decoder->text.count =
            earlier(in_text.whole, offset_in_text(answer, in_tail.whole));
        return;
    }
    answer->settled = earlier(in_text.partial, offset_in_text(answer, in_tail.partial));
    answer->tail_offsets.count = tail->count -= in_tail.partial;
    if (!tail->count)
        return;
    memmove(tail->at, tail->at + in_tail.partial, tail->count);
    memmove(answer->tail_offsets.at, answer->tail_offsets.at + in_tail.partial,
            tail->count * sizeof(size_t));
}

sb_status llm_answer_add(llm_answer *answer, int32_t token, bool is_end_token) {
    llm_decoder *decoder = &answer->decoder;
    const size_t size_before = decoder->text.count, whole_before = decoder->whole;
    if (!answer->tokenizer)
        return SB_OK;
    if (!is_end_token)
        IO_TRY(llm_decode(answer->tokenizer, decoder, token));
    if (!answer->stops.count) {
        answer->settled = decoder->whole;
        return SB_OK;
    }
    const bool added_text = decoder->text.count > size_before;
    IO_TRY(extend_tail(
        answer,
        added_text ? (llm_span){decoder->text.at + whole_before, decoder->whole - whole_before}
                   : spelling_of(answer->tokenizer, token),
        whole_before, added_text));
    settle(answer);
    return SB_OK;
}

sb_status llm_answer_end(llm_answer *answer) {
    const sb_status status = answer->tokenizer ? llm_end_decoding(&answer->decoder) : SB_OK;
    answer->settled = answer->decoder.whole;
    return status;
}
