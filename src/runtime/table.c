/* The operator table. The build writes op_list.h from the descriptors under src/ops. */
#include "runtime/table.h"

#include "op_list.h"

#include <stdatomic.h>
#include <string.h>

#define DECLARE(name) extern const sb_op sb_op_##name;
#define ADDRESS(name) &sb_op_##name,
#define TEXT(name) #name,

SB_BUILT_OPS(DECLARE)
static const sb_op *const built[] = {SB_BUILT_OPS(ADDRESS)}; /* sorted by name */
static const char *const left_out[] = {SB_LEFT_OUT_OPS(TEXT) NULL};

enum { BUILT_COUNT = SB_COUNT(built), MAX_REGISTERED = 256 };

/* Filled from the front and never emptied, so that readers need no lock. */
static _Atomic(const sb_op *) registered[MAX_REGISTERED];

static const sb_op *op_at(int index) {
    if (index < 0 || index >= BUILT_COUNT + MAX_REGISTERED)
        return NULL;
    return index < BUILT_COUNT ? built[index] : registered[index - BUILT_COUNT];
}

static const sb_op *search(const char *name) {
    for (int low = 0, high = BUILT_COUNT; low < high;) {
        const int middle = (low + high) / 2;
        const char *candidate = built[middle]->info.name;
        const int order = *name != *candidate ? *name - *candidate : strcmp(name, candidate);
        if (order == 0)
            return built[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    const sb_op *op;
    for (int index = BUILT_COUNT; (op = op_at(index)); index++)
        if (!strcmp(name, op->info.name))
            break;
    return op;
}

/* A caller nearly always names an operator from the same address, which so makes a good hint. */
static const sb_op *search_with_hint(const char *name) {
    enum { HINT_BITS = 8 };
    static _Atomic(const sb_op *) hints[1 << HINT_BITS];
    _Atomic(const sb_op *) *hint =
        &hints[(uint64_t)(uintptr_t)name * 0x9e3779b97f4a7c15 >> (64 - HINT_BITS)];
    const sb_op *op = atomic_load_explicit(hint, memory_order_acquire);
    if (!op || strcmp(name, op->info.name) != 0) {
        op = search(name);
        atomic_store_explicit(hint, op, memory_order_release);
    }
    return op;
}

sb_status sb_find_op(const char *name, const sb_op **op) {
    if (!name)
        return SB_INVALID("the operator's name is NULL");
    if ((*op = search_with_hint(name)))
        return SB_OK;
    for (int i = 0; left_out[i]; i++)
        if (!strcmp(name, left_out[i]))
            return SB_FAIL(SB_ERROR_NOT_BUILT,
                           "operator '%s' is not built; add it to --ops or SAMEBITS_OPS", name);
    const sb_status loaded = sb_load_ops(NULL);
    if ((*op = search(name)))
        return SB_OK;
    return loaded == SB_OK ? SB_INVALID("there is no operator '%s'", name)
                           : SB_INVALID("there is no operator '%s', and %s", name, sb_last_error());
}

sb_status sb_op_register(const sb_op *op) {
    for (int i = 0; i < MAX_REGISTERED; i++) {
        const sb_op *namesake = search(op->info.name), *empty = NULL;
        if (namesake)
            return namesake == op ? SB_OK
                                  : SB_INVALID("there is already an operator '%s'", op->info.name);
        if (atomic_compare_exchange_strong(&registered[i], &empty, op))
            return SB_OK;
    }
    return SB_FAIL(SB_ERROR_UNSUPPORTED, "at most %d operators can be added", MAX_REGISTERED);
}

int sb_built_in_op_count(void) { return BUILT_COUNT; }

const sb_op_info *sb_op_at(int index) {
    if (index >= BUILT_COUNT)
        sb_load_ops(NULL);
    const sb_op *op = op_at(index);
    return op ? &op->info : NULL;
}

sb_status sb_op_find(const char *name, const sb_op_info **info) {
    const sb_op *op;
    if (!info)
        return SB_INVALID("sb_op_find was given NULL for its result");
    SB_TRY(sb_find_op(name, &op));
    *info = &op->info;
    return SB_OK;
}

uint32_t sb_op_devices(const sb_op_info *info) {
    const sb_op *op = (const sb_op *)info; /* its first member */
    uint32_t devices = 0;
    for (int device = 0; op && device < SB_DEVICE_COUNT; device++)
        devices |= (uint32_t)(op->kernels[device].plan != NULL) << device;
    return devices;
}
