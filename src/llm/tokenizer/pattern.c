/* Translates a Split pattern for PCRE2. The patterns are written for Oniguruma or, since tokenizers
 * 1.0, for Rust's fancy-regex. The three engines read much of their syntax in different ways, so
 * this parser takes only the part whose meaning it can write for PCRE2, and refuses the rest. */
#include "llm/tokenizer/tokenizer.h"

#include <stdio.h>
#include <utf8proc.h>

enum { MOST_DEPTH = 32, NO_CHARACTER = -1 };

typedef struct parser {
    const char *pattern, *at; /* A zero ends the pattern. */
    bool is_oniguruma, ignores_case;
    int depth;
    int32_t last_letter; /* the last literal that ignored case in this alternative, in lower case */
    llm_bytes *out;
} parser;

/* What a quantifier must know of the expression before it. */
typedef struct operand {
    bool may_be_empty, is_quantified;
} operand;

static sb_status refuse(const parser *from, const char *what) {
    return LLM_LACKS("the pattern '%.120s' is not supported: regex engines differ on %s, at "
                     "'%.12s'; write the same pattern without it",
                     from->pattern, what, from->at);
}

static bool starts(const parser *from, const char *text) {
    return !strncmp(from->at, text, strlen(text));
}

static bool take(parser *from, const char *text) {
    const bool found = starts(from, text);
    from->at += found ? strlen(text) : 0;
    return found;
}

static sb_status emit(parser *from, const char *text) {
    return llm_append(from->out, text, strlen(text));
}

static sb_status emit_character(parser *from, int32_t character) {
    char text[16];
    if (from->ignores_case && character > 127)
        return refuse(from, "ignoring case beyond ASCII");
    snprintf(text, sizeof text, "\\x{%x}", (unsigned)character);
    return emit(from, text);
}

static int32_t take_character(parser *from) {
    int32_t character;
    from->at += utf8proc_iterate((const uint8_t *)from->at, -1, &character);
    return character;
}

/* A general category, or a script. PCRE2 would add to a script the characters that it shares with
 * others, unless sc= comes before the name. */
static sb_status translate_property(parser *from) {
    char name[64], text[80];
    int size = 0;
    if (sscanf(from->at + 2, "{%63[A-Za-z_]}%n", name, &size) != 1 || !size)
        return refuse(from, "this form of \\p");
    if (from->ignores_case)
        return refuse(from, "a property that ignores case");
    const bool is_category = strlen(name) <= 2 && strchr("CLMNPSZclmnpsz", *name);
    snprintf(text, sizeof text, "\\%c{%s%s}", from->at[1], is_category ? "" : "sc=", name);
    from->at += 2 + size;
    return emit(from, text);
}

/* \x{H...}, \uHHHH, or \xHH within ASCII. Above that, Oniguruma reads \xHH as a byte. */
static sb_status read_code_point(parser *from, int32_t *character) {
    const bool has_braces = starts(from, "\\x{"), is_byte = !has_braces && starts(from, "\\x");
    const char *digits = from->at + 2 + has_braces;
    const size_t found = strspn(digits, "0123456789abcdefABCDEF"), count = has_braces ? found
                                                                           : is_byte  ? 2
                                                                                      : 4;
    char number[8];
    if (!count || count > found || count > 6 || (has_braces && digits[count] != '}'))
        return refuse(from, "this escape");
    snprintf(number, sizeof number, "%.*s", (int)count, digits);
    *character = (int32_t)strtol(number, NULL, 16);
    if (is_byte && *character > 127)
        return refuse(from, "\\xHH beyond ASCII");
    from->at = digits + count + has_braces;
    return SB_OK;
}

/* Reads a character, plain or escaped. An escape for a set, such as \s, is translated at once, and
 * gives NO_CHARACTER. PCRE2's own \s has U+180E, which the other engines leave out. */
