#include "cli/serve.h"

#include "base/base.h"
#include "cli/orders.h"

#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

const cli_option
    cli_option_temperature = {"temperature", 0, "T",
                              "divides the logits (default 0: greedy, and scored as with 1)"},
    cli_option_model_dtype = {"dtype", 0, "f32|bf16",
                              "of the activations (default: as the checkpoint)"},
    cli_option_batch = {"batch", 0, "N", "the most prompts that run at once (default 16)"},
    cli_option_prefill_chunk = {"prefill-chunk", 0, "N",
                                "the most prompt tokens in one step (default 512)"},
    cli_option_cache_tokens = {"cache-tokens", 0, "N",
                               "the most tokens in the KV cache (default: half the memory)"},
    cli_option_no_reuse = {"no-prefix-reuse", 0, NULL,
                           "compute a start that prompts share for each of them"},
    cli_option_tp = {"tp", 0, "N", "under mpirun -n N: split the model over the ranks"};

/* Results are printed in order, so those behind a slow prompt are held. Reading pauses at this
 * many, which is enough to keep the largest batch full. */
enum { MOST_PENDING = 2 * SB_LLM_MAX_BATCH };

/* A prompt whose result has not been printed yet. It has a sequence, or else a failure. */
typedef struct pending {
    const sb_llm_sequence *sequence;
    json_t *failure;
    long line_number;
    size_t printed;
    STAILQ_ENTRY(pending) link;
} pending;

typedef struct server {
    cli_service service;
    cli_prompts prompts;
    sb_llm_options options;
    sb_llm *llm;
    bool as_json, has_read_all, shows_progress;
    long read, done;
    double began, shown_at;
    STAILQ_HEAD(, pending) queue;
} server;

json_t *cli_floats_json(const float *values, int64_t count) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        list = io_json_append(list, isfinite(values[i]) ? json_real(values[i]) : json_null());
    return list;
}

static cli_exit read_options(const cli_arguments *arguments, server *self) {
    const char *dtype = cli_value(arguments, &cli_option_model_dtype);
    double *temperature = &self->service.defaults.temperature;
    sb_dtype parsed = SB_F32;
    if (dtype &&
        (sb_dtype_parse(dtype, &parsed) != SB_OK || (parsed != SB_F32 && parsed != SB_BF16)))
        return CLI_FAIL(CLI_USAGE, "--dtype: '%s' is neither f32 nor bf16", dtype);
    self->options.dtype = dtype ? (int)parsed : SB_INHERIT;
    self->options.reads_sequence_errors = true;
    self->options.ignores_generation_config = self->service.ignores_generation_config;
    self->options.reuses_prefixes = !cli_value(arguments, &cli_option_no_reuse);
    CLI_TRY(cli_number(arguments, &cli_option_temperature, 0, 1e30, temperature));
    CLI_TRY(cli_count(arguments, &cli_option_batch, SB_LLM_MAX_BATCH, &self->options.batch));
    CLI_TRY(cli_count(arguments, &cli_option_prefill_chunk, SB_LLM_MAX_CHUNK,
                      &self->options.prefill_chunk));
    return cli_integer(arguments, &cli_option_cache_tokens, 1, INT32_MAX,
                       &self->options.cache_tokens);
}

static void clear_progress(server *self) {
    if (self->shown_at > self->began)
        fputs("\r\033[K", stderr);
}

static void show_progress(server *self) {
    const sb_llm_info *info = sb_llm_describe(self->llm);
    const double now = sb_clock();
    if (!self->shows_progress || now < self->shown_at + 0.5)
        return;
    self->shown_at = now;
    fprintf(stderr, "\r%ld prompts done, %lld tokens at %.0f a second\033[K", self->done,
            (long long)info->computed_tokens, (double)info->computed_tokens / (now - self->began));
}

/* Prompts are read only as the engine has room for them, so a file may be of any length. */
static cli_exit submit_next(server *self) {
    cli_prompt prompt = {.request = self->service.defaults};
    sb_status status;
    if ((self->has_read_all =
             !cli_next_prompt(&self->prompts, sb_llm_tokenizer(self->llm), &prompt, &status)))
        return CLI_SUCCESS;
    pending *added = calloc(1, sizeof *added);
    if (added) {
        added->line_number = prompt.line_number;
        STAILQ_INSERT_TAIL(&self->queue, added, link);
        self->read++;
    }
    cli_exit code = added ? CLI_SUCCESS : CLI_FAIL(CLI_FAILURE, "out of memory");
    if (added && status == SB_OK &&
        sb_llm_submit(self->llm, &prompt.request, &added->sequence) == SB_OK) {
        code = cli_check(cli_give_order(self->options.mesh, CLI_SUBMIT, &prompt.request));
    } else if (added) {
        clear_progress(self);
        added->failure = cli_fail_prompt(&self->prompts, prompt.line_number);
    }
    cli_release_prompt(&prompt);
    return code;
}

