/* samebits ops: the operator table, for people or as JSON. */
#include "base/base.h"
#include "cli/options.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *const kind_names[] = {[SB_ATTR_INT] = "int",
                                         [SB_ATTR_INTS] = "ints",
                                         [SB_ATTR_TEXT] = "text",
                                         [SB_ATTR_SCALAR] = "scalar"};

/* Names the members of a set of bits. It gives NULL past the last one. */
typedef const char *bit_namer(int bit);

static const char *dtype_name(int bit) { return sb_dtype_name((sb_dtype)bit); }
static const char *device_name(int bit) { return sb_device_name((sb_device)bit); }

static bool has_default(const sb_attr_info *attr) {
    return !attr->required && (attr->kind == SB_ATTR_INT || attr->kind == SB_ATTR_SCALAR) &&
           isfinite(attr->default_value);
}

static json_t *set_json(uint32_t set, bit_namer *name) {
    json_t *names = json_array();
    for (int bit = 0; name(bit); bit++)
        if (set >> bit & 1)
            names = io_json_append(names, json_string(name(bit)));
    return names;
}

static json_t *attr_json(const sb_attr_info *attr) {
    json_t *value = json_null();
    if (has_default(attr))
        value = attr->kind == SB_ATTR_INT ? json_integer((json_int_t)attr->default_value)
                                          : json_real(attr->default_value);
    return json_pack("{s:s,s:s,s:b,s:o,s:s}", "name", attr->name, "kind", kind_names[attr->kind],
                     "required", attr->required, "default", value, "summary", attr->summary);
}

static json_t *op_json(const sb_op_info *op) {
    json_t *attrs = json_array();
    for (int i = 0; i < op->attr_count; i++)
        attrs = io_json_append(attrs, attr_json(op->attrs[i]));
    return json_pack("{s:s,s:s,s:s,s:i,s:i,s:i,s:o,s:o,s:o,s:i}", "name", op->name, "summary",
                     op->summary, "inputs", op->inputs, "min_inputs", op->min_inputs, "max_inputs",
                     op->max_inputs, "outputs", op->output_count, "attributes", attrs, "dtypes",
                     set_json(op->dtypes, dtype_name), "devices",
                     set_json(sb_op_devices(op), device_name), "level", op->level);
}

static json_t *table_json(void) {
    json_t *table = json_array();
    for (int i = 0; sb_op_at(i); i++)
        table = io_json_append(table, op_json(sb_op_at(i)));
    return table;
}

typedef struct cell {
    char text[256];
} cell;

static void add_word(cell *words, const char *word) {
    const size_t used = strlen(words->text);
    snprintf(words->text + used, sizeof words->text - used, "%s%s", used ? " " : "", word);
}

static void add_set(cell *words, uint32_t set, bit_namer *name) {
    for (int bit = 0; name(bit); bit++)
        if (set >> bit & 1)
            add_word(words, name(bit));
}

static cell set_cell(uint32_t set, bit_namer *name) {
    cell words = {""};
    add_set(&words, set, name);
    return words;
}

static void print_op(const sb_op_info *op) {
    printf("%s: %s\n", op->name, op->summary);
    printf("  inputs      %s\n", op->inputs);
    printf("  dtypes      %s\n", set_cell(op->dtypes, dtype_name).text);
    printf("  devices     %s\n", set_cell(sb_op_devices(op), device_name).text);
    printf("  level       up to %d\n", op->level);
    printf("  attributes%s\n", op->attr_count ? "" : "  none");
    for (int i = 0; i < op->attr_count; i++) {
        const sb_attr_info *attr = op->attrs[i];
        printf("    %-9s %-7s %s", attr->name, kind_names[attr->kind], attr->summary);
        if (has_default(attr))
            printf(" (default %g)", attr->default_value);
        puts(attr->required ? " (required)" : "");
    }
}

/* All the dtypes' names on every row would bury the rest, so whole families get one word. */
static cell dtypes_cell(uint32_t dtypes) {
    static const struct {
        const char *name;
        uint32_t members;
    } families[] = {
        {"floats", 1U << SB_F32 | 1U << SB_F64 | 1U << SB_F16 | 1U << SB_BF16},
        {"integers", 1U << SB_I8 | 1U << SB_I16 | 1U << SB_I32 | 1U << SB_I64 | 1U << SB_U8 |
                         1U << SB_U16 | 1U << SB_U32},
        {"complex", 1U << SB_C64 | 1U << SB_C128},
    };
    cell words = {""};
    for (int i = 0; i < SB_COUNT(families); i++) {
        if ((dtypes & families[i].members) == families[i].members) {
            add_word(&words, families[i].name);
            dtypes &= ~families[i].members;
        }
    }
    add_set(&words, dtypes, dtype_name);
    return words;
}

enum { NAME, INPUTS, ATTRIBUTES, DTYPES, DEVICES, COLUMN_COUNT };

/* Row 0 is the heading. Returns false past the last row. */
static bool fill_row(int index, cell row[COLUMN_COUNT]) {
    static const cell heading[COLUMN_COUNT] = {
        {"operator"}, {"inputs"}, {"attributes"}, {"dtypes"}, {"devices"}};
    if (index == 0) {
        memcpy(row, heading, sizeof heading);
        return true;
    }
    const sb_op_info *op = sb_op_at(index - 1);
    if (!op)
        return false;
    memset(row, 0, sizeof heading);
    add_word(&row[NAME], op->name);
    add_word(&row[INPUTS], op->inputs);
    for (int i = 0; i < op->attr_count; i++)
        add_word(&row[ATTRIBUTES], op->attrs[i]->name);
    row[DTYPES] = dtypes_cell(op->dtypes);
    row[DEVICES] = set_cell(sb_op_devices(op), device_name);
    return true;
}

static void print_table(void) {
    cell row[COLUMN_COUNT];
    int widths[COLUMN_COUNT] = {0};
    for (int index = 0; fill_row(index, row); index++)
        for (int column = 0; column < COLUMN_COUNT; column++)
            widths[column] = (int)sb_max(widths[column], (int64_t)strlen(row[column].text));
    for (int index = 0; fill_row(index, row); index++) {
        for (int column = 0; column < COLUMN_COUNT - 1; column++)
            printf("%-*s  ", widths[column], row[column].text);
        puts(row[COLUMN_COUNT - 1].text);
    }
}

static cli_exit run(const cli_arguments *arguments) {
    if (arguments->operand_count > 1)
        return cli_usage_error(&cli_ops, "ops takes at most one NAME");
    const sb_op_info *op = NULL;
    if (arguments->operand_count == 1)
        CLI_TRY(cli_check_usage(sb_op_find(arguments->operands[0], &op)));
    if (cli_value(arguments, &cli_option_json))
        return cli_print_json(op ? op_json(op) : table_json());
    if (op)
        print_op(op);
    else
        print_table();
    return CLI_SUCCESS;
}

const cli_command cli_ops = {
    .name = "ops",
    .operands = "[NAME]",
    .summary = "list the operators, or describe one",
    .details = "Lists this build's operators, with their inputs, attributes, dtypes and devices.\n"
               "With a NAME, describes that operator and each of its attributes.\n",
    .options = {&cli_option_json},
    .run = run,
};
