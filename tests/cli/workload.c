/* A program to profile and dump, on the static core library alone. Each argument is a step, WORD or
 * WORD=VALUE, from the table at the end. */
#include <samebits.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 48, DEPTH = 256, COLUMNS = 160, MOST_THREADS = 16 };

static float x[ROWS * DEPTH], weight[COLUMNS * DEPTH], y[ROWS * COLUMNS], z[ROWS * DEPTH];
static sb_stream *stream;
static sb_graph *graph;
static double alpha = 1;

static void must(sb_status status) {
    if (status == SB_OK)
        return;
    fprintf(stderr, "workload: %s\n", sb_last_error());
    _exit(3);
}

static sb_tensor matrix(float *data, int64_t rows, int64_t columns) {
    sb_tensor made;
    must(sb_tensor_init(&made, data, SB_F32, 2, (int64_t[]){rows, columns}));
    return made;
}

static long number(const char *value) { return *value ? strtol(value, NULL, 10) : 1; }

static void scaled_add(sb_tensor a, sb_tensor out, sb_stream *on) {
    const sb_attr scale = sb_attr_scalar("alpha", alpha);
    must(sb_call("add", (const sb_tensor *[]){&a, &a, &out}, 3, &scale, 1, NULL, on));
}

static void add(const char *value) {
    for (long i = number(value); i > 0; i--)
        scaled_add(matrix(x, 2, 4), matrix(z, 2, 4), stream);
}

static void shapes(const char *value) {
    for (long i = number(value); i > 0; i--)
        scaled_add(matrix(x, 1, i % 12000 + 1), matrix(z, 1, i % 12000 + 1), stream);
}

static void strided(const char *value) {
    sb_tensor transposed = matrix(x, ROWS, DEPTH);
    transposed.strides[0] = 1;
    transposed.strides[1] = ROWS;
    for (long i = number(value); i > 0; i--)
        scaled_add(transposed, matrix(z, ROWS, DEPTH), stream);
}

static void multiply(sb_tensor by, long times) {
    const sb_tensor a = matrix(x, ROWS, DEPTH), out = matrix(y, ROWS, COLUMNS);
    for (; times > 0; times--)
        must(sb_linear(&a, &by, NULL, &out, stream));
}

static void linear(const char *value) { multiply(matrix(weight, COLUMNS, DEPTH), number(value)); }

static void packed(const char *value) {
    static _Alignas(64) char memory[2 * sizeof weight];
    const sb_tensor plain = matrix(weight, COLUMNS, DEPTH);
    sb_tensor made;
    must(sb_packed_init(&made, &plain));
    made.data = memory;
    must(sb_pack(&plain, &made, stream));
    multiply(made, number(value));
}

static void softmax(const char *value) {
    const sb_tensor in_place = matrix(y, ROWS, COLUMNS);
    const sb_attr axis = sb_attr_int("axis", number(value));
    must(
        sb_call("softmax", (const sb_tensor *[]){&in_place, &in_place}, 2, &axis, 1, NULL, stream));
}

/* With beta = 0, over an output that holds `value`. */
static void contract(const char *value) {
    float held = (float)number(value);
    const sb_tensor a = matrix(x, 1, 4), out = matrix(&held, 1, 1);
    must(sb_contract("ik,jk->ij", 1, &a, &a, 0, &out, &out, NULL));
}

static sb_status nap(void *milliseconds) {
    usleep((useconds_t)(1000 * *(long *)milliseconds));
    return SB_OK;
}

static sb_status add_inside(void *unused) {
    (void)unused;
    scaled_add(matrix(x, 2, 4), matrix(z, 2, 4), NULL);
    return SB_OK;
}

static void host(const char *value) {
    static long milliseconds;
    milliseconds = *value ? number(value) : 0;
    must(sb_stream_host_task(stream, nap, &milliseconds));
}

static void named(const char *value) {
    const sb_task_info info = {sizeof info, value, .flops = 100, .bytes = 400};
    must(sb_stream_named_task(stream, &info, add_inside, NULL));
}

static void copy(const char *value) {
    must(sb_device_copy(SB_CPU, SB_WITHIN_DEVICE, z, x, (size_t)number(value), stream));
}

static void event(const char *unused) {
    (void)unused;
    sb_event *made;
    must(sb_event_create(&made));
    must(sb_event_record(made, stream));
    must(sb_event_wait(made, stream));
    sb_event_destroy(made);
}

