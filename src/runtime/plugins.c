/* Operators from shared libraries. A plug-in is never unloaded, since plans point into it. */
#include "base/parallel.h"
#include "runtime/table.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_NAME = 63 };

static bool is_name(const char *text) {
    const size_t length = text ? strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_") : 0;
    return length && length <= LONGEST_NAME && !text[length] && *text >= 'a';
}

static sb_status check_attrs(const sb_op_info *info) {
    if (info->attr_count < 0 || info->attr_count > SB_MAX_ATTRS ||
        (info->attr_count && !info->attrs))
        return SB_INVALID("it must list 0 to %d attributes", SB_MAX_ATTRS);
    int scalars = 0;
    for (int i = 0; i < info->attr_count; i++) {
        const sb_attr_info *attr = info->attrs[i];
        if (!attr || !is_name(attr->name) || !attr->summary ||
            (unsigned)attr->kind > SB_ATTR_SCALAR)
            return SB_INVALID("attribute %d needs a name like an operator's, a kind and a summary",
                              i);
        if (!strcmp(attr->name, "out") || !strcmp(attr->name, "dtype"))
            return SB_INVALID("the command and Python use the name '%s' themselves", attr->name);
        scalars += attr->kind == SB_ATTR_SCALAR;
    }
    return scalars <= SB_MAX_SCALARS ? SB_OK : SB_INVALID("it has over %d scalars", SB_MAX_SCALARS);
}

static sb_status check_descriptor(const sb_op *op) {
    const sb_op_info *info = &op->info;
    for (int i = 0; i < SB_COUNT(op->reserved); i++)
        if (op->reserved[i] || op->room_for_info[i])
            return SB_FAIL(SB_ERROR_UNSUPPORTED, "it needs a newer samebits");
    if (!info->summary || !info->inputs || !info->cases || !info->cases[0])
        return SB_INVALID("it needs a summary, the names of its inputs, and a case");
    if (info->min_inputs < 0 || info->min_inputs > info->max_inputs ||
        info->max_inputs > SB_MAX_INPUTS || info->output_count < 1 ||
        info->output_count > SB_MAX_OUTPUTS)
        return SB_INVALID("it must have 0 to %d inputs and 1 to %d outputs", SB_MAX_INPUTS,
                          SB_MAX_OUTPUTS);
    if (!info->dtypes || info->dtypes & ~(uint32_t)SB_ALL_DTYPES)
        return SB_INVALID("its dtypes are none, or unknown to this release");
    if (info->level < SB_LEVEL_OFF || info->level > SB_LEVEL_BATCH)
        return SB_INVALID("its level is %d, not 0 to 3", info->level);
    if (!op->infer || !op->reference || !op->kernels[SB_CPU].plan || !op->kernels[SB_CPU].run)
        return SB_INVALID("it needs infer, reference, and the CPU's plan and run");
    for (int device = SB_CPU + 1; device < SB_MAX_DEVICES; device++)
        if (op->kernels[device].plan)
            return SB_FAIL(SB_ERROR_UNSUPPORTED, "a plug-in has kernels for the CPU only");
    return check_attrs(info);
}

static sb_status add(const sb_op *op) {
    if (!op || !is_name(op->info.name))
        return SB_INVALID("an operator's name is a to z, and then up to %d of those, digits or _",
                          LONGEST_NAME - 1);
    const sb_status status = check_descriptor(op);
    return status == SB_OK ? sb_op_register(op)
                           : SB_FAIL(status, "%s: %s", op->info.name, sb_last_error());
}

static int64_t offset_of(const sb_tensor *tensor, int64_t flat) {
    int64_t offset = 0;
    for (int axis = tensor->rank - 1; axis >= 0 && flat; flat /= tensor->shape[axis--])
        offset += flat % tensor->shape[axis] * tensor->strides[axis];
    return offset;
}

static const sb_op_library library = {.size = sizeof library,
                                      .add = add,
                                      .fail = sb_fail,
                                      .last_error = sb_last_error,
                                      .tensor_init = sb_tensor_init,
                                      .tensor_count = sb_tensor_count,
                                      .dtype_size = sb_dtype_size,
                                      .offset_of = offset_of,
                                      .attr_value = sb_attr_value,
                                      .plan_state = sb_plan_state,
                                      .plan_note = sb_plan_note,
                                      .parallel = sb_parallel,
                                      .call = sb_call,
                                      .call_reference = sb_call_reference};

static sb_status cannot_read(const char *path) {
    return SB_FAIL(SB_ERROR_SYSTEM, "cannot read %.300s: %s", path, strerror(errno));
}

static sb_status load_file(const char *path) {
    char whole[PATH_MAX]; /* dlopen would search for a name without a slash */
    if (!realpath(path, whole))
        return cannot_read(path);
    void *handle = dlopen(whole, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return SB_FAIL(SB_ERROR_SYSTEM, "cannot load %s", dlerror());
    const void *symbol = dlsym(handle, "sb_add_operators");
    sb_status (*add_operators)(const sb_op_library *);
    memcpy(&add_operators, &symbol, sizeof symbol);
    if (!symbol) {
        dlclose(handle);
        return SB_INVALID("%.300s is no plug-in: it does not export sb_add_operators", path);
    }
    sb_fail(SB_OK, "sb_add_operators failed");
    const sb_status status = add_operators(&library);
    return status == SB_OK ? SB_OK : SB_FAIL(status, "%.300s: %s", path, sb_last_error());
}

static int is_library(const struct dirent *entry) {
    const char *extension = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && extension &&
           (!strcmp(extension, ".so") || !strcmp(extension, ".dylib"));
}

static sb_status load(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return cannot_read(path);
    if (!S_ISDIR(facts.st_mode))
        return load_file(path);
    struct dirent **entries;
    const int count = scandir(path, &entries, is_library, alphasort);
    if (count < 0)
        return cannot_read(path);
    sb_status status = SB_OK;
    for (int i = 0; i < count; i++) {
        char file[PATH_MAX + sizeof entries[i]->d_name];
        snprintf(file, sizeof file, "%s/%s", path, entries[i]->d_name);
        status = status == SB_OK ? load_file(file) : status;
        free(entries[i]);
    }
    free(entries);
    return status;
}

static struct {
    sb_status status;
    char message[SB_MESSAGE_BYTES];
} from_environment;

static _Thread_local bool loads_environment;

static void load_environment(void) {
#ifdef __APPLE__
    const char *list = issetugid() ? NULL : getenv("SAMEBITS_OP_PATH");
#else
    const char *list = secure_getenv("SAMEBITS_OP_PATH");
#endif
    loads_environment = true;
    while (list && *(list += strspn(list, ":")) && from_environment.status == SB_OK) {
        char path[PATH_MAX + 1];
        const size_t length = strcspn(list, ":");
        snprintf(path, sizeof path, "%.*s", (int)sb_min((int64_t)length, PATH_MAX), list);
        from_environment.status = load(path);
        list += length;
    }
    loads_environment = false;
    snprintf(from_environment.message, sizeof from_environment.message, "%s", sb_last_error());
}

sb_status sb_load_ops(const char *path) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (path)
        return load(path);
    if (loads_environment) /* a plug-in has looked for an operator */
        return SB_OK;
    pthread_once(&once, load_environment);
    return from_environment.status == SB_OK
               ? SB_OK
               : SB_FAIL(from_environment.status, "SAMEBITS_OP_PATH: %s", from_environment.message);
}
