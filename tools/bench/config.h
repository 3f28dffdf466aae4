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

/* The position of the key's text among `names`, which end in NULL, in any letter case. */
sb_bench_code bench_read_choice(const json_t *object, const char *key, const char *const *names,
                                int *choice);

typedef enum bench_call_form { BENCH_PLANNED, BENCH_CACHED, BENCH_REPLAYED } bench_call_form;

/* Reads the key call. */
sb_bench_code bench_read_call_form(const json_t *object, bench_call_form *form);

/* Reads the key target into the test's result. */
sb_bench_code bench_read_target(sb_bench_test *test);

/* Reads the keys level, threads and isa. */
sb_bench_code bench_read_settings(const json_t *object, sb_options *settings);

/* Warns of each key that is in neither list, naming the nearest that is. Each list ends in NULL,
 * or is NULL. Keys that start with '_' are left alone, as comments. */
void bench_check_keys(sb_bench_test *test, const char *where, json_t *object,
                      const char *const *known, const char *const *more);

#define BENCH_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
