#include "bench/python/adapter.h"

#include "bench/config.h"
#include "bench/isolate.h"
#include "bench/python/process.h"
#include "bench/registry.h"

#include <stdlib.h>

static const double import_seconds = 300;

/* Lives as long as the process. */
typedef struct python_adapter {
    sb_bench_adapter adapter;
    json_t *description; /* which holds the adapter's text */
    const char *keys[];
} python_adapter;

static sb_bench_code create(sb_bench_test *test, void **state) {
    const python_adapter *self = (const python_adapter *)test->adapter;
    (void)state;
    return bench_ask_python(json_pack("{s:s,s:O,s:O}", "do", "create", "adapter", self->description,
                                      "config", test->config),
                            NULL, 0, NULL);
}

static sb_bench_code setup(sb_bench_test *test, void *state) {
    (void)test, (void)state;
    return bench_ask_python(json_pack("{s:s}", "do", "setup"), NULL, 0, NULL);
}

static sb_bench_code process(sb_bench_test *test, void *state) {
    json_t *reply;
    (void)state;
    BENCH_TRY(bench_ask_python(json_pack("{s:s}", "do", "process"), NULL, 0, &reply));
    json_array_extend(test->metrics, json_object_get(reply, "metrics"));
    json_decref(reply);
    return SB_BENCH_OK;
}

static void teardown(sb_bench_test *test, void *state) {
    (void)state;
    if (bench_python_is_idle() &&
        bench_ask_python(json_pack("{s:s}", "do", "teardown"), NULL, 0, NULL) != SB_BENCH_OK)
        sb_bench_warn(test, "teardown failed: %s", sb_last_error());
    bench_stop_python();
}

static sb_bench_code add_adapter(json_t *description) {
    const json_t *keys = json_object_get(description, "keys");
    python_adapter *made = calloc(1, sizeof *made + (json_array_size(keys) + 1) * sizeof(char *));
    if (!made)
        return BENCH_NO_MEMORY;
    for (size_t i = 0; i < json_array_size(keys); i++)
        made->keys[i] = json_string_value(json_array_get(keys, i));
    made->adapter = (sb_bench_adapter){.size = sizeof made->adapter,
                                       .category = io_text_at(description, "category"),
                                       .framework = io_text_at(description, "framework"),
                                       .summary = io_text_at(description, "summary"),
                                       .keys = made->keys,
                                       .create = create,
                                       .setup = setup,
                                       .process = process,
                                       .teardown = teardown};
    const sb_bench_code code = bench_register(&made->adapter);
    if (code == SB_BENCH_OK)
        made->description = json_incref(description);
    else
        free(made);
    return code;
}

static sb_bench_code describe(void *path, json_t *answer) {
    json_t *reply;
    BENCH_TRY(bench_ask_python(json_pack("{s:s,s:o}", "do", "describe", "path", io_json_text(path)),
                               NULL, 0, &reply));
    json_object_update(answer, reply);
    json_decref(reply);
    return SB_BENCH_OK;
}

sb_bench_code bench_load_python_plugin(const char *path) {
    json_t *answer;
    sb_bench_code code = bench_isolate(describe, (void *)path, import_seconds, &answer);
    const json_t *descriptions = json_object_get(answer, "adapters");
    for (size_t i = 0; code == SB_BENCH_OK && i < json_array_size(descriptions); i++)
        code = add_adapter(json_array_get(descriptions, i));
    json_decref(answer);
    return code;
}
