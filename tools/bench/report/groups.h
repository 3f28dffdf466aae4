/* Sorting things into groups in linear time. The groups are a Jansson object of arrays, which keeps
 * its keys in the order of their first use. A lack of memory is noted in the page. */
#ifndef SB_BENCH_REPORT_GROUPS_H
#define SB_BENCH_REPORT_GROUPS_H

#include "html/page.h"

#include <jansson.h>

/* Adds a reference to `item`. */
void report_group_add(html_page *page, json_t *groups, const char *key, json_t *item);

/* As report_group_add, with a key that is a new JSON array or object, which this releases. */
void report_group_add_by(html_page *page, json_t *groups, json_t *key, json_t *item);

/* The number of `key` in `numbers`, an object that counts its keys from 0 as they come. */
size_t report_ordinal(html_page *page, json_t *numbers, const char *key);

#endif
