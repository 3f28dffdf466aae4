#include "core/labels.h"

#include <inttypes.h>
#include <string.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/* A term as it is written, before its ellipsis has a rank. */
typedef struct written_term {
    sb_term letters;
    int ellipsis_at; /* how many letters precede it, or -1 */
} written_term;

sb_label_text sb_label_name(int label) {
    if (label < SB_FIRST_LETTER)
        return (sb_label_text){"the ellipsis"};
    sb_label_text name = {"label '?'"};
    name.text[7] = letters[label - SB_FIRST_LETTER];
    return name;
}

/* Reads up to the next comma, arrow or end. */
static sb_status read_term(const char *spec, const char **cursor, written_term *term) {
    *term = (written_term){.ellipsis_at = -1};
    for (const char *at = *cursor;; at++) {
        if (!*at || *at == ',' || !strncmp(at, "->", 2)) {
            *cursor = at;
            return SB_OK;
        }
        const char *letter = strchr(letters, *at);
        if (letter) {
            if (term->letters.rank == SB_MAX_RANK)
                return SB_INVALID("a term of \"%s\" has more than %d labels", spec, SB_MAX_RANK);
            term->letters.labels[term->letters.rank++] =
                (unsigned char)(SB_FIRST_LETTER + (letter - letters));
        } else if (!strncmp(at, "...", 3) && term->ellipsis_at < 0) {
            term->ellipsis_at = term->letters.rank;
            at += 2;
        } else if (*at != ' ') {
            return SB_INVALID("\"%s\" is wrong at character %d: a term holds letters and at most "
                              "one \"...\"",
                              spec, (int)(at - spec) + 1);
        }
    }
}

static sb_term expand(const written_term *written, int ellipsis_rank) {
    sb_term term = {0};
    for (int i = 0; i <= written->letters.rank; i++) {
        if (i == written->ellipsis_at)
            for (int label = SB_FIRST_LETTER - ellipsis_rank; label < SB_FIRST_LETTER; label++)
                term.labels[term.rank++] = (unsigned char)label;
        if (i < written->letters.rank)
            term.labels[term.rank++] = written->letters.labels[i];
    }
    return term;
}

static sb_status measure(sb_labels *labels, const sb_tensor *const *inputs, int *uses) {
    int source[SB_LABEL_COUNT] = {0}; /* the input that gave each length */
    for (int input = 0; input < labels->input_count; input++) {
        const sb_term *term = &labels->inputs[input];
        for (int axis = 0; axis < term->rank; axis++) {
            const int label = term->labels[axis];
            const int64_t length = inputs[input]->shape[axis], known = labels->lengths[label];
            const int first_axis = __builtin_ctz(sb_label_axes(term, label));
            if (inputs[input]->shape[first_axis] != length)
                return SB_INVALID("%s takes a diagonal of input %d %s, but its axes %d and %d "
                                  "differ in length",
                                  sb_label_name(label).text, input, sb_shape_of(inputs[input]).text,
                                  first_axis, axis);
            if (uses[label]++ == 0 || known == 1) {
                labels->lengths[label] = length;
                source[label] = input;
            } else if (length != 1 && length != known) {
                return SB_INVALID("%s has length %" PRId64 " in input %d %s but %" PRId64
                                  " in input %d %s",
                                  sb_label_name(label).text, known, source[label],
                                  sb_shape_of(inputs[source[label]]).text, length, input,
                                  sb_shape_of(inputs[input]).text);
            }
        }
    }
    return SB_OK;
}

static sb_status output_too_deep(const char *spec) {
    return SB_INVALID("the output of \"%s\" has more than %d axes", spec, SB_MAX_RANK);
}

static sb_status implicit_output(sb_term *output, const char *spec, const int *uses) {
    for (int label = 0; label < SB_LABEL_COUNT; label++) {
        if (label < SB_FIRST_LETTER ? uses[label] == 0 : uses[label] != 1)
            continue;
        if (output->rank == SB_MAX_RANK)
            return output_too_deep(spec);
        output->labels[output->rank++] = (unsigned char)label;
    }
    return SB_OK;
}

