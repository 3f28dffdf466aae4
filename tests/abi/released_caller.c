/* A program of the first release. It is compiled against the headers in released/, and runs on
 * today's libraries. It passes every struct that carries its size, each against a guard page, so
 * a library that reads or writes a field which this caller lacks will crash.
 *
 * Usage: released_caller MODEL FOLDER. It prints digests, which released_caller.txt has too. */
#include "released/samebits.h"
#include "released/samebits_dist.h"
#include "released/samebits_llm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition)
#define OK(call) require((call) == SB_OK, #call)
#define GUARDED(type, ...) ((type *)before_a_guard_page(&(type)__VA_ARGS__, sizeof(type)))

enum { ROWS = 5, DEPTH = 150, COLUMNS = 33 };
static float inputs[ROWS * DEPTH], weights[COLUMNS * DEPTH], outputs[ROWS * COLUMNS];
static sb_tensor x, w, y;

static void require(int holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "%s failed: %s\n", what, sb_last_error());
    exit(1);
}

static void *before_a_guard_page(const void *value, size_t size) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return memcpy(pages + page - size, value, size);
}

/* It clears the result, so that the next call must write it again. */
static void print_result(const char *name) {
    char digest[33];
    OK(sb_tensor_digest(&y, digest));
    printf("%s %s\n", digest, name);
    memset(outputs, 0, sizeof outputs);
}

static void fill(sb_tensor *tensor, float *data, int64_t rows, int64_t seed) {
    const int64_t shape[] = {rows, DEPTH};
    const sb_attr attrs[] = {sb_attr_ints("shape", shape, 2), sb_attr_int("seed", seed)};
    OK(sb_tensor_init(tensor, data, SB_F32, 2, shape));
    OK(sb_call("normal", (const sb_tensor *[]){tensor}, 1, attrs, 2, NULL, NULL));
}

static void use_a_plan(void) {
    sb_options *options = GUARDED(sb_options, SB_OPTIONS_INIT);
    sb_plan_info *info = GUARDED(sb_plan_info, {.size = sizeof(sb_plan_info)});
    sb_plan *plan;
    options->threads = 3;
    OK(sb_options_resolve(options));
    OK(sb_plan_einsum(&plan, "mk,nk->mn", &x, &w, &y, options));
    OK(sb_plan_describe(plan, info));
    REQUIRE(info->level == SB_LEVEL_BATCH && info->threads == 3);
    REQUIRE(info->flops == 2.0 * ROWS * DEPTH * COLUMNS);
    void *workspace = malloc(info->workspace + 1);
    OK(sb_run(plan, (void *[]){inputs, weights, outputs}, workspace, NULL));
    print_result("a plan");
    free(workspace);
    sb_plan_release(plan);
}

static sb_status count_a_call(void *calls) {
    ++*(int *)calls;
    return SB_OK;
}

static void use_a_stream(void) {
    sb_cache_info *cache = GUARDED(sb_cache_info, {.size = sizeof(sb_cache_info)});
    sb_stream *stream;
    int calls = 0;
    OK(sb_stream_create(&stream, SB_CPU, 0));
    OK(sb_linear(&x, &w, NULL, &y, stream));
    OK(sb_unary("softmax", &y, &y, stream));
    OK(sb_stream_named_task(stream, GUARDED(sb_task_info, {sizeof(sb_task_info), .name = "count"}),
                            count_a_call, &calls));
    OK(sb_stream_destroy(stream));
    OK(sb_cache_describe(cache));
    REQUIRE(calls == 1 && cache->plans >= 2);
    print_result("a stream");
}

static void in_turn(void *context, int count, void (*task)(void *, int), void *argument) {
    (void)context;
    for (int i = 0; i < count; i++)
        task(argument, i);
}

static void use_a_host_and_a_dump(const char *folder) {
    const sb_tensor *operands[] = {&x, &w, &y};
    OK(sb_set_host(GUARDED(sb_host, {sizeof(sb_host), .parallel_for = in_turn})));
    OK(sb_dump_start(folder, NULL));
    OK(sb_linear(&x, &w, NULL, &y, NULL));
    OK(sb_dump_foreign(GUARDED(sb_foreign_call, {sizeof(sb_foreign_call), "theirs", NULL, NULL, 1,
                                                 SB_ISA_SCALAR, operands, 2, 1})));
    OK(sb_dump_stop());
    OK(sb_set_host(NULL));
    print_result("a host's threads");
}

static void use_a_model(const char *model) {
    sb_llm_request *request = GUARDED(sb_llm_request, SB_LLM_REQUEST_INIT);
    const sb_llm_sequence *answer;
    sb_llm *llm;
    request->prompt = (const int32_t[]){5, 17, 200};
    request->prompt_count = 3;
    request->max_tokens = 8;
    OK(sb_llm_open(&llm, model, GUARDED(sb_llm_options, SB_LLM_OPTIONS_INIT), NULL));
    OK(sb_llm_submit(llm, request, &answer));
    while (answer->finish == SB_LLM_UNFINISHED)
        OK(sb_llm_step(llm));
    REQUIRE(answer->count == 8 && answer->finish == SB_LLM_LENGTH);
    printf("%s a greedy answer\n", answer->digest);
    sb_llm_release(answer);
    sb_llm_close(llm);
}

static void use_a_mesh(void) {
    sb_mesh_counters *counters = GUARDED(sb_mesh_counters, {.size = sizeof(sb_mesh_counters)});
    sb_mesh *mesh;
    counters->bytes_sent = -1;
    OK(sb_mesh_create(&mesh, SB_WORLD, 1, (const char *[]){"all"}, (int64_t[]){-1}));
    OK(sb_mesh_count(mesh, counters));
    REQUIRE(counters->bytes_sent == 0);
    sb_mesh_close(mesh);
}

int main(int count, char **words) {
    REQUIRE(count == 3);
    fill(&x, inputs, ROWS, 1);
    fill(&w, weights, COLUMNS, 2);
    OK(sb_tensor_init(&y, outputs, SB_F32, 2, (int64_t[]){ROWS, COLUMNS}));
    use_a_plan();
    use_a_stream();
    use_a_host_and_a_dump(words[2]);
    use_a_model(words[1]);
    if (sb_dist_available())
        use_a_mesh();
    else
        fprintf(stderr, "skipped the mesh: %s\n", sb_last_error());
    return 0;
}