static sb_status read_member(parser *from, int32_t *character) {
    static const char *const sets[][2] = {{"\\s", "\\p{White_Space}"},
                                          {"\\S", "\\P{White_Space}"},
                                          {"\\d", "\\p{Nd}"},
                                          {"\\D", "\\P{Nd}"}};
    static const char *const controls[][2] = {
        {"\\t", "\t"}, {"\\n", "\n"}, {"\\r", "\r"}, {"\\f", "\f"}};
    *character = NO_CHARACTER;
    for (int i = 0; i < LLM_COUNT(sets); i++)
        if (take(from, sets[i][0]))
            return emit(from, sets[i][1]);
    for (int i = 0; i < LLM_COUNT(controls); i++) {
        if (take(from, controls[i][0])) {
            *character = (uint8_t)*controls[i][1];
            return SB_OK;
        }
    }
    if (starts(from, "\\p") || starts(from, "\\P"))
        return translate_property(from);
    if (starts(from, "\\x") || starts(from, "\\u"))
        return read_code_point(from, character);
    if (starts(from, "\\")) {
        const uint8_t escaped = (uint8_t)from->at[1];
        const bool is_literal = escaped > 127 ||
                                strchr(" !\"#$%&'()*+,-./:;=?@[\\]^_`{|}~", escaped) ||
                                (from->is_oniguruma && strchr("<>", escaped));
        if (!escaped || !is_literal)
            return refuse(from, "this escape");
        from->at++;
    }
    *character = take_character(from);
    return SB_OK;
}

static sb_status read_class_member(parser *from, int32_t *character) {
    if (!*from->at)
        return refuse(from, "a [ that is not closed");
    if (starts(from, "[") || starts(from, "&&") || starts(from, "--") || starts(from, "~~"))
        return refuse(from, "an operation on classes");
    if (from->ignores_case && (starts(from, "\\S") || starts(from, "\\D")))
        return refuse(from, "a negated class that ignores case");
    return read_member(from, character);
}

static sb_status translate_class(parser *from) {
    const bool is_negated = take(from, "^");
    if (starts(from, "]"))
        return refuse(from, "a ] that starts a class");
    if (is_negated && from->ignores_case)
        return refuse(from, "a negated class that ignores case");
    IO_TRY(emit(from, is_negated ? "[^" : "["));
    while (!take(from, "]")) {
        int32_t first, last;
        IO_TRY(read_class_member(from, &first));
        if (first == NO_CHARACTER)
            continue;
        IO_TRY(emit_character(from, first));
        if (starts(from, "-]") || starts(from, "--") || !take(from, "-"))
            continue;
        IO_TRY(emit(from, "-"));
        IO_TRY(read_class_member(from, &last));
        IO_TRY(last == NO_CHARACTER ? refuse(from, "a range that ends in a set")
                                    : emit_character(from, last));
    }
    return emit(from, "]");
}

/* Where case is ignored, Oniguruma lets "ss" match U+00DF, and "st", "ff", "fi" and "fl" match
 * their ligatures. The other engines compare one character at a time. */
static sb_status translate_member(parser *from) {
    int32_t character;
    IO_TRY(read_member(from, &character));
    const int32_t letter = from->ignores_case ? utf8proc_tolower(character) : NO_CHARACTER,
                  before = from->last_letter;
    if ((before == 's' && (letter == 's' || letter == 't')) ||
        (before == 'f' && (letter == 'f' || letter == 'i' || letter == 'l')))
        return refuse(from, "ignoring the case of two letters that have a ligature");
    from->last_letter = letter;
    return character == NO_CHARACTER ? SB_OK : emit_character(from, character);
}

static sb_status translate_alternatives(parser *from, operand *whole);

static sb_status translate_group(parser *from, operand *group) {
    static const char *const openings[] = {"(?=", "(?!", "(?<=", "(?<!", "(?>", "(?i:", "(?:"};
    const char *opening = NULL;
    for (int i = 0; i < LLM_COUNT(openings) && !opening; i++)
        opening = take(from, openings[i]) ? openings[i] : NULL;
    if (!opening && (starts(from, "(?") || starts(from, "(*")))
        return refuse(from, "this option or kind of group");
    if (!opening && take(from, "("))
        opening = "(?:";
    if (++from->depth > MOST_DEPTH)
        return refuse(from, "groups that are nested so deeply");
    const bool ignored_case = from->ignores_case;
    from->ignores_case |= opening[2] == 'i';
    IO_TRY(emit(from, opening));
    IO_TRY(translate_alternatives(from, group));
    from->ignores_case = ignored_case;
    from->depth--;
    if (opening[2] == '<' && group->may_be_empty)
        return refuse(from, "a lookbehind that may be empty");
    group->may_be_empty |= strchr("=!<", opening[2]) != NULL;
    return take(from, ")") ? emit(from, ")") : refuse(from, "a ( that is not closed");
}

