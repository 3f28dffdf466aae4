#include "bench/operator/trial.h"

#include "bench/elements.h"
#include "bench/measure/memory.h"

#include <stdlib.h>
#include <string.h>

bench_operand_list bench_operands(const sb_bench_problem *problem) {
    bench_operand_list operands = {.count = problem->input_count + problem->output_count};
    for (int i = 0; i < operands.count; i++)
        operands.list[i] = &problem->operands[i];
    return operands;
}

sb_bench_code bench_describe(const sb_bench_problem *problem, sb_plan_info *info) {
    const bench_operand_list operands = bench_operands(problem);
    sb_options settings = problem->settings;
    settings.device = problem->operands[0].device;
    sb_plan *plan;
    *info = (sb_plan_info){.size = sizeof *info};
    BENCH_TRY(sb_bench_code_of(sb_plan_op(&plan, problem->op, operands.list, operands.count,
                                          problem->attrs, problem->attr_count, &settings)));
    sb_plan_describe(plan, info);
    sb_plan_release(plan);
    info->kernel = NULL;
    return SB_BENCH_OK;
}

sb_bench_code bench_trial_make(bench_trial *trial, const sb_bench_problem *problem) {
    trial->problem = *problem;
    for (int i = 0, at = problem->input_count; i < problem->output_count; i++, at++)
        BENCH_TRY(bench_allocate_operand(&trial->problem.operands[at], at, &trial->memory[i]));
    bench_trial_spoil(trial);
    return SB_BENCH_OK;
}

void bench_trial_spoil(const bench_trial *trial) {
    const sb_bench_problem *problem = &trial->problem;
    for (int i = 0; i < problem->output_count; i++) {
        const sb_tensor *output = &problem->operands[problem->input_count + i];
        memset(bench_lowest_byte(output), 0xff, sb_tensor_bytes(output));
    }
}

void bench_trial_release(bench_trial *trial) {
    for (int i = 0; i < SB_MAX_OUTPUTS; i++) {
        free(trial->memory[i]);
        trial->memory[i] = NULL;
    }
}

sb_tensor bench_output(const sb_bench_problem *problem, int index) {
    sb_tensor output = problem->operands[problem->input_count + index];
    if (output.format == SB_PACKED)
        sb_tensor_init(&output, output.data, SB_U8, 1,
                       &(int64_t){(int64_t)sb_tensor_bytes(&output)});
    return output;
}

static sb_bench_code digest_one(const sb_tensor *tensor, io_digest *digest) {
    sb_tensor plain;
    void *copy = NULL;
    BENCH_TRY(sb_bench_code_of(
        sb_tensor_init(&plain, tensor->data, tensor->dtype, tensor->rank, tensor->shape)));
    if (!bench_is_row_major(tensor)) {
        BENCH_TRY(bench_allocate(sb_tensor_bytes(&plain), &copy));
        plain.data = copy;
        bench_copy_elements(&plain, tensor);
    }
    const sb_status status = io_digest_of(&plain, digest);
    free(copy);
    return sb_bench_code_of(status);
}

sb_bench_code bench_digest(const sb_tensor *tensors, int count, io_digest *digest) {
    if (count == 1)
        return digest_one(tensors, digest);
    io_digest parts[SB_MAX_INPUTS];
    for (int i = 0; i < count; i++)
        BENCH_TRY(digest_one(&tensors[i], &parts[i]));
    sb_tensor joined;
    sb_tensor_init(&joined, parts, SB_U8, 1, &(int64_t){count * (int64_t)sizeof *parts});
    return digest_one(&joined, digest);
}

sb_bench_code bench_digest_outputs(const sb_bench_problem *problem, io_digest *digest) {
    sb_tensor outputs[SB_MAX_OUTPUTS];
    for (int i = 0; i < problem->output_count; i++)
        outputs[i] = bench_output(problem, i);
    return bench_digest(outputs, problem->output_count, digest);
}

bool bench_slice(sb_bench_problem *problem, int axis, int64_t first, int64_t length) {
    const bench_operand_list operands = bench_operands(problem);
    uint32_t axes[SB_MAX_INPUTS];
    if (sb_infer_slicing(problem->op, operands.list, operands.count, problem->attrs,
                         problem->attr_count, axis, axes) != SB_OK)
        return false;
    for (int i = 0; i < operands.count; i++) {
        sb_tensor *tensor = &problem->operands[i];
        for (uint32_t left = i < problem->input_count ? axes[i] : 1U << axis; left;
             left &= left - 1) {
            const int sliced = __builtin_ctz(left);
            tensor->shape[sliced] = length;
            if (tensor->data)
                tensor->data = (char *)tensor->data + first * tensor->strides[sliced] *
                                                          (int64_t)sb_dtype_size(tensor->dtype);
        }
    }
    return true;
}

static double cost_of(const sb_bench_problem *problem) {
    sb_plan_info info;
    double cost = bench_describe(problem, &info) == SB_BENCH_OK ? info.flops : 0;
    for (int i = 0; i < problem->input_count + problem->output_count; i++)
        cost += (double)sb_tensor_count(&problem->operands[i]);
    return cost;
}

bool bench_narrow(sb_bench_problem *problem, double budget, double place) {
    const sb_tensor *output = &problem->operands[problem->input_count];
    uint32_t fixed = 0;
    bool narrowed = false;
    while (cost_of(problem) > budget) {
        int longest = -1;
        for (int axis = 0; axis < output->rank; axis++)
            if (!(fixed >> axis & 1) &&
                output->shape[axis] > (longest < 0 ? 1 : output->shape[longest]))
                longest = axis;
        if (longest < 0)
            break;
        const int64_t spare = output->shape[longest] / 2;
        if (bench_slice(problem, longest, (int64_t)(place * (double)spare),
                        output->shape[longest] - spare))
            narrowed = true;
        else
            fixed |= 1U << longest;
    }
    return narrowed;
}
