#include "cli/prompts.h"

#include "cli/prompt_keys.h"
#include "io/failure.h"
#include "io/text.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LINE_BYTES = 16 << 20 };

const cli_option cli_option_prompt = {"prompt", 'p', "TEXT",
                                      "a prompt; it may be given several times"};
const cli_option cli_option_prompts = {"prompts", 0, "FILE",
                                       "JSON Lines, each with prompt or prompt_ids; - for stdin"};

cli_exit cli_open_prompts(const cli_arguments *arguments, cli_prompts *prompts) {
    const char *path = cli_value(arguments, &cli_option_prompts);
    *prompts = (cli_prompts){.arguments = arguments, .path = path, .file = STDIN_FILENO};
    if (arguments->operand_count != 1)
        return cli_usage_error(arguments->command,
                               "%s needs one MODEL: a folder, or a name in the Hugging Face cache",
                               arguments->command->name);
    if (!path == !cli_value(arguments, &cli_option_prompt) ||
        cli_nth_value(arguments, &cli_option_prompts, 1))
        return cli_usage_error(arguments->command,
                               "give either --prompt TEXT or one --prompts FILE");
    if (path && strcmp(path, "-") != 0 && (prompts->file = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return CLI_FAIL(CLI_FAILURE, "cannot read %s: %s", path, strerror(errno));
    if (path &&
        (!(prompts->line = malloc(MOST_LINE_BYTES)) || !(prompts->named_keys = json_object())))
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    return CLI_SUCCESS;
}

void cli_close_prompts(cli_prompts *prompts) {
    if (prompts->file > STDIN_FILENO)
        close(prompts->file);
    free(prompts->line);
    json_decref(prompts->named_keys);
}

bool cli_prompt_is_at_hand(const cli_prompts *prompts) {
    for (ssize_t at = prompts->next; at < prompts->end; at++)
        if (prompts->ahead[at] > ' ')
            return true;
    return !prompts->path || prompts->has_ended ||
           poll(&(struct pollfd){prompts->file, POLLIN, 0}, 1, 0) != 0;
}

/* CR LF and a bare CR, which JSON cannot hold, each come as one LF. */
static int next_byte(cli_prompts *prompts) {
    if (prompts->next == prompts->end && !prompts->has_ended) {
        prompts->next = 0;
        prompts->end = read(prompts->file, prompts->ahead, sizeof prompts->ahead);
        prompts->has_ended = prompts->end <= 0;
        prompts->has_failed |= prompts->end < 0;
        if (prompts->end < 0)
            cli_complain("cannot read %s: %s", prompts->path, strerror(errno));
    }
    if (prompts->has_ended)
        return EOF;
    const int byte = prompts->ahead[prompts->next++];
    const bool completes = prompts->after_return && byte == '\n';
    prompts->after_return = byte == '\r';
    return completes ? next_byte(prompts) : byte == '\r' ? '\n' : byte;
}

/* The size of the next line that is not blank, or 0 at the end. Only the limit's worth is kept. */
static size_t read_line(cli_prompts *prompts) {
    for (int next = 0; next != EOF;) {
        size_t size = 0;
        bool is_blank = true;
        prompts->line_number++;
        while ((next = next_byte(prompts)) != EOF && next != '\n') {
            if (size < MOST_LINE_BYTES)
                prompts->line[size] = (char)next;
            is_blank &=
                next == ' ' || next == '\t' || (size < 3 && next == (uint8_t) "\xef\xbb\xbf"[size]);
            size++;
        }
        if (!is_blank)
            return size;
    }
    return 0;
}

static const json_t *field(const cli_prompt *prompt, const char *key) {
    const json_t *value = json_object_get(prompt->fields, key);
    return json_is_null(value) ? NULL : value;
}

/* 8.0 counts too, as data frames write it. */
static bool as_integer(const json_t *value, int64_t *integer) {
    const double number = json_number_value(value);
    const bool is_whole =
        json_is_integer(value) ||
        (json_is_real(value) && fabs(number) <= 0x1p53 && number == floor(number));
    if (is_whole)
        *integer = json_is_integer(value) ? json_integer_value(value) : (int64_t)number;
    return is_whole;
}

static sb_status read_integer(const cli_prompt *prompt, const char *key, int64_t *integer) {
    return !field(prompt, key) || as_integer(field(prompt, key), integer)
               ? SB_OK
               : IO_INVALID("%s must be a whole number", key);
}

static sb_status read_number(const cli_prompt *prompt, const char *key, double *number) {
    if (!field(prompt, key))
        return SB_OK;
    *number = json_number_value(field(prompt, key));
    return json_is_number(field(prompt, key)) ? SB_OK : IO_INVALID("%s must be a number", key);
}

static sb_status read_switch(const cli_prompt *prompt, const char *key, int *is_on) {
    if (!field(prompt, key))
        return SB_OK;
    *is_on = json_is_true(field(prompt, key));
    return json_is_boolean(field(prompt, key)) ? SB_OK
                                               : IO_INVALID("%s must be true or false", key);
}

static sb_status append_ids(cli_prompt *prompt, const char *key) {
    const json_t *list = field(prompt, key);
    const size_t earlier = (size_t)prompt->request.prompt_count, count = json_array_size(list);
    int32_t *ids = realloc(prompt->ids, (earlier + count + 1) * sizeof *ids);
    if (!ids)
        return IO_FAIL(SB_ERROR_MEMORY, "out of memory");
    prompt->ids = ids;
    bool are_ids = json_is_array(list);
    for (size_t i = 0; i < count && are_ids; i++) {
        int64_t id = 0;
        are_ids = as_integer(json_array_get(list, i), &id) && id >= 0 && id <= INT32_MAX;
        ids[earlier + i] = (int32_t)id;
    }
    prompt->request.prompt_count += (int64_t)count;
    return are_ids ? SB_OK : IO_INVALID("%s must be a list of token ids", key);
}

/* generate's text is that of its ids, up to any end token or stop text. It is compared only up to a
 * U+FFFD, since the end token's bytes may complete the character that was cut short there. */
static sb_status check_answer_text(const json_t *text, const sb_tokenizer *tokenizer,
                                   const int32_t *ids, int64_t count) {
    char *spelt;
    size_t spelt_size;
    if (!json_is_string(text))
        return IO_INVALID("text must be text");
    IO_TRY(sb_detokenize(tokenizer, ids, count, &spelt, &spelt_size));
    const char *given = json_string_value(text),
               *cut = memmem(given, json_string_length(text), "\xef\xbf\xbd", 3);
    const size_t size = cut ? (size_t)(cut - given) : json_string_length(text);
    const bool agree = size <= spelt_size && !memcmp(given, spelt, size);
    free(spelt);
    return agree ? SB_OK
                 : IO_INVALID("its ids, which are what is scored, do not spell its text; remove "
                              "text, or put the whole text in prompt");
}

static sb_status read_answer(cli_prompt *prompt, const sb_tokenizer *tokenizer) {
    const json_t *text = field(prompt, "text");
    const int64_t first = prompt->request.prompt_count;
    if (!field(prompt, "ids"))
        return text ? IO_INVALID("text is not scored without its ids; add them, or put the whole "
                                 "text in prompt")
                    : SB_OK;
    IO_TRY(append_ids(prompt, "ids"));
    return text && tokenizer ? check_answer_text(text, tokenizer, prompt->ids + first,
                                                 prompt->request.prompt_count - first)
                             : SB_OK;
}

static sb_status read_tokens(cli_prompt *prompt, const sb_tokenizer *tokenizer) {
    const json_t *text = field(prompt, "prompt");
    if (!text == !field(prompt, "prompt_ids"))
        return IO_INVALID("it needs either prompt or prompt_ids");
    if (text && !json_is_string(text))
        return IO_INVALID("prompt must be text");
    IO_TRY(text ? sb_tokenize(tokenizer, json_string_value(text), json_string_length(text), 1,
                              &prompt->ids, &prompt->request.prompt_count)
                : append_ids(prompt, "prompt_ids"));
    return prompt->request.scores_prompt ? read_answer(prompt, tokenizer) : SB_OK;
}

static sb_status read_stops(cli_prompt *prompt) {
    const json_t *given = field(prompt, "stop");
    const size_t count = json_is_array(given) ? json_array_size(given) : 1;
    for (size_t i = 0; given && i < count; i++) {
        const json_t *stop = json_is_array(given) ? json_array_get(given, i) : given;
        if (count > SB_LLM_MAX_STOPS || !json_is_string(stop) ||
            strlen(json_string_value(stop)) != json_string_length(stop))
            return IO_INVALID("stop must be a text without zeros, or a list of at most %d",
                              SB_LLM_MAX_STOPS);
        prompt->stops[i] = json_string_value(stop);
    }
    if (given) {
        prompt->request.stops = prompt->stops;
        prompt->request.stop_count = (int)count;
    }
    return SB_OK;
}

static sb_status read_request(cli_prompts *prompts, size_t size, const sb_tokenizer *tokenizer,
                              cli_prompt *prompt) {
    sb_llm_request *request = &prompt->request;
    json_error_t error;
    if (size > MOST_LINE_BYTES)
        return IO_INVALID("it is longer than %d bytes", MOST_LINE_BYTES);
    if (!(prompt->fields = io_json_parse(prompts->line, size, &error)))
        return json_error_code(&error) == json_error_numeric_overflow
                   ? IO_INVALID("%s; whole numbers must fit in 64 bits, with a sign", error.text)
                   : IO_INVALID("it is not JSON: %s", error.text);
    if (!json_is_object(prompt->fields))
        return IO_INVALID("it must be an object, such as {\"prompt\": \"Hello\"}");
    IO_TRY(cli_check_prompt_keys(prompts, prompt->fields, request->scores_prompt));
    IO_TRY(read_tokens(prompt, tokenizer));
    IO_TRY(read_number(prompt, "temperature", &request->temperature));
    if (request->scores_prompt)
        return SB_OK;
    if (json_is_boolean(field(prompt, "do_sample")) &&
        json_is_true(field(prompt, "do_sample")) != (request->temperature != 0))
        return IO_INVALID(
            "do_sample contradicts the temperature, which alone decides: 0 is greedy");
    IO_TRY(read_integer(prompt, "seed", &request->seed));
    IO_TRY(read_integer(prompt, "max_tokens", &request->max_tokens));
    IO_TRY(read_integer(prompt, "top_k", &request->top_k));
    IO_TRY(read_number(prompt, "top_p", &request->top_p));
    IO_TRY(read_switch(prompt, "ignore_eos", &request->ignores_end_tokens));
    return read_stops(prompt);
}

bool cli_next_prompt(cli_prompts *prompts, const sb_tokenizer *tokenizer, cli_prompt *prompt,
                     sb_status *status) {
    if (prompts->path) {
        const size_t size = read_line(prompts);
        if (!size)
            return false;
        *status = read_request(prompts, size, tokenizer, prompt);
    } else {
        const char *text =
            cli_nth_value(prompts->arguments, &cli_option_prompt, (int)prompts->line_number);
        if (!text)
            return false;
        prompts->line_number++;
        *status = sb_tokenize(tokenizer, text, strlen(text), 1, &prompt->ids,
                              &prompt->request.prompt_count);
    }
    prompt->line_number = prompts->line_number;
    prompt->request.prompt = prompt->ids;
    return true;
}

void cli_release_prompt(cli_prompt *prompt) {
    json_decref(prompt->fields);
    free(prompt->ids);
}

json_t *cli_fail_prompt(cli_prompts *prompts, long line_number) {
    prompts->has_failed = true;
    if (prompts->path)
        cli_complain("%s, line %ld: %s", prompts->path, line_number, sb_last_error());
    else
        cli_complain("prompt %ld: %s", line_number, sb_last_error());
    return json_pack("{s:I,s:o}", "line", (json_int_t)line_number, "error",
                     io_json_text(sb_last_error()));
}

json_t *cli_ids_json(const int32_t *ids, int64_t count) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        list = io_json_append(list, json_integer(ids[i]));
    return list;
}
