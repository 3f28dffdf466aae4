#include "html/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static void print_escaped(FILE *out, const char *text) {
    for (; text && *text; text++) {
        switch (*text) {
        case '&': fputs("&amp;", out); break;
        case '<': fputs("&lt;", out); break;
        case '>': fputs("&gt;", out); break;
        case '"': fputs("&quot;", out); break;
        case '\'': fputs("&#39;", out); break;
        case '\n':
        case '\t': fputc(*text, out); break;
        default: fputc((unsigned char)*text < ' ' ? ' ' : *text, out);
        }
    }
}

static bool take(const char **format, const char *conversion) {
    const size_t length = strlen(conversion);
    if (strncmp(*format, conversion, length) != 0)
        return false;
    *format += length;
    return true;
}

void html_print(FILE *out, const char *format, ...) {
    va_list values;
    va_start(values, format);
    for (const char *mark; (mark = strchr(format, '%'));) {
        fwrite(format, 1, (size_t)(mark - format), out);
        format = mark;
        if (take(&format, "%s"))
            print_escaped(out, va_arg(values, const char *));
        else if (take(&format, "%.1f"))
            fprintf(out, "%.1f", va_arg(values, double));
        else if (take(&format, "%d"))
            fprintf(out, "%d", va_arg(values, int));
        else if (take(&format, "%zu"))
            fprintf(out, "%zu", va_arg(values, size_t));
        else if (take(&format, "%%"))
            fputc('%', out);
        else /* a mistake in a literal format; going on would misread the other values */
            abort();
    }
    fputs(format, out);
    va_end(values);
}

static bool continues_character(char byte) { return ((unsigned char)byte & 0xC0) == 0x80; }

html_label html_format(const char *format, ...) {
    html_label label;
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(label.text, sizeof label.text, format, values);
    va_end(values);
    if (length >= (int)sizeof label.text) {
        size_t end = sizeof label.text - sizeof "…";
        while (end > 0 && continues_character(label.text[end]))
            end--;
        memcpy(label.text + end, "…", sizeof "…");
    }
    return label;
}

void html_append(html_label *label, const char *separator, const char *text) {
    if (*text)
        *label = html_format("%s%s%s", label->text, *label->text ? separator : "", text);
}

size_t html_character_count(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += !continues_character(*text);
    return count;
}

static const char *skip_characters(const char *text, size_t count) {
    for (; count > 0; count--)
        do
            text++;
        while (continues_character(*text));
    return text;
}

html_label html_shorten(const char *text, int limit) {
    const size_t count = html_character_count(text), kept = (size_t)limit - 1;
    if (count <= (size_t)limit)
        return html_format("%s", text);
    const size_t head = kept / 3, tail = kept - head;
    return html_format("%.*s…%s", (int)(skip_characters(text, head) - text), text,
                       skip_characters(text, count - tail));
}

html_label html_number(double value) {
    if (!isfinite(value))
        return html_format("–");
    if (fabs(value) >= 100 && fabs(value) < 1e9)
        return html_format("%.0f", value);
    return html_format("%.3g", value);
}
