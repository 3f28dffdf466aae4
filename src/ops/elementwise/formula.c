/* Reads what an elementwise call asks for out of its operator and attributes. */
#include "ops/elementwise/elementwise.h"

#include <stdio.h>
#include <string.h>

#define FUNCTION_NAME(NAME, name) #name,
static const char *const unary_names[SB_UNARY_COUNT] = {"identity",
                                                        "neg",
                                                        "abs",
                                                        "relu",
                                                        "floor",
                                                        "ceil",
                                                        "conj",
                                                        "real",
                                                        "imag",
                                                        "sqrt",
                                                        "rcp",
                                                        "rsqrt",
                                                        SB_ELEMENTARY_FUNCTIONS(FUNCTION_NAME)};

static const char *const binary_names[SB_BINARY_COUNT] = {
    "add",   "sub",       "mul",  "div",        "pow",     "maximum",      "minimum",
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"};

/* The position of attribute `attr`'s text among `names`; 0 if it is not given. */
static sb_status choose(const sb_problem *problem, const char *attr, const char *const *names,
                        int count, int *choice) {
    const char *text = sb_attr_value(problem, attr)->text;
    char known[320] = "";
    for (*choice = 0; *choice < count; ++*choice) {
        if (!text || !strcmp(text, names[*choice]))
            return SB_OK;
        const size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", names[*choice]);
    }
    return SB_INVALID("%s=%s names no function; use one of %s", attr, text, known);
}

static sb_status permutation_labels(const sb_problem *problem, sb_labels *labels) {
    const sb_value *axes = sb_attr_value(problem, "axes");
    const int rank = problem->operands[0]->rank;
    if (axes->given && axes->count != rank)
        return SB_INVALID("axes lists %d axes, but shape %s has %d", axes->count,
                          sb_shape_of(problem->operands[0]).text, rank);
    int order[SB_MAX_RANK];
    SB_TRY(sb_resolve_axes(axes->integers, axes->count, rank, order));
    SB_TRY(sb_labels_broadcast(labels, problem->operands, problem->input_count));
    for (int axis = 0; axis < rank; axis++)
        labels->output.labels[axis] =
            labels->inputs[0].labels[axes->given ? order[axis] : rank - 1 - axis];
    return SB_OK;
}

static sb_status read_labels(const sb_problem *problem, sb_labels *labels) {
    if (problem->op->variant == SB_PERMUTE)
        return permutation_labels(problem, labels);
    const char *modes = sb_attr_value(problem, "modes")->text;
    if (!modes)
        return sb_labels_broadcast(labels, problem->operands, problem->input_count);
    if (!strstr(modes, "->"))
        return SB_INVALID("modes=%s lacks an output, as in \"ij,ji->ij\"", modes);
    SB_TRY(sb_labels_parse(labels, modes, problem->operands, problem->input_count));
    for (int input = 0; input < problem->input_count; input++) {
        for (int axis = 0; axis < labels->inputs[input].rank; axis++) {
            const int label = labels->inputs[input].labels[axis];
            if (!sb_label_axes(&labels->output, label))
                return SB_INVALID("%s of modes=%s is not in the output, and nothing is summed",
                                  sb_label_name(label).text, modes);
        }
    }
    return SB_OK;
}

/* Of a real number, the conjugate and the real part are the number. */
static sb_status drop_complex_functions(sb_formula *formula) {
    for (int term = 0; term < formula->term_count; term++) {
        sb_unary_function *function = &formula->functions[term];
        if (*function == SB_IMAG)
            return SB_INVALID("imag needs a complex input");
        if (*function == SB_CONJ || *function == SB_REAL)
            *function = SB_IDENTITY;
    }
    return SB_OK;
}

sb_status sb_check_complex_formula(const sb_formula *formula) {
    const uint64_t functions = 1 << SB_IDENTITY | 1 << SB_NEG | 1 << SB_ABS | 1 << SB_CONJ |
                               1 << SB_REAL | 1 << SB_IMAG,
                   joins = 1 << SB_ADD | 1 << SB_SUB | 1 << SB_MUL | 1 << SB_DIV | 1 << SB_EQUAL |
                           1 << SB_NOT_EQUAL;
    const char *lacking = NULL;
    for (int term = 0; term < formula->term_count; term++)
        if (!(functions >> formula->functions[term] & 1))
            lacking = unary_names[formula->functions[term]];
    for (int join = 0; join < SB_MAX_TERMS - 1; join++)
        if (!(joins >> formula->joins[join] & 1))
            lacking = binary_names[formula->joins[join]];
    return lacking ? SB_FAIL(SB_ERROR_UNSUPPORTED, "%s takes no complex numbers", lacking) : SB_OK;
}

sb_status sb_read_formula(const sb_problem *problem, sb_formula *formula) {
    static const char *const function_attrs[SB_MAX_TERMS] = {"f", "g", "h"};
    static const char *const join_attrs[SB_MAX_TERMS - 1] = {"inner", "outer"};
    const int variant = problem->op->variant;
    const bool selects = variant == SB_WHERE;
    *formula = (sb_formula){.term_count = problem->input_count - selects, .selects = selects};
    int choice;
    if (formula->term_count == 1) {
        formula->functions[0] = variant < 0 ? SB_IDENTITY : (sb_unary_function)variant;
    } else if (variant == SB_SWIGLU) {
        formula->functions[0] = (sb_unary_function)(SB_ELEMENTARY + SB_SILU);
    } else {
        for (int term = 0; term < formula->term_count && term < SB_MAX_TERMS; term++) {
            SB_TRY(choose(problem, function_attrs[term], unary_names, SB_UNARY_COUNT, &choice));
            formula->functions[term] = (sb_unary_function)choice;
        }
    }
    if (formula->term_count == 2 && !selects)
        formula->joins[0] = variant == SB_SWIGLU ? SB_MUL : (sb_binary_function)variant;
    for (int join = 0; formula->term_count == 3 && join < 2; join++) {
        SB_TRY(choose(problem, join_attrs[join], binary_names, SB_BINARY_COUNT, &choice));
        formula->joins[join] = (sb_binary_function)choice;
    }
    SB_TRY(sb_any_complex(problem->operands, problem->input_count)
               ? sb_check_complex_formula(formula)
               : drop_complex_functions(formula));
    return read_labels(problem, &formula->labels);
}

bool sb_formula_needs_floats(const sb_formula *formula) {
    bool needs = false;
    for (int join = 0; join < SB_MAX_TERMS - 1; join++)
        needs |= formula->joins[join] == SB_DIV || formula->joins[join] == SB_POW;
    for (int term = 0; term < formula->term_count; term++)
        needs |= formula->functions[term] >= SB_SQRT;
    return needs;
}

bool sb_formula_compares(const sb_formula *formula) {
    return formula->term_count > 1 && formula->joins[formula->term_count - 2] >= SB_EQUAL;
}

sb_work sb_formula_work(const sb_problem *problem, const sb_formula *formula) {
    /* 1 and 0 fit any output, whose dtype must not decide whether two integers are equal. */
    const bool counts_output = !sb_formula_compares(formula);
    const sb_work work =
        sb_working_type(problem->operands + formula->selects, formula->term_count + counts_output);
    /* A cast has no arithmetic, so it takes an integer straight to the output's dtype. */
    if (problem->op->variant == SB_CAST && !sb_is_float(problem->operands[0]->dtype) &&
        !sb_has_complex(problem))
        return SB_WORK_I64;
    return work == SB_WORK_I64 && sb_formula_needs_floats(formula) ? SB_WORK_F64 : work;
}

bool sb_formula_moves(const sb_problem *problem, const sb_formula *formula) {
    bool moves = formula->term_count == 1 || formula->selects;
    for (int term = 0; term < formula->term_count; term++)
        moves &= formula->functions[term] == SB_IDENTITY &&
                 problem->operands[formula->selects + term]->dtype == sb_output(problem)->dtype;
    return moves;
}