static void drop_first(server *self) {
    pending *first = STAILQ_FIRST(&self->queue);
    STAILQ_REMOVE_HEAD(&self->queue, link);
    sb_llm_release(first->sequence);
    json_decref(first->failure);
    free(first);
    self->done++;
}

static cli_exit print_ready(server *self) {
    for (pending *first; (first = STAILQ_FIRST(&self->queue)); drop_first(self)) {
        const sb_llm_sequence *sequence = first->sequence;
        const bool is_done = !sequence || sequence->finish != SB_LLM_UNFINISHED;
        if (is_done)
            clear_progress(self);
        if (!self->as_json && sequence)
            self->service.print(sequence, &first->printed);
        if (sequence && sequence->error) {
            sb_fail(SB_ERROR_INVALID, "%s", sequence->error);
            first->failure = cli_fail_prompt(&self->prompts, first->line_number);
        }
        if (self->as_json && is_done)
            CLI_TRY(cli_print_exact_json(sequence && !sequence->error
                                             ? self->service.as_json(sequence)
                                             : json_incref(first->failure)));
        if (!is_done)
            break;
    }
    return fflush(stdout) ? CLI_FAILURE : CLI_SUCCESS;
}

static cli_exit join_ranks(const cli_arguments *arguments, sb_mesh **mesh) {
    int wanted = 1;
    CLI_TRY(cli_count(arguments, &cli_option_tp, INT32_MAX, &wanted));
    if (!cli_value(arguments, &cli_option_tp) || (wanted == 1 && !getenv("OMPI_COMM_WORLD_SIZE")))
        return CLI_SUCCESS;
    CLI_TRY(cli_join_ranks(mesh));
    const int size = sb_mesh_describe(*mesh)->size;
    if (size != wanted)
        return CLI_FAIL(CLI_USAGE, "--tp %d needs 'mpirun -n %d', but the job has %d rank%s",
                        wanted, wanted, size, size == 1 ? "" : "s");
    return CLI_SUCCESS;
}

static cli_exit serve(const cli_arguments *arguments, server *self) {
    sb_options settings;
    CLI_TRY(join_ranks(arguments, &self->options.mesh));
    sb_mesh *mesh = self->options.mesh;
    CLI_TRY(read_options(arguments, self));
    if (cli_leads(mesh))
        CLI_TRY(cli_open_prompts(arguments, &self->prompts));
    CLI_TRY(cli_settings(arguments, &settings));
    if (mesh)
        CLI_TRY(cli_impose(&settings));
    CLI_TRY(cli_check(sb_llm_open(&self->llm, arguments->operands[0], &self->options, &settings)));
    const sb_llm_info *info = sb_llm_describe(self->llm);
    if (self->service.generates && info->cannot_generate)
        return CLI_FAIL(CLI_FAILURE, "%s", info->cannot_generate);
    if (!cli_leads(mesh))
        return cli_check(cli_follow_orders(mesh, self->llm));
    self->shows_progress = isatty(STDERR_FILENO) &&
                           (self->as_json || !self->service.generates || !isatty(STDOUT_FILENO));
    self->shown_at = self->began = sb_clock();
    while (!self->has_read_all || info->unfinished) {
        if (!self->has_read_all && info->unfinished < self->options.batch &&
            self->read - self->done < MOST_PENDING &&
            (!info->unfinished || cli_prompt_is_at_hand(&self->prompts))) {
            CLI_TRY(submit_next(self));
        } else if (cli_give_order(mesh, CLI_STEP, NULL) != SB_OK ||
                   sb_llm_step(self->llm) != SB_OK) {
            clear_progress(self);
            return CLI_FAIL(CLI_FAILURE, "%s", sb_last_error());
        }
        CLI_TRY(print_ready(self));
        show_progress(self);
    }
    clear_progress(self);
    CLI_TRY(cli_check(cli_give_order(mesh, CLI_END, NULL)));
    return self->prompts.has_failed ? CLI_FAILURE : CLI_SUCCESS;
}

cli_exit cli_serve(const cli_arguments *arguments, cli_service service) {
    server self = {service, .options = SB_LLM_OPTIONS_INIT,
                   .as_json = cli_value(arguments, &cli_option_json)};
    STAILQ_INIT(&self.queue);
    const cli_exit code = serve(arguments, &self);
    while (!STAILQ_EMPTY(&self.queue))
        drop_first(&self);
    sb_llm_close(self.llm);
    cli_close_prompts(&self.prompts);
    return cli_leave_ranks(self.options.mesh, code);
}
