/* The text of an answer as its tokens come, up to the first stop text.
 *
 * The text leaves special tokens out. A stop text is looked for in it, and also in the text with
 * the special tokens written out, so that "<|im_end|>\n" can be one. */
#ifndef SB_LLM_ENGINE_ANSWER_H
#define SB_LLM_ENGINE_ANSWER_H

#include "llm/tokenizer/tokenizer.h"

typedef struct llm_answer {
    const sb_tokenizer *tokenizer;
    LLM_LIST(llm_bytes) stops;
    llm_decoder decoder;
    size_t settled; /* the bytes of the text that no stop text can take back */
    bool has_stopped;

    /* The end of the text with special tokens written out, as far as it may yet become a stop text,
     * and for each of its whole bytes, the size of the text before it. */
    llm_decoder tail;
    LLM_LIST(size_t) tail_offsets;
} llm_answer;

/* `answer` starts zeroed. Close it after a failure too. Without a tokenizer there is no text. */
sb_status llm_answer_open(llm_answer *answer, const sb_tokenizer *tokenizer,
                          const char *const *stops, int stop_count);
void llm_answer_close(llm_answer *answer);

/* An end token adds no text, but one that is an added token may still complete a stop text. */
sb_status llm_answer_add(llm_answer *answer, int32_t token, bool is_end_token);

/* Settles all the text that is left. */
sb_status llm_answer_end(llm_answer *answer);

#endif
