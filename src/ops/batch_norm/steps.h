/* The arithmetic of batch norm, which both of its kernels share. Internal to kernel files. */
#ifndef SB_OPS_BATCH_NORM_STEPS_H
#define SB_OPS_BATCH_NORM_STEPS_H

#include "kernels/rows/rescaling.h"
#include "kernels/strided/convert.h"
#include "ops/batch_norm/batch_norm.h"

void SB_KERNEL(sb_batch_norm_channels)(const void *context, int64_t first, int64_t end,
                                       char *scratch);
void SB_KERNEL(sb_batch_norm_channels_last)(const sb_batch_norm_job *job, const sb_launch *launch);

/* What a pass sums over a channel. */
typedef enum term_kind { VALUES, SQUARES, PRODUCTS } term_kind;

SB_INLINE vec term_of(term_kind kind, vec x, vec g, vec mean) {
    if (kind == VALUES)
        return x;
    return kind == SQUARES ? (x - mean) * (x - mean) : g * (x - mean);
}

/* The scale is taken from the root of eps, which a negative one lacks. */
SB_INLINE bool channel_needs_rescaling(real mean, real variance, real eps) {
    return eps >= 0 && needs_rescaling(mean, variance, eps);
}

/* The order of a channel's coefficients. Only the gradient has a slope. */
enum { MEAN, SCALE, SHIFT, SLOPE };

SB_INLINE vec result_of(sb_batch_norm_kind kind, vec x, vec g, const vec *of) {
    if (kind == SB_BATCH_NORM_FORWARD)
        return (x - of[MEAN]) * of[SCALE] + of[SHIFT];
    if (kind == SB_BATCH_NORM_FROZEN)
        return g * of[SCALE];
    return (g - (x - of[MEAN]) * of[SLOPE] - of[SHIFT]) * of[SCALE];
}

SB_INLINE char *channel_address(const sb_batch_norm_job *job, sb_batch_norm_role role,
                                int64_t channel) {
    return (char *)job->data[role] + channel * job->plan->per_channel[role].stride *
                                         sb_element_bytes(job->plan->per_channel[role].dtype);
}

SB_INLINE real read_channel(const sb_batch_norm_job *job, sb_batch_norm_role role, int64_t channel,
                            real if_absent) {
    return job->data[role] ? real_load_as(channel_address(job, role, channel),
                                          job->plan->per_channel[role].dtype)
                           : if_absent;
}

SB_INLINE void write_channel(const sb_batch_norm_job *job, sb_batch_norm_role role, int64_t channel,
                             real value) {
    const sb_dtype dtype = job->plan->per_channel[role].dtype;
    value = real_is_nan(value) ? (real)NAN : value;
    if (dtype == REAL_DTYPE)
        *(real *)channel_address(job, role, channel) = value;
    else
        SB_KERNEL(sb_narrow)(channel_address(job, role, channel), dtype, &value, 1);
}

/* From the moments of the rescaled channel, writes its statistics and sets its coefficients. */
SB_INLINE void finish_forward(const sb_batch_norm_job *job, int64_t channel, real mean,
                              real squares, rescaling by, real *coefficients) {
    const int64_t length = job->plan->lines.length;
    const real n = (real)length, fewer = (real)sb_max(length - 1, 0), s = by.scale;
    const real factor = 1 / (real)sqrt(squares / n + rescaled_eps(by, (real)job->eps));
    const real variance = squares / n / s / s * n / fewer;
    write_channel(job, SB_BN_MEAN, channel, mean / s + by.origin);
    write_channel(job, SB_BN_FACTOR, channel, factor * s);
    write_channel(job, SB_BN_VARIANCE, channel,
                  isfinite(variance) ? variance : squares / fewer / s / s);
    coefficients[MEAN] = mean;
    coefficients[SCALE] = factor * read_channel(job, SB_BN_WEIGHT, channel, 1);
    coefficients[SHIFT] = read_channel(job, SB_BN_BIAS, channel, (real)-0.0); /* it adds nothing */
    coefficients[SLOPE] = 0;
}

/* From the sums of g and of g * (x - mean), writes the gradients of the weight and the bias, and
 * sets the channel's coefficients. */
SB_INLINE void finish_backward(const sb_batch_norm_job *job, int64_t channel, real sum,
                               real products, real *coefficients) {
    const real factor = read_channel(job, SB_BN_FACTOR, channel, 1),
               share = (real)(1 / (double)job->plan->lines.length);
    write_channel(job, SB_BN_WEIGHT_GRAD, channel, products * factor);
    write_channel(job, SB_BN_BIAS_GRAD, channel, sum);
    coefficients[MEAN] = read_channel(job, SB_BN_MEAN, channel, 0);
    coefficients[SCALE] = factor * read_channel(job, SB_BN_WEIGHT, channel, 1);
    coefficients[SHIFT] = sum * share;
    coefficients[SLOPE] = products * share * (factor * factor);
}

#endif
