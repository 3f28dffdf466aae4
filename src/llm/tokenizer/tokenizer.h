/* Byte-level BPE, as tokenizer.json and the files beside it describe it. Text goes through these in
 * turn:
 *
 *     added tokens -> normaliser -> added tokens that are normalised -> splitters -> merges
 *
 * and the post-processor puts ids around the result. */
#ifndef SB_LLM_TOKENIZER_TOKENIZER_H
#define SB_LLM_TOKENIZER_TOKENIZER_H

#include "llm/folder.h"
#include "samebits_llm.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { LLM_MOST_TOKENS = 1 << 22, LLM_MOST_STAGES = 16, LLM_NO_TOKEN = -1 };

typedef struct llm_span {
    const char *at;
    size_t size;
} llm_span;

/* As strcmp, but the shorter is always the less. */
static inline int llm_compare_spans(llm_span a, llm_span b) {
    return a.size != b.size ? (a.size > b.size) - (a.size < b.size) : memcmp(a.at, b.at, a.size);
}

/* ---- vocabulary.c ---- */

typedef struct llm_spelling {
    uint32_t offset, size;
} llm_spelling;

typedef struct llm_merge {
    int32_t left, right, rank, result;
} llm_merge;

typedef struct llm_word {
    llm_span text;
    int32_t id;
} llm_word;

typedef struct llm_vocabulary {
    llm_bytes bytes;
    LLM_LIST(llm_spelling) spellings; /* by id; of no size for a special or unused one */
    int32_t of_byte[256];
    int32_t unknown; /* for a byte without a token, which is otherwise dropped */
    bool fuses_unknown;
    LLM_LIST(llm_merge) merges; /* by left, and then right */
    uint32_t *first_merge;      /* of each left id, and one past the last */
    LLM_LIST(llm_word) words;   /* under ignore_merges, the tokens in order of their text */
    llm_bytes word_bytes;
} llm_vocabulary;

sb_status llm_read_id(const json_t *value, int32_t *id);
sb_status llm_read_vocabulary(llm_vocabulary *vocabulary, const json_t *model);

/* Sets the bytes that an id decodes to. */
sb_status llm_spell(llm_vocabulary *vocabulary, int32_t id, llm_span bytes);
void llm_free_vocabulary(llm_vocabulary *vocabulary);

/* Orders llm_words, and anything that starts with one. */
int llm_order_words(const void *first, const void *second);

/* ---- merge.c ---- */

/* Starts zeroed, and serves many words. */
typedef struct llm_merger {
    LLM_LIST(struct llm_symbol) symbols;
    LLM_LIST(uint64_t) heap;
} llm_merger;

sb_status llm_merge_word(const llm_vocabulary *vocabulary, llm_merger *merger, llm_span word,
                         llm_ids *ids);

/* ---- added.c ---- */

typedef struct llm_added {
    llm_word word; /* owns its text */
    bool is_special, single_word, strips_left, strips_right;
} llm_added;

typedef struct llm_added_set {
    LLM_LIST(llm_added) tokens; /* in order of their text */
    LLM_LIST(size_t) sizes;     /* the distinct ones, rising */
    bool starts[256];
} llm_added_set;

/* `vocab` is the model's, and `batches` holds lists of added tokens, which are added in turn. */
sb_status llm_read_added(sb_tokenizer *tokenizer, const json_t *vocab, const json_t *batches);
void llm_free_added(llm_added_set *set);

/* ---- search.c ---- */

/* The offsets start at zero. */
typedef struct llm_added_search {
    const llm_added_set *set;
    llm_span text;
    bool skips_special, is_version_2;
    size_t next;       /* where the next token may start */
    size_t done;       /* the end of the last token, with the spaces that it stripped */
    size_t spaces_end; /* the end of the last run of spaces that was stripped */
} llm_added_search;

/* The next token, leftmost and then longest, and the text between the last one and it. At the end
 * it gives LLM_NO_TOKEN, and the rest of the text. */
int32_t llm_next_added(llm_added_search *search, llm_span *between);

/* ---- normalize.c ---- */

sb_status llm_read_normalizer(sb_tokenizer *tokenizer, const json_t *stage);

/* `*text` stays as it is, or comes to lie in `room`. */
sb_status llm_normalize(const sb_tokenizer *tokenizer, llm_span *text, llm_bytes *room);

/* ---- unicode.c ---- */

/* The character by which to classify this one. It is itself, unless it is newer than Unicode 14. */
int32_t llm_stand_in(int32_t character);

/* `*text` stays as it is, or comes to lie in `room`. Each character keeps its offset. */
sb_status llm_put_stand_ins(llm_span *text, llm_bytes *room);

/* ---- pattern.c ---- */

/* Appends the pattern for PCRE2, with its options UTF, UCP and MULTILINE. A pattern that is not
 * Oniguruma's is fancy-regex's. */
sb_status llm_translate_pattern(const char *pattern, bool is_oniguruma, llm_bytes *translated);

/* ---- split.c ---- */

typedef struct llm_splitter {
    pcre2_code *pattern; /* NULL keeps the text whole */
    bool is_literal, drops_matches, drops_gaps, adds_space;
} llm_splitter;

/* The first reads a piece_normalizer, and must come before any other. */
sb_status llm_read_piece_normalizer(sb_tokenizer *tokenizer, const json_t *stage);
sb_status llm_read_splitter(sb_tokenizer *tokenizer, const json_t *stage);

typedef sb_status llm_word_taker(void *context, llm_span word);
sb_status llm_split(const sb_tokenizer *tokenizer, llm_span text, llm_word_taker *take,
                    void *context);

/* ---- decode.c ---- */

/* Turns tokens into text as they come. Starts zeroed; free() releases `text.at`. */
typedef struct llm_decoder {
    llm_bytes text;
    size_t whole; /* the bytes after these start a character that may yet be completed */
} llm_decoder;

sb_status llm_decode(const sb_tokenizer *tokenizer, llm_decoder *decoder, int32_t id);
sb_status llm_end_decoding(llm_decoder *decoder);

/* Fails with the place of the first byte that is not UTF-8. */
sb_status llm_check_utf8(llm_span text);

struct sb_tokenizer {
    llm_vocabulary vocabulary;
    llm_added_set added[2]; /* found before the normaliser, and after it */
    bool is_version_2;
    bool splits_special_tokens; /* Their text is then taken for ordinary text. */
    bool normalizes, composes, folds_variants;
    int splitter_count;
    bool ends_in_bytes; /* the last splitter is ByteLevel */
    llm_splitter splitters[LLM_MOST_STAGES];
    llm_ids before, after;
};

sb_status llm_open_tokenizer(sb_tokenizer **tokenizer, const llm_path *folder);

#endif
