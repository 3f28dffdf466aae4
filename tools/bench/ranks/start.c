#include "base/cpu.h"
#include "bench/config.h"
#include "bench/ranks/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WORDS = 256, TEXT_BYTES = 1 << 16 };

typedef struct command {
    const char *words[MOST_WORDS + 1];
    int count;
    char hosts[TEXT_BYTES], extra[TEXT_BYTES];
} command;

static sb_bench_code add(command *line, const char *word) {
    if (line->count == MOST_WORDS)
        return BENCH_INVALID("mpirun would get more than %d arguments", MOST_WORDS);
    line->words[line->count++] = word;
    return SB_BENCH_OK;
}

/* A host is a name, "name:slots", or an object with a host and its slots. */
static sb_bench_code add_hosts(command *line, const json_t *nodes) {
    json_t *hosts = NULL, *host;
    size_t i;
    BENCH_TRY(bench_read_list(nodes, "hosts", &hosts));
    json_array_foreach (hosts, i, host) {
        const char *name =
            json_is_string(host) ? json_string_value(host) : io_text_at(host, "host");
        const size_t used = strlen(line->hosts);
        if (!*name || *name == '-' || strpbrk(name, ", ") || used + strlen(name) + 32 > TEXT_BYTES)
            return bench_refuse("a host", host, "a name, with any slots after a colon");
        snprintf(line->hosts + used, TEXT_BYTES - used,
                 bench_number_at(host, "slots") >= 1 ? "%s%s:%.0f" : "%s%s", used ? "," : "", name,
                 bench_number_at(host, "slots"));
    }
    if (*line->hosts)
        BENCH_TRY(add(line, "--host"));
    return *line->hosts ? add(line, line->hosts) : SB_BENCH_OK;
}

/* A list of words, or a text that is split at its spaces. No shell sees them. */
static sb_bench_code add_extra(command *line, const json_t *nodes) {
    json_t *extra = io_get(nodes, "extra_mpi_args"), *word;
    size_t i;
    if (extra && !json_is_array(extra) &&
        (!json_is_string(extra) || json_string_length(extra) >= TEXT_BYTES))
        return bench_refuse("extra_mpi_args", extra, "a list of words");
    json_array_foreach (extra, i, word)
        BENCH_TRY(json_is_string(word) ? add(line, json_string_value(word))
                                       : bench_refuse("an argument of mpirun", word, "a text"));
    snprintf(line->extra, TEXT_BYTES, "%s", io_text_at(nodes, "extra_mpi_args"));
    for (char *rest, *next = strtok_r(line->extra, " \t", &rest); next;
         next = strtok_r(NULL, " \t", &rest))
        BENCH_TRY(add(line, next));
    return SB_BENCH_OK;
}

static sb_bench_code add_options(command *line, const json_t *config) {
    json_t *nodes = NULL;
    BENCH_TRY(bench_read_object(config, "multi_node", &nodes));
    BENCH_TRY(add_hosts(line, nodes));
    return add_extra(line, nodes);
}

sb_bench_code bench_check_hosts(sb_bench_test *test) {
    command line = {0};
    BENCH_TRY(bench_check_keys("multi_node", io_get(test->config, "multi_node"),
                               BENCH_NAMES("hosts", "extra_mpi_args"), NULL));
    return add_options(&line, test->config);
}

sb_bench_code bench_start_ranks(sb_bench_test *test, int count, bench_helper *ranks,
                                json_t **version) {
    const int threads = (int)sb_max(test->settings.threads / count, 1);
    char self[PATH_MAX], number[16];
    if (!sb_dist_available())
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s", sb_last_error());
    if (!realpath("/proc/self/exe", self))
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "cannot find this command, for mpirun to start");
    snprintf(number, sizeof number, "%d", count);
    command line = {{"mpirun", "--allow-run-as-root", "--oversubscribe", "-n", number}, .count = 5};
    if (threads > 1) /* which the one core that mpirun gives would hold back */
        setenv("OMPI_MCA_hwloc_base_binding_policy", "none", 0);
    BENCH_TRY(add_options(&line, test->config));
    BENCH_TRY(add(&line, self));
    BENCH_TRY(add(&line, BENCH_RANKS_COMMAND));
    if (count > sb_this_cpu()->cores && !*line.hosts)
        sb_bench_warn(test, "%d ranks share %d cores, so the times say little", count,
                      sb_this_cpu()->cores);
    ranks->name = "mpirun";
    BENCH_TRY(bench_start_helper(ranks, line.words, STDIN_FILENO, STDOUT_FILENO));
    json_t *reply;
    BENCH_TRY(bench_ask(
        ranks,
        json_pack("{s:s,s:i,s:s,s:i,s:s}", "do", "settle", "level", test->settings.level,
                  "arithmetic", sb_arithmetic_name((sb_arithmetic)test->settings.arithmetic),
                  "threads", threads, "isa", sb_isa_name((sb_isa)test->settings.isa)),
        NULL, 0, &reply));
    *version = json_incref(json_object_get(reply, "version"));
    json_decref(reply);
    return SB_BENCH_OK;
}
