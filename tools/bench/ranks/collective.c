/* The ranks' side of the comm tests: one collective at one size, as ours and as MPI's own. */
#include "bench/ranks/collective.h"

#include "bench/config.h"
#include "bench/measure/memory.h"
#include "bench/ranks/ranks.h"
#include "dist/mpi.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHECKED = 16, WINDOWS = 3 }; /* elements in a row, at a share's start, middle and end */

static struct {
    bench_collective collective;
    char reduction[8];
    int ranks, rank;
    int64_t share;
    sb_tensor x, out;
    void *memory[2];
    mpi_op op; /* NULL if MPI has no such reduction */
} now;

static bool reduces(void) { return now.collective <= BENCH_REDUCE_SCATTER; }

static sb_tensor vector(void *data, int64_t count) {
    return (sb_tensor){data, now.x.dtype, .rank = 1, .shape = {count}, .strides = {1}};
}

/* Any rank can make any run of another's input. */
static sb_status make_input(int rank, int64_t first, sb_tensor to) {
    const sb_attr attrs[] = {sb_attr_int("shape", to.shape[0]), sb_attr_int("seed", rank),
                             sb_attr_int("offset", first), sb_attr_scalar("low", 0.5),
                             sb_attr_scalar("high", 1.5)};
    return sb_call("uniform", (const sb_tensor *[]){&to}, 1, attrs, SB_COUNT(attrs), NULL, NULL);
}

static sb_status run_ours(sb_mesh *mesh) {
    switch (now.collective) {
    case BENCH_ALL_REDUCE: return sb_all_reduce(mesh, now.reduction, &now.x, &now.out, NULL);
    case BENCH_REDUCE_SCATTER:
        return sb_reduce_scatter(mesh, now.reduction, &now.x, 0, NULL, &now.out, NULL);
    case BENCH_ALL_GATHER: return sb_all_gather(mesh, &now.x, 0, NULL, &now.out, NULL);
    case BENCH_ALL_TO_ALL: return sb_all_to_all(mesh, &now.x, 0, NULL, NULL, &now.out, NULL);
    case BENCH_BROADCAST: return sb_broadcast(mesh, now.rank ? &now.out : &now.x, 0, NULL);
    default:
        return sb_send_receive(mesh, &now.x, (now.rank + 1) % now.ranks, &now.out,
                               (now.rank + now.ranks - 1) % now.ranks, NULL);
    }
}

static sb_status run_theirs(sb_mesh *mesh) {
    const dist_mpi_table *mpi = &dist_mpi;
    mpi_comm world = mpi->MPI_COMM_WORLD;
    mpi_type type = !reduces()              ? mpi->MPI_BYTE
                    : now.x.dtype == SB_F64 ? mpi->MPI_DOUBLE
                                            : mpi->MPI_FLOAT;
    const int count = (int)now.share * (reduces() ? 1 : (int)sb_dtype_size(now.x.dtype));
    void *x = now.x.data, *out = now.out.data;
    int code;
    (void)mesh;
    switch (now.collective) {
    case BENCH_ALL_REDUCE: code = mpi->MPI_Allreduce(x, out, count, type, now.op, world); break;
    case BENCH_REDUCE_SCATTER:
        code = mpi->MPI_Reduce_scatter_block(x, out, count, type, now.op, world);
        break;
    case BENCH_ALL_GATHER:
        code = mpi->MPI_Allgather(x, count, type, out, count, type, world);
        break;
    case BENCH_ALL_TO_ALL: code = mpi->MPI_Alltoall(x, count, type, out, count, type, world); break;
    case BENCH_BROADCAST: code = mpi->MPI_Bcast(now.rank ? out : x, count, type, 0, world); break;
    default:
        code = mpi->MPI_Sendrecv(x, count, type, (now.rank + 1) % now.ranks, 0, out, count, type,
                                 (now.rank + now.ranks - 1) % now.ranks, 0, world, NULL);
    }
    return dist_check_mpi(code);
}

/* What out should hold from element `at` of its share `part` on, by the reference code. */
static sb_status expect(int part, int64_t at, const sb_tensor *expected) {
    const int64_t count = expected->shape[0];
    at += now.collective == BENCH_REDUCE_SCATTER || now.collective == BENCH_ALL_TO_ALL
              ? now.rank * now.share
              : 0;
    if (!reduces())
        return make_input(now.collective == BENCH_RING ? (now.rank + now.ranks - 1) % now.ranks
                                                       : part,
                          at, *expected);
    static double values[BENCH_MAX_RANKS][CHECKED];
    const sb_tensor stack = {
        values, now.x.dtype, .rank = 2, .shape = {now.ranks, count},
        .strides = {(int64_t)(sizeof *values / sb_dtype_size(now.x.dtype)), 1}};
    for (int rank = 0; rank < now.ranks; rank++)
        SB_TRY(make_input(rank, at, vector(values[rank], count)));
    const sb_attr axis = sb_attr_int("axis", 0);
    return sb_call_reference(now.reduction, (const sb_tensor *[]){&stack, expected}, 2, &axis, 1);
}

