/* generate MODEL PROMPT...: continues the prompts together. Link with libsamebits_llm. */
#include <samebits_llm.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PROMPTS = 16 };

static void check(sb_status status) {
    if (status != SB_OK) {
        fprintf(stderr, "%s\n", sb_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    const sb_llm_sequence *sequences[MOST_PROMPTS];
    const int count = argc - 2;
    if (count < 1 || count > MOST_PROMPTS) {
        fprintf(stderr, "usage: generate MODEL PROMPT..., with at most %d\n", MOST_PROMPTS);
        return 2;
    }
    sb_llm *llm;
    check(sb_llm_open(&llm, argv[1], NULL, NULL));

    for (int i = 0; i < count; i++) {
        const char *text = argv[2 + i];
        sb_llm_request request = SB_LLM_REQUEST_INIT;
        int32_t *ids;
        check(
            sb_tokenize(sb_llm_tokenizer(llm), text, strlen(text), 1, &ids, &request.prompt_count));
        request.prompt = ids;
        request.max_tokens = 20;
        request.temperature = 0.7;
        request.seed = 1;
        check(sb_llm_submit(llm, &request, &sequences[i]));
        free(ids);
    }
    while (sb_llm_describe(llm)->unfinished)
        check(sb_llm_step(llm)); /* after each step, a sequence's text may have grown */

    for (int i = 0; i < count; i++) {
        printf("%s%s\ndigest %s\n", argv[2 + i], sequences[i]->text, sequences[i]->digest);
        sb_llm_release(sequences[i]);
    }
    sb_llm_close(llm);
    return 0;
}
