/* transformers does not use tokenizer.json as it stands. The files beside it name a class, which
 * may replace the file's stages, and they add tokens. This follows transformers 5's AutoTokenizer.
 */
#ifndef SB_LLM_TOKENIZER_SOURCES_H
#define SB_LLM_TOKENIZER_SOURCES_H

#include "llm/folder.h"

/* The files that describe a tokenizer. Each is an object, which is empty if the file is absent. The
 * two that added_tokens_decoder has superseded are NULL where the options have that key. */
typedef struct llm_sources {
    const llm_path *folder;
    json_t *tokenizer;      /* tokenizer.json */
    json_t *options;        /* tokenizer_config.json */
    json_t *special_tokens; /* special_tokens_map.json */
    json_t *added_tokens;   /* added_tokens.json */
    json_t *model;          /* config.json */
} llm_sources;

/* ---- classes.c ---- */

typedef struct llm_tokenizer_class {
    const char *name;
    bool rebuilds; /* It keeps only the vocabulary, the merges and the post-processor. */
    bool uses_nfc, drops_post_processor;
    bool resets_special_tokens; /* They lose lstrip, rstrip, single_word and normalized. */
    const char *pattern;        /* for a Split before ByteLevel, or NULL for ByteLevel's own */
    const char *bos_token, *eos_token, *unk_token, *pad_token; /* unless the files name others */
} llm_tokenizer_class;

/* Finds the class, and writes its stages into `sources->tokenizer`. */
sb_status llm_apply_class(const llm_sources *sources, const llm_tokenizer_class **found);

/* ---- special.c ---- */

/* Appends to `batches` a list of added tokens, in tokenizer.json's form, for each time that
 * transformers adds some. It changes the sources as it merges them. */
sb_status llm_gather_added(const llm_sources *sources, const llm_tokenizer_class *kind,
                           json_t *batches);

#endif
