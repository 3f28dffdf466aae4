/* Attributes: as callers write them, and checked against a descriptor. */
#include "base/float_state.h"
#include "runtime/problem.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

sb_attr sb_attr_int(const char *name, int64_t value) {
    return (sb_attr){name, SB_ATTR_INT, 0, {.integer = value}};
}

sb_attr sb_attr_ints(const char *name, const int64_t *values, int count) {
    return (sb_attr){name, SB_ATTR_INTS, count, {.integers = values}};
}

sb_attr sb_attr_text(const char *name, const char *value) {
    return (sb_attr){name, SB_ATTR_TEXT, 0, {.text = value}};
}

sb_attr sb_attr_scalar(const char *name, double value) {
    return (sb_attr){name, SB_ATTR_SCALAR, 0, {.scalar = value}};
}

/* "0,2", and as Python prints them, "(0, 2)" or "[(0, 1), (0, 1)]". */
static sb_status parse_integers(const char *name, const char *text, sb_value *value) {
    static const char separators[] = ", ()[]";
    for (const char *at = text; *(at += strspn(at, separators));) {
        if (value->count == SB_MAX_INTEGERS)
            return SB_INVALID("%s has more than %d numbers", name, SB_MAX_INTEGERS);
        char *end;
        errno = 0;
        value->integers[value->count++] = strtoll(at, &end, 10);
        if (end == at || errno || !strchr(separators, *end))
            return SB_INVALID("%s=%s is not made of integers", name, text);
        at = end;
    }
    return SB_OK;
}

static sb_status read_integers(const sb_attr *attr, sb_attr_kind kind, sb_value *value) {
    const char *text = attr->kind == SB_ATTR_TEXT ? attr->value.text : NULL;
    if (attr->kind == SB_ATTR_INT) {
        value->integers[value->count++] = attr->value.integer;
    } else if (attr->kind == SB_ATTR_INTS) {
        if (attr->count < 0 || attr->count > SB_MAX_INTEGERS ||
            (attr->count && !attr->value.integers))
            return SB_INVALID("%s must list 0 to %d numbers", attr->name, SB_MAX_INTEGERS);
        for (; value->count < attr->count; value->count++)
            value->integers[value->count] = attr->value.integers[value->count];
    } else if (!text) {
        return SB_INVALID("%s must be given as integers", attr->name);
    } else if (kind == SB_ATTR_INT && (!strcasecmp(text, "true") || !strcasecmp(text, "false"))) {
        value->integers[value->count++] = !strcasecmp(text, "true");
    } else {
        SB_TRY(parse_integers(attr->name, text, value));
    }
    if (kind == SB_ATTR_INT && value->count != 1)
        return SB_INVALID("%s must be one integer", attr->name);
    return SB_OK;
}

/* Neither the program's locale nor its rounding mode may change the number. */
static sb_status parse_scalar(const char *name, const char *text, double *scalar) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return SB_FAIL(SB_ERROR_MEMORY, "out of memory while reading %s", name);
    char *end;
    const sb_float_state state = sb_float_state_enter();
    *scalar = strtod_l(text, &end, plain);
    sb_float_state_leave(state);
    freelocale(plain);
    return end != text && !*end ? SB_OK : SB_INVALID("%s=%s is not a number", name, text);
}

static sb_status read_scalar(const sb_attr *attr, double *scalar) {
    const int64_t exact = (int64_t)1 << 53;
    if (attr->kind == SB_ATTR_TEXT)
        return parse_scalar(attr->name, attr->value.text, scalar);
    if (attr->kind == SB_ATTR_SCALAR)
        *scalar = attr->value.scalar;
    else if (attr->kind == SB_ATTR_INT && attr->value.integer >= -exact &&
             attr->value.integer <= exact)
        *scalar = (double)attr->value.integer;
    else
        return SB_INVALID("%s must be a number that a double holds", attr->name);
    return SB_OK;
}

static sb_status unknown_attr(const sb_op_info *info, const char *name) {
    char known[256] = "";
    for (int i = 0; i < info->attr_count; i++) {
        const size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", info->attrs[i]->name);
    }
    return SB_INVALID("there is no attribute '%s'; it has %s", name, *known ? known : "none");
}

