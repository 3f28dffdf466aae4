/* Numbers and names as the outputs spell them. */
#ifndef SB_PROF_SPELLING_H
#define SB_PROF_SPELLING_H

#include <stdbool.h>

enum { PROF_MAX_SCALARS = 4 };

/* The shortest decimal that reads back as the same number. */
typedef struct prof_number_text {
    char text[32];
} prof_number_text;

prof_number_text prof_exact_number(double value, bool is_single);

/* Text as a JSON string for the timeline, to be freed; NULL if memory ran out. */
char *prof_quote(const char *text);

/* As "alpha=2 beta=0.5". */
typedef struct prof_scalars_text {
    char text[PROF_MAX_SCALARS * 168];
} prof_scalars_text;

prof_scalars_text prof_word_scalars(const char *const *names, const double *values, int count);

/* As "3.2 ms". */
typedef struct prof_time_text {
    char text[32];
} prof_time_text;

prof_time_text prof_word_time(double ns);

#endif
