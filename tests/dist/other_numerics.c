/* Linked into a program, this stands in for a library of another numerics version. */
#include "samebits.h"

int sb_numerics_version(void) { return 99; }
