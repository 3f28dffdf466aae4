/* Checked reads from a config's objects. An absent or null key leaves the value as it is. */
#ifndef SB_BENCH_CONFIG_H
#define SB_BENCH_CONFIG_H

#include "bench/test.h"
#include "io/json.h"

double bench_number_at(const json_t *object, const char *key);

/* Fails with "KEY is VALUE, but must be WANTED". */
sb_bench_code bench_refuse(const char *key, const json_t *value, const char *wanted);

/* Numbers may be written as 8, 8.0 or "8". */
bool bench_as_number(const json_t *value, double *number);
bool bench_as_integer(const json_t *value, int64_t *integer);

sb_bench_code bench_read_integer(const json_t *object, const char *key, int64_t low, int64_t high,
                                 int64_t *value);
sb_bench_code bench_read_number(const json_t *object, const char *key, double low, double high,
                                double *value);
sb_bench_code bench_read_text(const json_t *object, const char *key, const char **value);
sb_bench_code bench_read_switch(const json_t *object, const char *key, bool *value);
sb_bench_code bench_read_list(const json_t *object, const char *key, json_t **value);
sb_bench_code bench_read_object(const json_t *object, const char *key, json_t **value);

/* Whether `text`, up to any dot, spells `name`. Letter case and '_' do not matter, since
 * InfiniMetrics writes rms_norm as rmsnorm or RMSNorm. */
bool bench_spells(const char *text, const char *name);

/* The position among `names`, which end in NULL, of the one that `text` spells; or -1. */
int bench_find_name(const char *text, const char *const *names);

/* For a testcase whose name says one thing, while the config's `key` says another. */
sb_bench_code bench_refuse_contradiction(const sb_bench_test *test, const char *key);

/* The position of the key's text among `names`. */
sb_bench_code bench_read_choice(const json_t *object, const char *key, const char *const *names,
                                int *choice);

/* Attributes are a list of {name, value}, or an object. This gives a new object for either, which
 * the caller releases even after a failure. */
sb_bench_code bench_read_attribute_list(const json_t *config, const char *key, json_t **attributes);

typedef enum bench_call_form { BENCH_PLANNED, BENCH_CACHED, BENCH_REPLAYED } bench_call_form;

/* Reads the key call. */
sb_bench_code bench_read_call_form(const json_t *object, bench_call_form *form);

/* Reads the key target into the test's result. Without a peer, there is no ratio to judge. */
sb_bench_code bench_read_target(sb_bench_test *test, bool has_peer);

/* Reads a setting whose values have names, from the key of its own name. */
sb_bench_code bench_read_named_setting(const json_t *object, sb_setting setting, int *value);

/* Reads the keys level, arithmetic, threads and isa. */
sb_bench_code bench_read_settings(const json_t *object, sb_options *settings);

/* NULL if the key is in either list, holds null, or is a comment. Otherwise the nearest key that
 * is listed. Each list ends in NULL, or is NULL. */
const char *bench_nearest_key(const char *key, const json_t *value, const char *const *known,
                              const char *const *more);
sb_bench_code bench_refuse_key(const char *where, const char *key, const char *nearest);

/* Refuses the first key that has such a nearest one. */
sb_bench_code bench_check_keys(const char *where, json_t *object, const char *const *known,
                               const char *const *more);

/* Refuses these keys, which other tests of the adapter read, but not the one called `test`. */
sb_bench_code bench_forbid_keys(const json_t *config, const char *test, const char *const *keys);

#define BENCH_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