static sb_status explicit_output(sb_term *output, const char *spec, const char *cursor,
                                 const int *uses) {
    written_term written;
    SB_TRY(read_term(spec, &cursor, &written));
    if (*cursor)
        return SB_INVALID("\"%s\" has more than one output term", spec);
    int ellipsis_rank = 0;
    for (int label = 0; label < SB_FIRST_LETTER; label++)
        ellipsis_rank += uses[label] > 0;
    if (ellipsis_rank && written.ellipsis_at < 0)
        return SB_INVALID("the output of \"%s\" lacks the \"...\" of the inputs", spec);
    if (ellipsis_rank + written.letters.rank > SB_MAX_RANK)
        return output_too_deep(spec);
    *output = expand(&written, ellipsis_rank);
    for (int axis = 0; axis < output->rank; axis++) {
        const int label = output->labels[axis];
        if (!uses[label] || sb_label_axes(output, label) != 1U << axis)
            return SB_INVALID("%s in the output of \"%s\" is %s", sb_label_name(label).text, spec,
                              uses[label] ? "repeated" : "in no input");
    }
    return SB_OK;
}

sb_status sb_labels_parse(sb_labels *labels, const char *spec, const sb_tensor *const *inputs,
                          int input_count) {
    *labels = (sb_labels){.input_count = input_count};
    int terms = 1;
    for (const char *at = spec; *at && strncmp(at, "->", 2) != 0; at++)
        terms += *at == ',';
    if (terms != input_count)
        return SB_INVALID("\"%s\" names %d input%s, but there %s %d", spec, terms,
                          terms == 1 ? "" : "s", input_count == 1 ? "is" : "are", input_count);

    const char *cursor = spec;
    for (int input = 0; input < input_count; input++) {
        written_term written;
        cursor += input > 0; /* the comma */
        SB_TRY(read_term(spec, &cursor, &written));
        const int unnamed = inputs[input]->rank - written.letters.rank;
        if (unnamed < 0 || (unnamed > 0 && written.ellipsis_at < 0))
            return SB_INVALID("\"%s\" gives input %d %d labels, but its shape %s has %d axes", spec,
                              input, written.letters.rank, sb_shape_of(inputs[input]).text,
                              inputs[input]->rank);
        labels->inputs[input] = expand(&written, unnamed);
    }
    int uses[SB_LABEL_COUNT] = {0};
    SB_TRY(measure(labels, inputs, uses));
    return *cursor ? explicit_output(&labels->output, spec, cursor + 2, uses)
                   : implicit_output(&labels->output, spec, uses);
}

static void label_as_ellipsis(sb_term *term, int rank) {
    term->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        term->labels[axis] = (unsigned char)(SB_FIRST_LETTER - rank + axis);
}

sb_status sb_labels_broadcast(sb_labels *labels, const sb_tensor *const *inputs, int input_count) {
    sb_tensor shape;
    shape.rank = 0;
    for (int input = 0; input < input_count; input++) {
        if (!sb_broadcast_shape(&shape, inputs[input])) {
            shape.rank = 0;
            for (int earlier = 0; earlier < input; earlier++)
                sb_broadcast_shape(&shape, inputs[earlier]);
            return SB_INVALID("shapes %s and %s do not broadcast", sb_shape_of(&shape).text,
                              sb_shape_of(inputs[input]).text);
        }
        label_as_ellipsis(&labels->inputs[input], inputs[input]->rank);
    }
    labels->input_count = input_count;
    label_as_ellipsis(&labels->output, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        labels->lengths[labels->output.labels[axis]] = shape.shape[axis];
    return SB_OK;
}

sb_status sb_labels_tensor(const sb_labels *labels, const sb_term *term, sb_dtype dtype,
                           sb_tensor *tensor) {
    int64_t shape[SB_MAX_RANK] = {0};
    for (int axis = 0; axis < term->rank; axis++)
        shape[axis] = labels->lengths[term->labels[axis]];
    return sb_tensor_init(tensor, NULL, dtype, term->rank, shape);
}

uint32_t sb_label_axes(const sb_term *term, int label) {
    uint32_t axes = 0;
    for (int axis = 0; axis < term->rank; axis++)
        axes |= (uint32_t)(term->labels[axis] == label) << axis;
    return axes;
}

int64_t sb_label_stride(const sb_term *term, const sb_tensor *tensor, int label) {
    int64_t stride = 0;
    for (int axis = 0; axis < term->rank; axis++)
        if (term->labels[axis] == label && tensor->shape[axis] > 1)
            stride += tensor->strides[axis];
    return stride;
}

bool sb_labels_row_axes(const sb_labels *labels, const sb_tensor *const *inputs, int axis,
                        uint32_t *axes) {
    for (int input = 0; input < labels->input_count; input++) {
        axes[input] = sb_label_axes(&labels->inputs[input], labels->output.labels[axis]);
        if (axes[input] && inputs[input]->format == SB_PACKED)
            return false;
        if (axes[input] && inputs[input]->shape[__builtin_ctz(axes[input])] == 1)
            axes[input] = 0;
    }
    return true;
}
