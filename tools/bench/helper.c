#include "bench/helper.h"

#include "bench/config.h"
#include "bench/isolate.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

sb_bench_code bench_start_helper(bench_helper *helper, const char *const *words, int first,
                                 int last) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        return BENCH_FAIL(SB_BENCH_SYSTEM, "cannot make a socket: %s", strerror(errno));
    for (int i = 0; i < 2; i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int descriptor = first; descriptor <= last; descriptor++)
        posix_spawn_file_actions_adddup2(&actions, ends[1], descriptor);
    const int error =
        posix_spawnp(&helper->process, *words, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error) {
        helper->process = 0;
        close(ends[0]);
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "cannot run %s: %s", *words, strerror(error));
    }
    helper->channel = ends[0];
    helper->replies = fdopen(helper->channel, "r");
    return helper->replies ? SB_BENCH_OK : BENCH_NO_MEMORY;
}

static int reap(bench_helper *helper) {
    int status = 0;
    shutdown(helper->channel, SHUT_RDWR);
    waitpid(helper->process, &status, 0);
    helper->process = helper->busy = 0;
    return status;
}

static sb_bench_code lost(bench_helper *helper) {
    const int status = reap(helper);
    fclose(helper->replies);
    return BENCH_FAIL(SB_BENCH_SYSTEM, "its %s process %s", helper->name, bench_ending(status));
}

static bool send_all(const bench_helper *helper, const char *bytes, size_t size) {
    while (size) {
        const ssize_t sent = send(helper->channel, bytes, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        bytes += sb_max(sent, 0);
        size -= (size_t)sb_max(sent, 0);
    }
    return true;
}

/* Other lines, such as a launcher's, are passed on. */
static json_t *exchange(const bench_helper *helper, const char *request, const io_piece *pieces,
                        int piece_count) {
    bool sent = send_all(helper, request, strlen(request)) && send_all(helper, "\n", 1);
    for (int i = 0; i < piece_count; i++)
        sent = sent && send_all(helper, pieces[i].bytes, pieces[i].size);
    char *line = NULL;
    size_t capacity = 0;
    while ((sent = sent && getline(&line, &capacity, helper->replies) > 0) && *line != '{')
        fputs(line, stderr);
    json_t *reply = sent ? json_loads(line, 0, NULL) : NULL;
    free(line);
    return reply;
}

sb_bench_code bench_ask(bench_helper *helper, json_t *request, const io_piece *pieces,
                        int piece_count, json_t **reply) {
    char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!text)
        return BENCH_NO_MEMORY;
    helper->busy = true;
    json_t *answer = exchange(helper, text, pieces, piece_count);
    helper->busy = false;
    free(text);
    const sb_bench_code code =
        answer ? (sb_bench_code)bench_number_at(answer, "code") : lost(helper);
    if (answer && code != SB_BENCH_OK)
        sb_bench_fail(code, "%s", io_text_at(answer, "message"));
    if (reply && code == SB_BENCH_OK)
        *reply = answer;
    else
        json_decref(answer);
    return code;
}

sb_bench_code bench_read_from(bench_helper *helper, void *bytes, size_t size) {
    helper->busy = true;
    const size_t read = fread(bytes, 1, size, helper->replies);
    helper->busy = false;
    return read == size ? SB_BENCH_OK : lost(helper);
}

void bench_stop_helper(bench_helper *helper) {
    if (helper->process && helper->busy)
        kill(helper->process, SIGTERM);
    if (helper->process)
        reap(helper);
}
