/* guards [--all]: runs each operator at lengths 0 to 130, in each dtype and on each instruction
 * set, with every operand and the workspace against a page that may not be touched: once before
 * them, and once after. Each length goes to one role of one case, in turn; with --all, to every
 * role in f32, f64 and bf16. */
#include "base/thresholds.h"
#include "base/tuning.h"
#include "core/arithmetic.h"
#include "hardening/resize.h"
#include "runtime/table.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST = 130, ROOM = 16 << 20, GUARD = 1 << 20, WORKSPACE = SB_MAX_OPERANDS };

static char *rooms[WORKSPACE + 1], report[2 * CASE_BYTES];
static int64_t runs;

static void report_touch(int number) {
    (void)number;
    _exit(write(STDOUT_FILENO, report, strlen(report)) < 0 ? 2 : 1);
}

/* The bytes make ordinary numbers of either sign, in every float dtype. */
static bool make_rooms(void) {
    uint64_t seed = 1;
    for (int i = 0; i <= WORKSPACE; i++) {
        char *whole = mmap(NULL, ROOM + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (whole == MAP_FAILED || mprotect(rooms[i] = whole + GUARD, ROOM, PROT_READ | PROT_WRITE))
            return false;
        for (int at = 0; i < 8 && at < ROOM / 8; at++)
            ((uint64_t *)rooms[i])[at] =
                (check_random(&seed) & 0x80ff80ff80ff80ff) | 0x3f003f003f003f00;
    }
    return true;
}

static char *place(int room, size_t bytes, bool at_end) {
    return rooms[room] + (at_end ? ROOM - bytes : 0);
}

static bool holds_indices(const check_case *call, int input) {
    sb_index_kind kind = SB_NOT_INDICES;
    if (input < call->input_count)
        sb_infer_indices(call->op, check_operands(call->tensors).list, call->input_count,
                         call->attrs, call->attr_count, input, &kind, &(int64_t){0});
    return kind != SB_NOT_INDICES;
}

static void make_column_major(sb_tensor *tensor) {
    for (int64_t axis = 0, stride = 1; axis < tensor->rank; axis++) {
        tensor->strides[axis] = stride;
        stride *= sb_max(tensor->shape[axis], 1);
    }
}

static sb_status run_guarded(const check_case *call, const sb_tensor *tensors, uint32_t indices,
                             const sb_options *options) {
    sb_plan *plan;
    SB_TRY(sb_plan_op(&plan, call->op, check_operands(tensors).list, call->operand_count,
                      call->attrs, call->attr_count, options));
    /* Less the slack that lets it start anywhere. */
    const size_t workspace = sb_plan_workspace(plan) / SB_CACHE_LINE * SB_CACHE_LINE;
    sb_status status = workspace <= ROOM ? SB_OK : SB_INVALID("the workspace is too large");
    for (int at_end = 0; at_end < 2 && status == SB_OK; at_end++) {
        void *data[SB_MAX_OPERANDS];
        for (int i = 0; i < call->operand_count; i++) {
            const size_t bytes = sb_tensor_bytes(&tensors[i]);
            data[i] = place(indices >> i & 1 ? WORKSPACE - 1 - i : i, bytes, at_end);
            if (indices >> i & 1)
                memcpy(data[i], tensors[i].data, bytes);
        }
        status = sb_run(plan, data, place(WORKSPACE, workspace, at_end), NULL);
        runs += status == SB_OK;
    }
    sb_plan_release(plan);
    return status;
}

/* `turn` varies the layouts and the planner's choices. */
static sb_status run_everywhere(const check_case *call, const char *text, sb_dtype dtype,
                                uint64_t turn) {
    sb_tensor tensors[SB_MAX_OPERANDS];
    uint32_t indices = 0;
    const uint64_t choices = check_random(&turn);
    for (int i = 0; i < call->operand_count; i++) {
        tensors[i] = call->tensors[i];
        indices |= (uint32_t)holds_indices(call, i) << i;
        if (call->packed >> i & 1)
            SB_TRY(sb_packed_init(&tensors[i], &call->tensors[i]));
        else if (!(indices >> i & 1) && (choices >> (2 * i + 8) & 3) == 0)
            make_column_major(&tensors[i]);
        if (sb_tensor_bytes(&tensors[i]) > ROOM)
            return SB_INVALID("an operand is too large");
    }
    if (indices)
        check_case_fill(call, false);
    sb_options options = {sizeof options, SB_LEVEL_BATCH, choices % 8 ? 1 : 3, .device = SB_CPU,
                          .arithmetic = (int)((choices >> 48) % SB_ARITHMETIC_COUNT)};
    sb_bypass_cache_bytes = choices >> 3 & 1 ? INT64_MAX : 0;
    sb_override_tuning((int)(choices % SB_FAMILY_COUNT));
    for (; sb_isa_name((sb_isa)options.isa); options.isa++) {
        snprintf(report, sizeof report,
                 "FAIL %s '%s' in %s, on %s, touched a guard page\n0 passed, 1 failed\n", call->op,
                 text, sb_dtype_name(dtype), sb_isa_name((sb_isa)options.isa));
        if (sb_isa_available((sb_isa)options.isa))
            SB_TRY(run_guarded(call, tensors, indices, &options));
    }
    return SB_OK;
}

/* False if the library refuses that length there. */
static bool try_role(const char *op, const resizable *model, int role, int length, sb_dtype dtype) {
    int64_t lengths[MOST_ROLES];
    for (int i = 0; i < model->role_count; i++) /* the others stay, unless they are long */
        lengths[i] = model->roles[i] > LONGEST ? LONGEST + model->roles[i] % 16 : model->roles[i];
    lengths[role] = length;
    char text[CASE_BYTES];
    resize(text, model, lengths);
    check_case call;
    const bool ran = check_case_open(&call, op, text, dtype) == SB_OK &&
                     run_everywhere(&call, text, dtype, (uint64_t)runs) == SB_OK;
    check_case_close(&call);
    return ran;
}

typedef struct role {
    resizable model;
    int index;
} role;

/* The number of lengths that ran in some dtype. */
static int guard_operator(const sb_op_info *op, bool all) {
    static role roles[512];
    int role_count = 0, turn = 0, lengths = 0;
    for (int i = 0; i < resizable_count(op); i++)
        for (role next = {resizable_at(op, i), 0}; next.index < next.model.role_count; next.index++)
            roles[role_count++] = next;
    for (int length = 0; length <= LONGEST; length++) {
        bool any = false;
        for (uint32_t left = op->dtypes; left; left &= left - 1) {
            const sb_dtype dtype = (sb_dtype)__builtin_ctz(left);
            const bool takes_all = all && sb_is_float(dtype) && dtype != SB_F16;
            bool ran = false;
            for (int tried = 0; tried < role_count && (takes_all || !ran); tried++) {
                const role *next = &roles[turn++ % role_count];
                const uint32_t dtypes = next->model.dtypes;
                const bool suits = sb_is_complex(dtype)
                                       ? strstr(next->model.text, sb_dtype_name(dtype)) != NULL
                                       : dtypes >> dtype & 1;
                if (suits)
                    ran |= try_role(op->name, &next->model, next->index, length, dtype);
            }
            any |= ran;
        }
        lengths += any;
    }
    return lengths;
}

/* ---- The control: an operator that reads one element too many ---- */

static sb_status infer_alike(const sb_problem *problem, sb_tensor *outputs) {
    return sb_tensor_init(outputs, NULL, SB_F32, 1, problem->operands[0]->shape);
}

static sb_status plan_count(const sb_problem *problem, sb_planner *planner) {
    int64_t *count = sb_plan_state(planner, sizeof *count);
    if (count)
        *count = sb_tensor_count(problem->operands[0]);
    return count ? SB_OK : SB_ERROR_MEMORY;
}

static sb_status overread(const void *state, const sb_launch *launch) {
    *(float *)launch->data[1] = ((const float *)launch->data[0])[*(const int64_t *)state];
    return SB_OK;
}

static bool catches_an_overread(void) {
    static const char *const cases[] = {"[3]", NULL};
    static const sb_op flawed = {.info = {"overread", .min_inputs = 1, .max_inputs = 1,
                                          .output_count = 1, .dtypes = 1 << SB_F32,
                                          .level = SB_LEVEL_BATCH, .cases = cases},
                                 .infer = infer_alike,
                                 .kernels = {{plan_count, overread}}};
    int status = 0;
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        sb_op_register(&flawed);
        guard_operator(&flawed.info, false);
        _exit(0);
    }
    return waitpid(child, &status, 0) == child && WIFSIGNALED(status);
}

int main(int argc, char **argv) {
    int passed = 0, failed = 0;
    sb_cycles_per_worker = 0.01;
    if (!make_rooms() || !catches_an_overread()) {
        puts("FAIL a planted overread went unseen\n0 passed, 1 failed");
        return 1;
    }
    signal(SIGSEGV, report_touch);
    signal(SIGBUS, report_touch);
    for (int i = 0; sb_op_at(i); i++) {
        const int lengths = guard_operator(sb_op_at(i), argc > 1 && !strcmp(argv[1], "--all"));
        if (lengths < LONGEST)
            printf("FAIL %s ran at only %d lengths\n", sb_op_at(i)->name, lengths);
        ++*(lengths < LONGEST ? &failed : &passed);
    }
    printf("%" PRId64 " guarded runs\n%d passed, %d failed\n", runs, passed, failed);
    return failed > 0;
}
