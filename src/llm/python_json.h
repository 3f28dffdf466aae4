/* Python writes a model's files, and its JSON has numbers that Jansson does not take. */
#ifndef SB_LLM_PYTHON_JSON_H
#define SB_LLM_PYTHON_JSON_H

#include "llm/list.h"

/* Writes the text again, on the same lines, if it has such a number; otherwise `plain` stays empty.
 * An integer too long for 64 bits becomes a real. Infinity, -Infinity and NaN become objects such
 * as {"__float__": "NaN"}, as transformers 5 saves them, so a key that is read refuses them. */
sb_status llm_respell_python_json(const char *text, size_t size, llm_bytes *plain);

#endif
