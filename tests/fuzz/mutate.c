/* Changing bytes nearly always breaks JSON, and then tests only Jansson. So an input that is JSON
 * mostly has one of its values changed instead. */
#include "check/case.h"
#include "fuzz.h"

#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

/* A value, and where it is: under `key`, or else at `index`. */
typedef struct place {
    json_t *parent, *value;
    const char *key;
    size_t index;
} place;

/* A walk down that may stop anywhere, so that a long list does not draw all the changes. */
static place choose(json_t *root, uint64_t *seed) {
    place at = {.value = root};
    do {
        json_t *parent = at.value;
        const size_t count = json_array_size(parent) + json_object_size(parent);
        if (!count)
            break;
        at = (place){parent, .index = check_random(seed) % count};
        void *entry = json_object_iter(parent);
        for (size_t i = 0; entry && i < at.index; i++)
            entry = json_object_iter_next(parent, entry);
        at.key = json_object_iter_key(entry);
        at.value = entry ? json_object_iter_value(entry) : json_array_get(parent, at.index);
    } while (check_random(seed) % 6);
    return at;
}

static json_t *changed_text(const char *text) {
    char bytes[256];
    const size_t length = strnlen(text, sizeof bytes);
    memcpy(bytes, text, length);
    return json_stringn(bytes, LLVMFuzzerMutate((uint8_t *)bytes, length, sizeof bytes));
}

static json_t *replacement(json_t *root, const json_t *old, uint64_t *seed) {
    const uint64_t bits = check_random(seed);
    const int64_t near = (int64_t)(bits >> 8 & 3) - 2;
    if (json_is_string(old) && bits % 2)
        return changed_text(json_string_value(old));
    const uint64_t near_old = (uint64_t)json_integer_value(old) + (uint64_t)near;
    const uint64_t near_power = ((uint64_t)1 << (bits >> 58)) + (uint64_t)near;
    switch (check_random(seed) % 10) {
    case 0: return json_integer((json_int_t)near_old);
    case 1: return json_integer((json_int_t)near_power);
    case 2: return json_integer((json_int_t)(bits >> 59) - 1);
    case 3: return json_real((double)near * (bits % 2 ? 1e300 : 0.3));
    case 4: return bits % 3 ? json_boolean(bits % 2) : json_null();
    case 5: return bits % 3 ? json_array() : json_object();
    case 6: return json_pack("[o]", json_deep_copy(old));
    default: return json_deep_copy(choose(root, seed).value);
    }
}

static void change(json_t *root, uint64_t *seed) {
    const place at = choose(root, seed), other = choose(root, seed);
    const uint64_t kind = check_random(seed) % 8;
    if (kind == 0 && at.key) {
        json_object_del(at.parent, at.key);
    } else if (kind == 0) {
        json_array_remove(at.parent, at.index);
    } else if (kind == 1 && at.key) {
        json_t *key =
            check_random(seed) % 2 && other.key ? json_string(other.key) : changed_text(at.key);
        json_object_set_new(at.parent, json_string_value(key), json_deep_copy(other.value));
        json_decref(key);
    } else if (kind == 1) {
        json_array_append_new(at.parent, json_deep_copy(at.value));
    } else if (at.key) {
        json_object_set_new(at.parent, at.key, replacement(root, at.value, seed));
    } else {
        json_array_set_new(at.parent, at.index, replacement(root, at.value, seed));
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    uint64_t state = seed;
    json_t *root = seed % 16 ? json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL) : NULL;
    if (!root)
        return LLVMFuzzerMutate(data, size, room);
    change(root, &state);
    size_t length;
    char *text = fuzz_spell(root, false, 0, &length);
    if (length <= room)
        memcpy(data, text, size = length);
    free(text);
    json_decref(root);
    return size;
}
