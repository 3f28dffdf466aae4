#include "cli/plain_loop.h"

#include "base/base.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct share {
    const sb_tensor *x;
    const float *transposed; /* [K, N] */
    int64_t columns, first_k, end_k;
    float *sums; /* [M, N], starting from zero */
    pthread_t thread;
    bool started;
} share;

/* The inner loop runs across outputs, so that it vectorises without reordering any one sum. */
static void *add_share(void *argument) {
    const share *work = argument;
    const int64_t rows = work->x->shape[0], depth = work->x->shape[1], columns = work->columns;
    for (int64_t m = 0; m < rows; m++) {
        const float *x = (const float *)work->x->data + m * depth;
        float *restrict sums = work->sums + m * columns;
        for (int64_t k = work->first_k; k < work->end_k; k++) {
            const float factor = x[k], *restrict weights = work->transposed + k * columns;
            for (int64_t n = 0; n < columns; n++)
                sums[n] += factor * weights[n];
        }
    }
    return NULL;
}

static void transpose(const sb_tensor *weight, float *transposed) {
    const int64_t columns = weight->shape[0], depth = weight->shape[1];
    for (int64_t n = 0; n < columns; n++)
        for (int64_t k = 0; k < depth; k++)
            transposed[k * columns + n] = ((const float *)weight->data)[n * depth + k];
}

static void run_shares(share *shares, int threads, const sb_tensor *out) {
    for (int i = 0; i < threads; i++)
        shares[i].started = pthread_create(&shares[i].thread, NULL, add_share, &shares[i]) == 0;
    float *total = memset(out->data, 0, sb_tensor_bytes(out));
    const int64_t count = sb_tensor_count(out);
    for (int i = 0; i < threads; i++) {
        if (shares[i].started)
            pthread_join(shares[i].thread, NULL);
        else
            add_share(&shares[i]);
        for (int64_t element = 0; element < count; element++)
            total[element] += shares[i].sums[element];
    }
}

sb_status cli_plain_linear(const sb_tensor *x, const sb_tensor *weight, const sb_tensor *out,
                           int threads) {
    float *transposed = malloc(sb_tensor_bytes(weight));
    float *sums = calloc((size_t)threads, sb_tensor_bytes(out));
    share *shares = calloc((size_t)threads, sizeof *shares);
    const bool allocated = transposed && sums && shares;
    if (allocated) {
        transpose(weight, transposed);
        for (int i = 0; i < threads; i++)
            shares[i] = (share){.x = x,
                                .transposed = transposed,
                                .columns = weight->shape[0],
                                .first_k = x->shape[1] * i / threads,
                                .end_k = x->shape[1] * (i + 1) / threads,
                                .sums = sums + i * sb_tensor_count(out)};
        run_shares(shares, threads, out);
    }
    free(shares);
    free(sums);
    free(transposed);
    return allocated ? SB_OK : SB_FAIL(SB_ERROR_MEMORY, "out of memory");
}
