#include "bench/python/process.h"

#include "bench/config.h"
#include "bench/isolate.h"
#include "bench/measure/idle.h"
#include "bench/support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHANNEL = 3 }; /* the descriptor on Python's side */

static pid_t python;
static int channel;
static FILE *replies;
static volatile sig_atomic_t busy;

static int spawn(const char *program, int their_end) {
    const bench_path host = bench_support_path("samebits_host.py");
    const char *const words[] = {program, "-B", "-u", host.text, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, their_end, CHANNEL);
    const int error = posix_spawnp(&python, program, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static sb_bench_code start(void) {
    const char *program = getenv("SAMEBITS_PYTHON");
    program = program && *program ? program : "python3";
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        return BENCH_FAIL(SB_BENCH_SYSTEM, "cannot make a socket: %s", strerror(errno));
    for (int i = 0; i < 2; i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    const int error = spawn(program, ends[1]);
    close(ends[1]);
    if (error) {
        python = 0;
        close(ends[0]);
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "cannot run %s: %s; SAMEBITS_PYTHON names the Python to use", program,
                          strerror(error));
    }
    bench_watch_process(python);
    channel = ends[0];
    replies = fdopen(channel, "r");
    return replies ? SB_BENCH_OK : BENCH_NO_MEMORY;
}

static int reap(void) {
    int status = 0;
    shutdown(channel, SHUT_RDWR);
    waitpid(python, &status, 0);
    python = busy = 0;
    return status;
}

static sb_bench_code lost(void) {
    const int status = reap();
    fclose(replies);
    return BENCH_FAIL(SB_BENCH_SYSTEM, "its Python process %s", bench_ending(status));
}

static bool send_all(const char *bytes, size_t size) {
    while (size) {
        const ssize_t sent = send(channel, bytes, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        bytes += sb_max(sent, 0);
        size -= (size_t)sb_max(sent, 0);
    }
    return true;
}

static json_t *exchange(const char *request, const io_piece *pieces, int piece_count) {
    bool sent = send_all(request, strlen(request)) && send_all("\n", 1);
    for (int i = 0; i < piece_count; i++)
        sent = sent && send_all(pieces[i].bytes, pieces[i].size);
    char *line = NULL;
    size_t capacity = 0;
    json_t *reply =
        sent && getline(&line, &capacity, replies) > 0 ? json_loads(line, 0, NULL) : NULL;
    free(line);
    return reply;
}

sb_bench_code bench_ask_python(json_t *request, const io_piece *pieces, int piece_count,
                               json_t **reply) {
    char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    sb_bench_code code = !text ? BENCH_NO_MEMORY : python ? SB_BENCH_OK : start();
    json_t *answer = NULL;
    if (code == SB_BENCH_OK) {
        busy = true;
        answer = exchange(text, pieces, piece_count);
        busy = false;
        code = answer ? (sb_bench_code)bench_number_at(answer, "code") : lost();
    }
    free(text);
    if (answer && code != SB_BENCH_OK)
        sb_bench_fail(code, "%s", bench_text_at(answer, "message"));
    if (reply && code == SB_BENCH_OK)
        *reply = answer;
    else
        json_decref(answer);
    return code;
}

sb_bench_code bench_read_from_python(void *bytes, size_t size) {
    busy = true;
    const size_t read = fread(bytes, 1, size, replies);
    busy = false;
    return read == size ? SB_BENCH_OK : lost();
}

bool bench_python_is_idle(void) { return python && !busy; }

void bench_stop_python(void) {
    if (python && busy)
        kill(python, SIGTERM);
    if (python)
        reap();
}
