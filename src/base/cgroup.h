/* The limits that a container puts on this process, through Linux's control groups. */
#ifndef SB_BASE_CGROUP_H
#define SB_BASE_CGROUP_H

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The number at that place among a file's words. NaN if there is none, as for "max". */
static inline double sb_cgroup_number(const char *folder, const char *name, int place) {
    char path[4200];
    double numbers[2];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    const int count = file ? fscanf(file, "%lf %lf", &numbers[0], &numbers[1]) : 0;
    if (file)
        fclose(file);
    return place < count ? numbers[place] : (double)NAN;
}

/* The least positive limit among this process's group and those above it, or infinity. `limit_in`
 * reads one group's folder, of version 2 or of version 1's `controller`. `root` is "" but in tests.
 * A container sees its own group at the top, whatever path /proc gives for it. */
static inline double sb_cgroup_limit(const char *root, const char *controller,
                                     double (*limit_in)(const char *folder, bool is_version_2)) {
    char line[4096], folder[4096];
    double least = INFINITY;
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(folder, "re");
    while (groups && fgets(line, sizeof line, groups)) {
        /* A line is "ID:CONTROLLERS:PATH", with no controllers in version 2. */
        char *rest = line;
        strsep(&rest, ":");
        char *names = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        const bool is_version_2 = path && !*names;
        bool is_wanted = is_version_2;
        for (const char *name; path && (name = strsep(&names, ","));)
            is_wanted |= !strcmp(name, controller);
        while (is_wanted) {
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root,
                     is_version_2 ? "" : controller, path);
            const double limit = limit_in(folder, is_version_2);
            least = limit > 0 && limit < least ? limit : least;
            char *last = strrchr(path, '/');
            if ((is_wanted = last != NULL))
                *last = '\0';
        }
    }
    if (groups)
        fclose(groups);
    return least;
}

#endif