static void use_stream(const char *value) {
    must(sb_stream_destroy(stream));
    stream = NULL;
    if (number(value))
        must(sb_stream_create(&stream, SB_CPU, 0));
}

static void capture(const char *value) {
    sb_graph_release(graph);
    graph = NULL;
    must(strcmp(value, "end") != 0 ? sb_capture_begin(stream, NULL, 0)
                                   : sb_capture_end(stream, &graph));
}

static void replay(const char *value) {
    void *workspace = malloc(sb_graph_workspace(graph) + 1);
    for (long i = number(value); i > 0; i--)
        must(sb_graph_run(graph, NULL, 0, NULL, 0, workspace, stream));
    must(sb_stream_wait(stream));
    free(workspace);
}

static void *add_own(void *digit) {
    float own[8] = {(float)*(const char *)digit}, sum[8];
    for (int i = 0; i < 100; i++, own[1] = sum[0])
        scaled_add(matrix(own, 2, 4), matrix(sum, 2, 4), NULL);
    return NULL;
}

/* A thread for each character, which is its data; all at once, or one after another. */
static void run_threads(const char *value, int at_once) {
    pthread_t started[MOST_THREADS];
    int count = 0;
    for (; value[count] && count < MOST_THREADS; count++)
        if (pthread_create(&started[count], NULL, add_own, (void *)(value + count)) ||
            (!at_once && pthread_join(started[count], NULL)))
            _exit(4);
    while (at_once && count)
        pthread_join(started[--count], NULL);
}

static void together(const char *value) { run_threads(value, 1); }
static void in_turn(const char *value) { run_threads(value, 0); }

static void fork_and_add(const char *value) {
    const pid_t child = fork();
    if (child == 0) {
        add(value);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

/* Moves x[5] by that many ULP. */
static void nudge(const char *value) {
    int32_t bits;
    memcpy(&bits, &x[5], sizeof bits);
    bits += (int32_t)number(value);
    memcpy(&x[5], &bits, sizeof bits);
}

static void limit_files(const char *value) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)number(value), (rlim_t)number(value)});
}

static void set_alpha(const char *value) { alpha = strtod(value, NULL); }
static void dumping(const char *value) {
    must(sb_set(SB_SCOPE_THREAD, SB_SETTING_DUMP, (int)number(value)));
}
static void cache(const char *value) { must(sb_cache_set_capacity(number(value))); }
static void push(const char *value) { must(sb_range_push(value)); }
static void pop(const char *value) { (void)value, must(sb_range_pop()); }
static void prof(const char *value) {
    must(*value ? sb_prof_start(value, SB_PROF_L1) : sb_prof_stop());
}
static void dump(const char *value) { must(*value ? sb_dump_start(value, NULL) : sb_dump_stop()); }
static void end_by(const char *value) { raise((int)number(value)); }
static void leave(const char *value) { _exit((int)number(value)); }

static void say(const char *value) {
    puts(value);
    fflush(stdout);
}

static const struct {
    const char *word;
    void (*take)(const char *value);
} steps[] = {
    {"add", add},           {"shapes", shapes},   {"strided", strided},   {"linear", linear},
    {"packed", packed},     {"softmax", softmax}, {"contract", contract}, {"host", host},
    {"named", named},       {"copy", copy},       {"event", event},       {"stream", use_stream},
    {"capture", capture},   {"replay", replay},   {"together", together}, {"in_turn", in_turn},
    {"fork", fork_and_add}, {"nudge", nudge},     {"limit", limit_files}, {"alpha", set_alpha},
    {"cache", cache},       {"push", push},       {"pop", pop},           {"prof", prof},
    {"dump", dump},         {"signal", end_by},   {"exit", leave},        {"say", say},
    {"dumping", dumping}};

int main(int argc, char **argv) {
    for (int i = 0; i < ROWS * DEPTH; i++)
        x[i] = (float)(i % 37) / 16 + 1;
    for (int i = 0; i < COLUMNS * DEPTH; i++)
        weight[i] = (float)(i % 29 - 14) / 100;
    for (int i = 1; i < argc; i++) {
        const size_t length = strcspn(argv[i], "=");
        size_t step = 0;
        while (strlen(steps[step].word) != length ||
               strncmp(argv[i], steps[step].word, length) != 0)
            if (++step == sizeof steps / sizeof *steps)
                must(sb_fail(SB_ERROR_INVALID, "%s is not a step", argv[i]));
        steps[step].take(argv[i] + length + (argv[i][length] == '='));
    }
    use_stream("0");
    sb_graph_release(graph);
    return 0;
}
