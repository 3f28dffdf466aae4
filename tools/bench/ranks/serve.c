#include "bench/config.h"
#include "bench/ranks/ranks.h"
#include "core/setting_list.h"
#include "dist/mpi.h"

#include <stdlib.h>
#include <string.h>

static sb_bench_code settle(sb_mesh *mesh, json_t *request, json_t *reply) {
    sb_options settings = SB_OPTIONS_INIT;
    char version[DIST_MPI_TEXT_BYTES] = "";
    (void)mesh;
    settings.device = SB_CPU;
    BENCH_TRY(bench_read_settings(request, &settings));
    dist_mpi.MPI_Get_library_version(version, &(int){0});
    version[strcspn(version, ",")] = '\0';
    json_object_set_new(reply, "version", io_json_text(version));
    return sb_bench_code_of(sb_impose_options(SB_SCOPE_PROCESS, settings));
}

static const struct {
    const char *name;
    bench_rank_work *work;
} works[] = {{"settle", settle},
             {"open_collective", bench_open_collective},
             {"time_collective", bench_time_collective},
             {"open_model", bench_open_shared_model},
             {"run_model", bench_run_shared_model}};

/* `*request` is NULL at the end. */
static sb_status share_request(sb_mesh *mesh, json_t **request) {
    const bool leads = !sb_mesh_describe(mesh)->rank;
    char *line = NULL;
    int64_t length = leads ? sb_max(getline(&line, &(size_t){0}, stdin), 0) : 0;
    sb_status status = sb_broadcast(mesh, &(sb_tensor){.data = &length, .dtype = SB_I64}, 0, NULL);
    if (!leads)
        line = malloc((size_t)length + 1);
    if (status == SB_OK)
        status = sb_broadcast(
            mesh, &(sb_tensor){line, SB_U8, .rank = 1, .shape = {length}, .strides = {1}}, 0, NULL);
    *request = status == SB_OK && length ? json_loadb(line, (size_t)length, 0, NULL) : NULL;
    free(line);
    return status;
}

/* The first failure ends the service, since the ranks may no longer be in step. */
static bool answer(sb_mesh *mesh, json_t *request) {
    json_t *reply = json_object();
    sb_bench_code code = BENCH_INVALID("the ranks do not know this request");
    for (int i = 0; i < SB_COUNT(works); i++)
        if (!strcmp(io_text_at(request, "do"), works[i].name))
            code = works[i].work(mesh, request, reply);
    json_object_set_new(reply, "message", io_json_text(code == SB_BENCH_OK ? "" : sb_last_error()));
    if (sb_mesh_agree(mesh, code == SB_BENCH_OK ? SB_OK : SB_ERROR_INVALID, "a request's end", NULL,
                      0) != SB_OK &&
        code == SB_BENCH_OK) {
        code = SB_BENCH_BACKEND;
        json_object_set_new(reply, "message", io_json_text(sb_last_error()));
    }
    json_object_set_new(reply, "code", json_integer(code));
    if (!sb_mesh_describe(mesh)->rank) {
        json_dumpf(reply, stdout, JSON_COMPACT);
        putchar('\n');
        fflush(stdout);
    }
    json_decref(reply);
    return code == SB_BENCH_OK;
}

sb_status bench_serve_ranks(void) {
    sb_mesh *mesh;
    SB_TRY(sb_mesh_create(&mesh, SB_WORLD, 1, (const char *[]){"ranks"}, (int64_t[]){-1}));
    sb_status status = SB_OK;
    json_t *request;
    for (bool goes_on = true; goes_on; json_decref(request)) {
        status = share_request(mesh, &request);
        goes_on = request && answer(mesh, request);
    }
    sb_mesh_close(mesh);
    return status;
}
