/* Carries the digests of a stored file over to the present numerics version. */
#include "check/digests.h"

#include <string.h>

/* Each digest of a sample call that a version changed, oldest first, and what it became. */
static const struct {
    int version;
    io_digest before, after;
} changes[] = {
    /* The norms and their gradients rescale a row whose squares overflow. */
    {2, {"c48eadd0aaf899cde7a17bde70f41ed0"}, {"6c5dcacba166246a0b28c5b0565a541d"}},
    {2, {"48160032b30144c9d576f4a006426c90"}, {"3328c7950d53ed84156cde2f0d0a4b9d"}},
    {2, {"7f1d51ca5918b8f4b12da0132e77789a"}, {"114a9c44a96fe3913b52c99e48002619"}},
    {2, {"826ed601f31fb33d9044249225de3813"}, {"7c81a97cf24a8e9966e56c58fd0f8d2e"}},
    {2, {"b5db8ab6af8545094586d5a6c1d99461"}, {"235ff1693e1829022bc1a2d6d0dc1522"}},
    {2, {"17fe12f9db32ee1395c6a5fda966f666"}, {"d3cbaadbfb3a78d3454ed79a9ef64f5b"}},
};

void check_migrate_line(check_line *line, int version) {
    for (int i = 0; i < SB_COUNT(changes); i++)
        if (changes[i].version > version && !strcmp(line->digest.hex, changes[i].before.hex))
            line->digest = changes[i].after;
}
