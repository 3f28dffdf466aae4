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
    free(answer->tail.text.at);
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

/* A character that is cut short by a special token can no longer be completed. */
static sb_status add_special(llm_answer *answer, int32_t token) {
    const llm_span spelling = spelling_of(answer->tokenizer, token);
    llm_decoder *tail = &answer->tail;
    if (!spelling.size)
        return SB_OK;
    IO_TRY(llm_end_decoding(tail));
    IO_TRY(llm_append(&tail->text, spelling.at, spelling.size));
    tail->whole = tail->text.count;
    return SB_OK;
}

/* The tail's new bytes end as the text's do, from `first` on. Any more of them are a special
 * token's, or stand for a character that it split, and count as being at `first`. */
static sb_status note_offsets(llm_answer *answer, size_t first) {
    const size_t end = answer->decoder.whole;
    while (answer->tail_offsets.count < answer->tail.whole) {
        const size_t left = answer->tail.whole - answer->tail_offsets.count;
        size_t offset = left < end - first ? end - left : first;
        while (offset > first && (answer->decoder.text.at[offset] & 0xc0) == 0x80)
            offset--;
        IO_TRY(LLM_PUSH(&answer->tail_offsets, offset));
    }
    return SB_OK;
}

static size_t offset_in_text(const llm_answer *answer, size_t in_tail) {
    return in_tail < answer->tail.whole ? answer->tail_offsets.at[in_tail] : answer->decoder.whole;
}

static void drop_from_tail(llm_answer *answer, size_t size) {
    llm_decoder *tail = &answer->tail;
    if (!size)
        return;
    tail->text.count -= size;
    answer->tail_offsets.count = tail->whole -= size;
    memmove(tail->text.at, tail->text.at + size, tail->text.count + 1);
    memmove(answer->tail_offsets.at, answer->tail_offsets.at + size, tail->whole * sizeof(size_t));
}

static size_t earlier(size_t a, size_t b) { return a < b ? a : b; }

/* Cuts the text at the first stop text, or else settles it up to what may yet become one. */
static void settle(llm_answer *answer) {
    llm_decoder *decoder = &answer->decoder;
    const llm_decoder *tail = &answer->tail;
    const matches in_text = find_stops(answer, decoder->text.at, answer->settled, decoder->whole),
                  in_tail = find_stops(answer, tail->text.at, 0, tail->whole);
    answer->has_stopped = in_text.whole < decoder->whole || in_tail.whole < tail->whole;
    if (answer->has_stopped) {
        decoder->whole = decoder->text.count =
            earlier(in_text.whole, offset_in_text(answer, in_tail.whole));
        return;
    }
    answer->settled = earlier(in_text.partial, offset_in_text(answer, in_tail.partial));
    drop_from_tail(answer, in_tail.partial);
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
    IO_TRY(decoder->text.count > size_before ? llm_decode(answer->tokenizer, &answer->tail, token)
                                             : add_special(answer, token));
    IO_TRY(note_offsets(answer, whole_before));
    settle(answer);
    return SB_OK;
}

sb_status llm_answer_end(llm_answer *answer) {
    const sb_status status = answer->tokenizer ? llm_end_decoding(&answer->decoder) : SB_OK;
    answer->settled = answer->decoder.whole;
    return status;
}
