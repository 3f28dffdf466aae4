/* A container's CPU quota, read from a folder that is laid out as /proc and /sys are. */
#include "base/cores.h"
#include "framework/op_test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void put(const char *root, const char *name, const char *text) {
    char path[512];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    if (file) {
        fputs(text, file);
        fclose(file);
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void test_cores(sb_stream *stream, test_stats *stats) {
    char root[] = "/tmp/samebits-cgroups-XXXXXX";
    (void)stream;
    TEST_CASE_BEGIN("the least quota of a group and of those above it counts, rounded up");
    TEST_ASSERT(mkdtemp(root) && sb_quota_of_cores(root) == 0);
    put(root, "proc/self/cgroup", "0::/pods/job\n");
    put(root, "sys/fs/cgroup/pods/job/cpu.max", "max 100000\n");
    TEST_ASSERT(sb_quota_of_cores(root) == 0);
    put(root, "sys/fs/cgroup/pods/cpu.max", "350000 100000\n");
    TEST_ASSERT(sb_quota_of_cores(root) == 4);
    put(root, "sys/fs/cgroup/pods/job/cpu.max", "10000 100000\n");
    TEST_ASSERT(sb_quota_of_cores(root) == 1);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("version 1, in a container that sees its group at the top");
    put(root, "proc/self/cgroup", "5:cpuset:/pods/job\n4:cpu,cpuacct:/docker/1f\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    TEST_ASSERT(sb_quota_of_cores(root) == 0);
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    TEST_ASSERT(sb_quota_of_cores(root) == 3);
    TEST_CASE_PASS();
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
REGISTER_TEST(cores, test_cores)
