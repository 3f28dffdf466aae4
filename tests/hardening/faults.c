/* faults SCENE [MODEL]: fails the Nth allocation or thread creation of a job, for every N, each in
 * a new process. The job must end in an error that says so, or cope; a retry must give the usual
 * bits; and no block may be left. It replaces glibc's functions, so it sees other libraries' calls
 * too. */
#include "base/thresholds.h"
#include "hardening/scenes.h"
#include "samebits_llm.h"

#include <dlfcn.h>
#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_long countdown = -1, live_blocks;
static atomic_bool has_failed, json_has_failed;

static bool fails_now(void) {
    if (countdown < 0 || atomic_fetch_sub(&countdown, 1) != 0)
        return false;
    errno = ENOMEM;
    has_failed = true;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t bytes), *__libc_calloc(size_t count, size_t bytes),
    *__libc_realloc(void *block, size_t bytes), __libc_free(void *block);

static void *counted(void *block, bool is_new) {
    live_blocks += block && is_new;
    return block;
}

SB_API void *malloc(size_t bytes) {
    return fails_now() ? NULL : counted(__libc_malloc(bytes), true);
}

SB_API void *calloc(size_t count, size_t bytes) {
    return fails_now() ? NULL : counted(__libc_calloc(count, bytes), true);
}

SB_API void *realloc(void *block, size_t bytes) {
    return fails_now() ? NULL : counted(__libc_realloc(block, bytes), !block);
}

SB_API void free(void *block) {
    live_blocks -= block != NULL;
    __libc_free(block);
}

static int (*create_thread)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

SB_API int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    return fails_now() ? EAGAIN : create_thread(thread, attributes, start, argument);
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

/* Jansson's lexer drops a character when it cannot grow its buffer, and notices only if the next
 * allocation fails too. So for Jansson, memory stays short until the job ends. */
static void *allocate_for_json(size_t bytes) {
    void *block = json_has_failed ? NULL : malloc(bytes);
    if (!block) {
        json_has_failed = true;
        errno = ENOMEM;
    }
    return block;
}

static const char *model;

static sb_status play_model(char digest[33]) {
    static const char prompt[] = "in the e\xcc\x81nd<|end|>";
    sb_llm *llm;
    const sb_llm_sequence *sequence = NULL;
    int32_t *ids = NULL;
    sb_llm_request request = SB_LLM_REQUEST_INIT;
    SB_TRY(sb_llm_open(&llm, model, NULL, NULL));
    sb_status status =
        sb_tokenize(sb_llm_tokenizer(llm), prompt, strlen(prompt), 1, &ids, &request.prompt_count);
    request.prompt = ids;
    request.max_tokens = 3;
    request.scores_prompt = request.stop_count = 1;
    request.stops = (const char *[]){"never"};
    if (status == SB_OK)
        status = sb_llm_submit(llm, &request, &sequence);
    while (status == SB_OK && !sequence->finish)
        status = sb_llm_step(llm);
    if (status == SB_OK)
        memcpy(digest, sequence->digest, sizeof sequence->digest);
    sb_llm_release(sequence);
    sb_llm_close(llm);
    free(ids);
    return status;
}

/* Shared with the children. */
typedef struct outcome {
    bool has_failed;
    sb_status status, retried;
    char digests[2][33], message[SB_MESSAGE_BYTES];
    long live_blocks;
} outcome;

/* False if the child did not end in peace. */
static bool play_apart(const scene *chosen, long failing, outcome *seen) {
    int ending = -1;
    *seen = (outcome){0};
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        countdown = failing;
        seen->status = chosen->play(seen->digests[0]);
        countdown = -1;
        json_has_failed = false;
        seen->has_failed = has_failed;
        snprintf(seen->message, sizeof seen->message, "%s", sb_last_error());
        seen->retried = chosen->play(seen->digests[1]);
        sb_cache_clear();
        seen->live_blocks = live_blocks;
        _exit(0);
    }
    return waitpid(child, &ending, 0) == child && ending == 0;
}

static const char *flaw_in(const outcome *seen, const outcome *usual) {
    const bool is_named = (seen->status == SB_ERROR_MEMORY && strstr(seen->message, "memory")) ||
                          (seen->status == SB_ERROR_SYSTEM && strstr(seen->message, "thread"));
    if (seen->status != SB_OK && !is_named)
        return "the error does not name the cause";
    if (seen->status == SB_OK && strcmp(seen->digests[0], usual->digests[0]) != 0)
        return "it went on, to other bits";
    if (seen->retried != SB_OK || strcmp(seen->digests[1], usual->digests[0]) != 0)
        return "the retry gave other bits";
    return seen->live_blocks > usual->live_blocks ? "it leaked" : NULL;
}

int main(int argc, char **argv) {
    scene chosen = {"model", play_model};
    for (int i = 0; argc > 1 && i < SCENE_COUNT; i++)
        chosen = strcmp(argv[1], scenes[i].name) ? chosen : scenes[i];
    model = argv[argc - 1];
    const void *found = dlsym(RTLD_NEXT, "pthread_create");
    memcpy(&create_thread, &found, sizeof found);
    json_set_alloc_funcs(allocate_for_json, free);
    setvbuf(stdout, NULL, _IONBF, 0);
    sb_set(SB_SCOPE_PROCESS, SB_SETTING_THREADS, 3);
    sb_cycles_per_worker = chosen.play == play_model ? sb_cycles_per_worker : 100;

    outcome *seen =
        mmap(NULL, sizeof *seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (seen == MAP_FAILED || !play_apart(&chosen, -1, seen) || seen->status != SB_OK) {
        printf("FAIL without a fault: %s\n", seen == MAP_FAILED ? "mmap" : seen->message);
        return 1;
    }
    const outcome usual = *seen;
    long failing = 0, errors = 0, flaws = 0;
    for (;; failing++) {
        const char *flaw =
            play_apart(&chosen, failing, seen) ? flaw_in(seen, &usual) : "it crashed";
        if (flaw && flaws++ < 20)
            printf("FAIL at %ld: %s; status %d, '%s'\n", failing, flaw, seen->status,
                   seen->message);
        if (!flaw && !seen->has_failed)
            break;
        errors += seen->status != SB_OK;
    }
    printf("%s: %ld faults, %ld errors, %ld flaws\n", chosen.name, failing, errors, flaws);
    return flaws || !errors;
}
