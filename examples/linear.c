/* A linear layer in both forms of the API. The file is valid C and C++.
 *
 *     cc linear.c $(pkg-config --cflags --libs samebits) */
#include <samebits.h>

#include <stdio.h>
#include <stdlib.h>

static void check(sb_status status) {
    if (status != SB_OK) {
        fprintf(stderr, "%s\n", sb_last_error());
        exit(1);
    }
}

static sb_tensor matrix(float *data, int64_t rows, int64_t columns) {
    const int64_t shape[] = {rows, columns};
    sb_tensor tensor;
    check(sb_tensor_init(&tensor, data, SB_F32, 2, shape));
    return tensor;
}

int main(void) {
    float inputs[] = {1, 2, 3, 4, 5, 6}, weights[] = {1, 0, 1, 0, 2, 0}, outputs[4] = {0};
    const sb_tensor x = matrix(inputs, 2, 3), w = matrix(weights, 2, 3), y = matrix(outputs, 2, 2);

    /* One call, through the plan cache. */
    check(sb_linear(&x, &w, NULL, &y, NULL));
    printf("one call: %g %g %g %g\n", outputs[0], outputs[1], outputs[2], outputs[3]);

    /* Plan once for packed weights, then run on any addresses without allocating. */
    sb_tensor packed;
    check(sb_packed_init(&packed, &w));
    check(sb_device_alloc(SB_CPU, sb_tensor_bytes(&packed), &packed.data));
    check(sb_pack(&w, &packed, NULL));

    sb_plan *plan;
    void *workspace;
    check(sb_plan_einsum(&plan, "mk,nk->mn", &x, &packed, &y, NULL));
    check(sb_device_alloc(SB_CPU, sb_plan_workspace(plan), &workspace));
    float next_inputs[] = {6, 5, 4, 3, 2, 1};
    void *const addresses[] = {next_inputs, packed.data, outputs};
    check(sb_run(plan, addresses, workspace, NULL));
    printf("planned: %g %g %g %g\n", outputs[0], outputs[1], outputs[2], outputs[3]);

    sb_plan_release(plan);
    sb_device_free(SB_CPU, workspace);
    sb_device_free(SB_CPU, packed.data);
    return 0;
}