static sb_status read_attr(sb_problem *problem, const sb_attr *attr) {
    const sb_op_info *info = &problem->op->info;
    if (!attr->name || (attr->kind == SB_ATTR_TEXT && !attr->value.text))
        return SB_INVALID("an attribute has a NULL name or text");
    int position = 0, scalar = 0;
    for (; position < info->attr_count && strcmp(info->attrs[position]->name, attr->name) != 0;
         position++)
        scalar += info->attrs[position]->kind == SB_ATTR_SCALAR;
    if (position == info->attr_count)
        return unknown_attr(info, attr->name);

    sb_value *value = &problem->values[position];
    if (value->given)
        return SB_INVALID("%s is given twice", attr->name);
    value->given = true;
    const sb_attr_kind kind = info->attrs[position]->kind;
    if (kind == SB_ATTR_SCALAR)
        return read_scalar(attr, &problem->scalars[scalar]);
    if (kind != SB_ATTR_TEXT)
        return read_integers(attr, kind, value);
    if (attr->kind != SB_ATTR_TEXT || strnlen(attr->value.text, SB_MAX_TEXT + 1) > SB_MAX_TEXT)
        return SB_INVALID("%s must be text of at most %d bytes", attr->name, SB_MAX_TEXT);
    value->text = attr->value.text;
    return SB_OK;
}

sb_status sb_read_attrs(sb_problem *problem, const sb_attr *attrs, int attr_count) {
    const sb_op_info *info = &problem->op->info;
    if (attr_count < 0 || (attr_count && !attrs))
        return SB_INVALID("%d attributes were announced, but not given", attr_count);
    int scalars = 0;
    bool any_required = false;
    for (int i = 0; i < info->attr_count; i++) {
        sb_value *value = &problem->values[i];
        value->given = false;
        value->count = 0;
        value->text = NULL;
        any_required |= info->attrs[i]->required;
        const double usual = info->attrs[i]->default_value;
        if (info->attrs[i]->kind == SB_ATTR_INT)
            value->integers[0] = isnan(usual) ? 0 : (int64_t)usual;
        if (info->attrs[i]->kind == SB_ATTR_SCALAR)
            problem->scalars[scalars++] = usual;
    }
    while (scalars < SB_MAX_SCALARS)
        problem->scalars[scalars++] = 1;
    for (int i = 0; i < attr_count; i++)
        SB_TRY(read_attr(problem, &attrs[i]));
    for (int i = 0; any_required && i < info->attr_count; i++)
        if (info->attrs[i]->required && !problem->values[i].given)
            return SB_INVALID("attribute %s is required: %s", info->attrs[i]->name,
                              info->attrs[i]->summary);
    return SB_OK;
}

size_t sb_print_attrs(const sb_problem *problem, char text[SB_ATTRS_TEXT_BYTES]) {
    const sb_op_info *info = &problem->op->info;
    const int64_t last = SB_ATTRS_TEXT_BYTES - 1;
    int64_t used = 0;
    text[0] = '\0';
    for (int i = 0; i < info->attr_count; i++) {
        const sb_value *value = &problem->values[i];
        if (!value->given || info->attrs[i]->kind == SB_ATTR_SCALAR)
            continue;
        used += snprintf(text + used, (size_t)(last - used) + 1, "%s%s=%s", used ? " " : "",
                         info->attrs[i]->name, value->text ? value->text : "");
        for (int j = 0; j < value->count && !value->text && used < last; j++)
            used += snprintf(text + used, (size_t)(last - used) + 1, "%s%" PRId64, j ? "," : "",
                             value->integers[j]);
        used = sb_min(used, last);
    }
    return (size_t)used;
}

const sb_attr_info *sb_scalar_info(const sb_op *op, int index) {
    const sb_attr_info *const *attr = op->info.attrs;
    while ((*attr)->kind != SB_ATTR_SCALAR || index-- > 0)
        attr++;
    return *attr;
}