static double element(const void *values, int64_t i) {
    return now.x.dtype == SB_F64 ? ((const double *)values)[i] : ((const float *)values)[i];
}

/* MPI's reductions need only be close. */
static sb_bench_code check(sb_mesh *mesh, bool is_ours) {
    const size_t each = sb_dtype_size(now.x.dtype);
    const int64_t count = sb_min(CHECKED, now.share);
    memset(now.out.data, 0, sb_tensor_bytes(&now.out));
    BENCH_TRY(sb_bench_code_of((is_ours ? run_ours : run_theirs)(mesh)));
    bool is_right = true;
    for (int64_t i = 0; i < WINDOWS * now.out.shape[0] / now.share; i++) {
        const int64_t part = i / WINDOWS, at = (now.share - count) * (i % WINDOWS) / (WINDOWS - 1);
        const char *found = (char *)now.out.data + (size_t)(part * now.share + at) * each;
        double room[CHECKED];
        const sb_tensor expected = vector(room, count);
        BENCH_TRY(sb_bench_code_of(expect((int)part, at, &expected)));
        if (is_ours || !reduces())
            is_right &= !memcmp(found, room, (size_t)count * each);
        for (int64_t j = 0; !is_ours && reduces() && j < count; j++)
            is_right &= fabs(element(found, j) - element(room, j)) <= 1e-4 * element(room, j);
    }
    is_right |= now.collective == BENCH_BROADCAST && !now.rank;
    return sb_mesh_agree(
               mesh,
               is_right ? SB_OK : SB_INVALID("%s gave wrong values", is_ours ? "samebits" : "MPI"),
               "a check", NULL, 0) == SB_OK
               ? SB_BENCH_OK
               : SB_BENCH_BACKEND;
}

static sb_bench_code allocate(int64_t count) {
    for (int i = 0; i < 2; i++) {
        sb_tensor *tensor = i ? &now.out : &now.x;
        *tensor =
            vector(NULL, now.collective == (i ? BENCH_REDUCE_SCATTER : BENCH_ALL_GATHER) ? now.share
                                                                                         : count);
        free(now.memory[i]);
        now.memory[i] = NULL;
        BENCH_TRY(bench_allocate_operand(tensor, i, &now.memory[i]));
    }
    return sb_bench_code_of(make_input(now.rank, 0, now.x));
}

sb_bench_code bench_open_collective(sb_mesh *mesh, json_t *request, json_t *reply) {
    const char *const names[] = {"sum", "prod", "max", "min"};
    mpi_op const ops[] = {dist_mpi.MPI_SUM, dist_mpi.MPI_PROD, dist_mpi.MPI_MAX, dist_mpi.MPI_MIN};
    const int64_t count = (int64_t)bench_number_at(request, "count");
    now.collective = (bench_collective)bench_number_at(request, "collective");
    now.x.dtype = (sb_dtype)bench_number_at(request, "dtype");
    now.ranks = sb_mesh_describe(mesh)->size;
    now.rank = sb_mesh_describe(mesh)->rank;
    now.share = bench_is_shared_out(now.collective) ? count / now.ranks : count;
    snprintf(now.reduction, sizeof now.reduction, "%s", io_text_at(request, "reduction"));
    now.op = NULL;
    for (int i = 0; i < SB_COUNT(names) && sb_dtype_size(now.x.dtype) >= sizeof(float); i++)
        now.op = strcmp(now.reduction, names[i]) ? now.op : ops[i];
    const bool has_peer =
        (!reduces() || now.op) && now.share * (int64_t)sb_dtype_size(now.x.dtype) <= INT32_MAX;
    json_object_set_new(reply, "has_peer", json_boolean(has_peer));
    BENCH_TRY(allocate(count));
    BENCH_TRY(check(mesh, true));
    return has_peer ? check(mesh, false) : SB_BENCH_OK;
}

/* The time is that of the slowest rank. */
sb_bench_code bench_time_collective(sb_mesh *mesh, json_t *request, json_t *reply) {
    sb_status (*const run)(sb_mesh *) =
        json_is_true(json_object_get(request, "peer")) ? run_theirs : run_ours;
    sb_status status = dist_check_mpi(dist_mpi.MPI_Barrier(dist_mpi.MPI_COMM_WORLD));
    double seconds = sb_clock();
    for (int64_t calls = (int64_t)bench_number_at(request, "calls"); calls > 0 && status == SB_OK;
         calls--)
        status = run(mesh);
    seconds = sb_clock() - seconds;
    const sb_tensor time = {.data = &seconds, .dtype = SB_F64};
    if (status == SB_OK)
        status = sb_all_reduce(mesh, "max", &time, &time, NULL);
    json_object_set_new(reply, "seconds", json_real(seconds));
    return sb_bench_code_of(status);
}
