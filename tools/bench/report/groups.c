#include "bench/report/groups.h"

#include <stdlib.h>

void report_group_add(html_page *page, json_t *groups, const char *key, json_t *item) {
    if (!json_object_get(groups, key))
        json_object_set_new(groups, key, json_array());
    page->out_of_memory |= json_array_append(json_object_get(groups, key), item) != 0;
}

void report_group_add_by(html_page *page, json_t *groups, json_t *key, json_t *item) {
    char *text = json_dumps(key, JSON_COMPACT | JSON_SORT_KEYS);
    if (text)
        report_group_add(page, groups, text, item);
    else
        page->out_of_memory = true;
    free(text);
    json_decref(key);
}

size_t report_ordinal(html_page *page, json_t *numbers, const char *key) {
    const json_t *known = json_object_get(numbers, key);
    if (known)
        return (size_t)json_integer_value(known);
    const size_t next = json_object_size(numbers);
    page->out_of_memory |= json_object_set_new(numbers, key, json_integer((json_int_t)next)) != 0;
    return next;
}
