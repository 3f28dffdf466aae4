/* Short forms of sb_call. Each names an operator of the table, so it links in any build. */
#include "core/tensor.h"

sb_status sb_plan_einsum(sb_plan **plan, const char *spec, const sb_tensor *a, const sb_tensor *b,
                         const sb_tensor *out, const sb_options *options) {
    const sb_attr attr = sb_attr_text("spec", spec);
    return sb_plan_op(plan, "einsum", (const sb_tensor *[]){a, b, out}, 3, &attr, 1, options);
}

sb_status sb_einsum(const char *spec, const sb_tensor *const *inputs, int input_count,
                    const sb_tensor *out, sb_stream *stream) {
    if (!inputs || input_count < 1 || input_count > SB_MAX_INPUTS)
        return SB_INVALID("einsum: it takes a list of 1 to %d inputs", SB_MAX_INPUTS);
    const sb_tensor *operands[SB_MAX_INPUTS + 1];
    for (int i = 0; i <= input_count; i++)
        operands[i] = i < input_count ? inputs[i] : out;
    const sb_attr attr = sb_attr_text("spec", spec);
    return sb_call("einsum", operands, input_count + 1, &attr, 1, NULL, stream);
}

sb_status sb_contract(const char *spec, double alpha, const sb_tensor *a, const sb_tensor *b,
                      double beta, const sb_tensor *c, const sb_tensor *out, sb_stream *stream) {
    const sb_attr attrs[] = {sb_attr_text("spec", spec), sb_attr_scalar("alpha", alpha),
                             sb_attr_scalar("beta", beta)};
    return sb_call("contract", (const sb_tensor *[]){a, b, c ? c : out, out}, c ? 4 : 3, attrs, 3,
                   NULL, stream);
}

sb_status sb_linear(const sb_tensor *x, const sb_tensor *weight, const sb_tensor *bias,
                    const sb_tensor *out, sb_stream *stream) {
    return sb_call("linear", (const sb_tensor *[]){x, weight, bias ? bias : out, out}, bias ? 4 : 3,
                   NULL, 0, NULL, stream);
}

sb_status sb_unary(const char *name, const sb_tensor *x, const sb_tensor *out, sb_stream *stream) {
    return sb_call(name, (const sb_tensor *[]){x, out}, 2, NULL, 0, NULL, stream);
}

sb_status sb_binary(const char *name, const sb_tensor *a, const sb_tensor *b, const sb_tensor *out,
                    sb_stream *stream) {
    return sb_call(name, (const sb_tensor *[]){a, b, out}, 3, NULL, 0, NULL, stream);
}

sb_status sb_add(const sb_tensor *a, const sb_tensor *b, const sb_tensor *out, sb_stream *stream) {
    return sb_binary("add", a, b, out, stream);
}

sb_status sb_matmul(const sb_tensor *a, const sb_tensor *b, const sb_tensor *out,
                    sb_stream *stream) {
    return sb_binary("matmul", a, b, out, stream);
}

sb_status sb_pack(const sb_tensor *weight, const sb_tensor *packed, sb_stream *stream) {
    return sb_unary("pack", weight, packed, stream);
}

sb_status sb_reduce(const char *name, const sb_tensor *x, const int64_t *axes, int axis_count,
                    const sb_tensor *out, sb_stream *stream) {
    const sb_attr attrs[] = {sb_attr_int("keepdims", x && out && x->rank == out->rank),
                             sb_attr_ints("axis", axes, axis_count)};
    return sb_call(name, (const sb_tensor *[]){x, out}, 2, attrs, axes ? 2 : 1, NULL, stream);
}

sb_status sb_permute(const sb_tensor *x, const int64_t *axes, const sb_tensor *out,
                     sb_stream *stream) {
    const sb_attr attr = sb_attr_ints("axes", axes, x ? x->rank : 0);
    return sb_call("permute", (const sb_tensor *[]){x, out}, 2, &attr, axes ? 1 : 0, NULL, stream);
}

/* A list for each spatial axis of x. An empty one takes the default. */
static sb_attr spatial_attr(const char *name, const int64_t *values, const sb_tensor *x) {
    return sb_attr_ints(name, values, values && x && x->rank > 2 ? x->rank - 2 : 0);
}

sb_status sb_conv(const sb_tensor *x, const sb_tensor *weight, const sb_tensor *bias,
                  const int64_t *stride, const int64_t *padding, const int64_t *dilation,
                  int64_t groups, const sb_tensor *out, sb_stream *stream) {
    const sb_attr attrs[] = {spatial_attr("stride", stride, x), spatial_attr("padding", padding, x),
                             spatial_attr("dilation", dilation, x), sb_attr_int("groups", groups)};
    return sb_call("conv", (const sb_tensor *[]){x, weight, bias ? bias : out, out}, bias ? 4 : 3,
                   attrs, SB_COUNT(attrs), NULL, stream);
}

static sb_status pool_largest(const char *name, const sb_tensor *x, const int64_t *kernel,
                              const int64_t *stride, const int64_t *padding,
                              const int64_t *dilation, int ceil_mode, const sb_tensor *out,
                              sb_stream *stream) {
    const sb_attr attrs[] = {spatial_attr("kernel", kernel, x), spatial_attr("stride", stride, x),
                             spatial_attr("padding", padding, x),
                             spatial_attr("dilation", dilation, x),
                             sb_attr_int("ceil_mode", ceil_mode)};
    return sb_call(name, (const sb_tensor *[]){x, out}, 2, attrs, SB_COUNT(attrs), NULL, stream);
}

sb_status sb_max_pool(const sb_tensor *x, const int64_t *kernel, const int64_t *stride,
                      const int64_t *padding, const int64_t *dilation, int ceil_mode,
                      const sb_tensor *out, sb_stream *stream) {
    return pool_largest("max_pool", x, kernel, stride, padding, dilation, ceil_mode, out, stream);
}

sb_status sb_max_pool_indices(const sb_tensor *x, const int64_t *kernel, const int64_t *stride,
                              const int64_t *padding, const int64_t *dilation, int ceil_mode,
                              const sb_tensor *out, sb_stream *stream) {
    return pool_largest("max_pool_indices", x, kernel, stride, padding, dilation, ceil_mode, out,
                        stream);
}

sb_status sb_avg_pool(const sb_tensor *x, const int64_t *kernel, const int64_t *stride,
                      const int64_t *padding, int ceil_mode, int count_padding, int64_t divisor,
                      const sb_tensor *out, sb_stream *stream) {
    const sb_attr attrs[] = {
        spatial_attr("kernel", kernel, x),           spatial_attr("stride", stride, x),
        spatial_attr("padding", padding, x),         sb_attr_int("ceil_mode", ceil_mode),
        sb_attr_int("count_padding", count_padding), sb_attr_int("divisor", divisor)};
    return sb_call("avg_pool", (const sb_tensor *[]){x, out}, 2, attrs, SB_COUNT(attrs), NULL,
                   stream);
}

sb_status sb_adaptive_avg_pool(const sb_tensor *x, const sb_tensor *out, sb_stream *stream) {
    SB_TRY(sb_tensor_check(out));
    const sb_attr size = spatial_attr("size", out->shape + 2, out);
    return sb_call("adaptive_avg_pool", (const sb_tensor *[]){x, out}, 2, &size, 1, NULL, stream);
}