/* In Oniguruma ^ and $ hold at the ends of each line, and in fancy-regex at those of the text. */
static sb_status translate_atom(parser *from, operand *atom) {
    static const char *const anchors[][3] = {
        {"^", "\\A", "^"}, {"$", "\\z", "$"}, {"\\A", "\\A", "\\A"}, {"\\z", "\\z", "\\z"}};
    *atom = (operand){0};
    for (int i = 0; i < LLM_COUNT(anchors); i++) {
        if (take(from, anchors[i][0])) {
            atom->may_be_empty = true;
            return emit(from, anchors[i][1 + from->is_oniguruma]);
        }
    }
    if (starts(from, "("))
        return translate_group(from, atom);
    if (take(from, "["))
        return translate_class(from);
    if (take(from, "."))
        return emit(from, "[^\\n]");
    if (strchr("*+?{", *from->at))
        return refuse(from, "a quantifier or a { in this place");
    return translate_member(from);
}

/* {n}, {n,}, {,m} or {n,m}. Oniguruma reads the ? of {n}? and the + of any count as a quantifier of
 * its own, so they are left for translate_atom to refuse. */
static sb_status translate_count(parser *from, operand *atom) {
    static const char digits[] = "0123456789";
    const char *least = from->at + 1, *comma = least + strspn(least, digits);
    const bool is_range = *comma == ',';
    const char *end = is_range ? comma + 1 + strspn(comma + 1, digits) : comma;
    if (*end != '}' || end == least + is_range)
        return refuse(from, "a { that starts no count");
    atom->may_be_empty |= strtol(least, NULL, 10) == 0;
    IO_TRY(emit(from, comma == least ? "{0" : "{"));
    IO_TRY(llm_append(from->out, least, (size_t)(end + 1 - least)));
    from->at = end + 1;
    return is_range && take(from, "?") ? emit(from, "?") : SB_OK;
}

/* The engines leave a loop at different times once its body matches nothing, and Oniguruma folds
 * two nested quantifiers into one that may prefer another match. */
static sb_status translate_quantifier(parser *from, operand *atom) {
    if (!*from->at || !strchr("*+?{", *from->at))
        return SB_OK;
    if (atom->may_be_empty || atom->is_quantified)
        return refuse(from, "a quantifier on what has one already, or may be empty");
    atom->is_quantified = true;
    if (starts(from, "{"))
        return from->last_letter == 's' || from->last_letter == 'f'
                   ? refuse(from, "ignoring the case of two letters that have a ligature")
                   : translate_count(from, atom);
    atom->may_be_empty = !starts(from, "+");
    const size_t size = from->at[1] == '?' || from->at[1] == '+' ? 2 : 1;
    from->at += size;
    return llm_append(from->out, from->at - size, size);
}

static sb_status translate_alternatives(parser *from, operand *whole) {
    size_t atoms = 0;
    operand atom = {0};
    *whole = (operand){0};
    for (;;) {
        bool may_be_empty = true;
        for (; *from->at && !starts(from, "|") && !starts(from, ")"); atoms++) {
            IO_TRY(translate_atom(from, &atom));
            IO_TRY(translate_quantifier(from, &atom));
            may_be_empty &= atom.may_be_empty;
        }
        whole->may_be_empty |= may_be_empty;
        if (!take(from, "|"))
            break;
        from->last_letter = NO_CHARACTER;
        IO_TRY(emit(from, "|"));
    }
    whole->is_quantified = atoms == 1 && atom.is_quantified;
    return SB_OK;
}

sb_status llm_translate_pattern(const char *pattern, bool is_oniguruma, llm_bytes *translated) {
    parser from = {pattern, pattern, is_oniguruma, .last_letter = NO_CHARACTER, .out = translated};
    /* Later in a pattern, Oniguruma lets (?i) gather the alternatives after it into a group. */
    from.ignores_case = take(&from, "(?i)");
    IO_TRY(emit(&from, from.ignores_case ? "(*LF)(?i)" : "(*LF)"));
    IO_TRY(translate_alternatives(&from, &(operand){0}));
    return *from.at ? refuse(&from, "a ) that closes nothing") : SB_OK;
}
