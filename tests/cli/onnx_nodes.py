"""ONNX's operators in terms of ours. NumPy only reshapes and converts here; it does no arithmetic
on values.

A translation takes the Cli, the node's inputs (None where one is left out) and its attributes, and
returns the node's first outputs. Side outputs that our operator does not have are not compared.
"""

import numpy as np
from tensors import NUMPY_DTYPES, BFloat16, read_safetensors


class NotApplicable(Exception):
    """The case needs something that samebits does not offer."""


def require(condition, reason):
    if not condition:
        raise NotApplicable(reason)


def stored(array):
    require(array.dtype.name in [*NUMPY_DTYPES, "bfloat16"], "a dtype that samebits lacks")
    return BFloat16(array.view(np.uint16)) if array.dtype.name == "bfloat16" else array


def run(cli, name, *arrays, like=None, **attributes):
    """The result has the dtype of `like`, if that is given."""
    if like is not None:
        stored(like)
        attributes["dtype"] = like.dtype.name
    given = {key: value for key, value in attributes.items() if value is not None}
    result = cli.op(name, *(stored(array) for array in arrays if array is not None), **given)
    return result.bits.view("bfloat16") if isinstance(result, BFloat16) else result


def listed(values):
    return ",".join(str(int(value)) for value in values)


def from_the_start(indices, length):
    """ONNX counts a negative index from the end; samebits refuses one."""
    return np.where(indices < 0, indices + length, indices)


def plain(name):
    return lambda cli, *inputs, **attributes: [run(cli, name, *inputs, **attributes)]


def typed(name):
    return lambda cli, *inputs: [run(cli, name, *inputs, like=inputs[0])]


def chained(name):
    def translate(cli, result, *rest):
        for array in rest:
            result = run(cli, name, result, array)
        return [result if rest else run(cli, "cast", result)]

    return translate


def reduction(name):
    def translate(cli, x, axes=None, keepdims=1, noop_with_empty_axes=0):
        require(x.size or name in ("sum", "prod"), "the extreme of nothing is an error here")
        axis = listed(axes) if axes is not None and len(axes) else None
        axis = "" if axis is None and noop_with_empty_axes else axis
        return [run(cli, name, x, axis=axis, keepdims=keepdims, like=x)]

    return translate


def search(name):
    def translate(cli, x, axis=0, keepdims=1, select_last_index=0):
        require(not select_last_index, "a tie goes to the first index here")
        return [run(cli, name, x, axis=axis, keepdims=keepdims)]

    return translate


def norm(name):
    def translate(cli, x, *weights, axis=-1, epsilon=1e-5):
        return [run(cli, name, x, *weights, axis=listed(range(axis % x.ndim, x.ndim)), eps=epsilon)]

    return translate


def cast(cli, x, to, **_):
    from onnx.helper import tensor_dtype_to_np_dtype

    return [run(cli, "cast", x, like=np.empty(0, tensor_dtype_to_np_dtype(to)))]


def gelu(cli, x, approximate="none"):
    return [run(cli, "gelu_tanh" if approximate == "tanh" else "gelu", x)]


def swish(cli, *inputs, alpha=1):
    require(alpha == 1, "silu has no inner scale")
    return [run(cli, "swiglu" if len(inputs) == 2 else "silu", *inputs)]


def gemm(cli, a, b, c=None, alpha=1, beta=1, transA=0, transB=0):
    if (alpha, beta, transA, transB) == (1, 1, 0, 1):
        return [run(cli, "linear", a, b, c)]
    spec = f"...{'km' if transA else 'mk'},{'nk' if transB else 'kn'}->...mn"
    return [run(cli, "contract", a, b, c, spec=spec, alpha=alpha, beta=0 if c is None else beta)]


def einsum(cli, *inputs, equation):
    return [run(cli, "einsum", *inputs, spec=equation, like=inputs[0])]


def transpose(cli, x, perm=None):
    return [run(cli, "permute", x, axes=perm and listed(perm))]


def cumsum(cli, x, axis, exclusive=0, reverse=0):
    require(not exclusive, "cumsum includes each element")
    step = (lambda array: np.flip(array, int(axis))) if reverse else (lambda array: array)
    return [step(run(cli, "cumsum", step(x), axis=int(axis), like=x))]


def lookup(name):
    def translate(cli, x, indices, axis=0):
        return [run(cli, name, x, from_the_start(indices, x.shape[axis]), axis=axis)]

    return translate


def scatter(cli, x, indices, updates, axis=0, reduction="none"):
    require(reduction == "add", "scatter_add only adds")
    return [run(cli, "scatter_add", x, from_the_start(indices, x.shape[axis]), updates, axis=axis)]


def topk(cli, x, k, axis=-1, largest=1, sorted=1):
    files = ["values.safetensors", "indices.safetensors"]
    words = [f"k={k.item()}", f"axis={axis}", f"largest={largest}", "-o", files[0], "-o", files[1]]
    cli.succeeds("op", "topk", *cli.save(stored(x)), *words)
    return [read_safetensors(cli.directory / name)["output"] for name in files]


def cross_entropy(cli, *inputs, reduction="mean", ignore_index=None):
    options = {"axis": 1, "reduction": reduction, "ignore_index": ignore_index}
    return [run(cli, "cross_entropy", *inputs, **options)]


def split_heads(x, heads):
    """[batch, tokens, heads * width] as [batch, heads, tokens, width]."""
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3) if x.ndim == 3 else x


def join_heads(y, x):
    return y.transpose(0, 2, 1, 3).reshape(*x.shape[:2], -1) if x.ndim == 3 else y


def rotary(cli, x, cos, sin, positions=None, interleaved=0, num_heads=0, rotary_embedding_dim=0):
    if positions is not None:
        cos, sin = (run(cli, "embedding", positions, table) for table in (cos, sin))
    options = {"interleaved": interleaved, "rotated": rotary_embedding_dim}
    y = run(cli, "rotary", split_heads(x, num_heads), cos[:, None], sin[:, None], **options)
    return [join_heads(y, x)]


def attention(cli, q, k, v, mask=None, past_k=None, past_v=None, lengths=None, **given):
    left, right = given.get("left_window_size", -1), given.get("right_window_size", -1)
    causal = int(given.get("is_causal") or right == 0)
    require(causal or left == right == -1, "a window is causal here")
    k, v = (split_heads(each, given.get("kv_num_heads")) for each in (k, v))
    offset = 0 if lengths is None else None
    if past_k is not None:
        offset = past_k.shape[2]
        k, v = run(cli, "concat", past_k, k, axis=2), run(cli, "concat", past_v, v, axis=2)
    if mask is not None and mask.shape[-1] < k.shape[2]:
        hidden = np.full((*mask.shape[:-1], k.shape[2] - mask.shape[-1]), -np.inf, np.float32)
        hidden = hidden > 0 if mask.dtype == bool else hidden.astype(mask.dtype)
        mask = np.concatenate([mask, hidden], -1)
    rule = {"causal": 1, "offset": offset, "window": left + 1} if causal else {}
    queries = split_heads(q, given.get("q_num_heads"))
    rule |= {"scale": given.get("scale"), "softcap": given.get("softcap")}
    y = run(cli, "attention", queries, k, v, mask, lengths, **rule)
    return [join_heads(y, q)] + ([] if past_k is None else [k, v])


def find_padding(x, kernel, given):
    """What goes before and after each spatial axis."""
    rank, mode = len(kernel), given.get("auto_pad", "NOTSET")
    if not mode.startswith("SAME"):
        return np.reshape(given.get("pads", [0] * 2 * rank), (2, rank))
    lengths, strides = np.array(x.shape[2:]), given.get("strides", 1)
    spans = (np.array(kernel) - 1) * given.get("dilations", 1) + 1
    total = np.maximum((lengths - 1) // strides * strides + spans - lengths, 0)
    halves = [total // 2, total - total // 2]
    return halves if mode == "SAME_UPPER" else halves[::-1]


def slide(x, kernel, given, filler, pools=True):
    """x and the attributes of its windows. Padding that samebits cannot take, being uneven or more
    than half of a pool's kernel, is written into x as `filler`, if one can stand for it."""
    before, after = find_padding(x, kernel, given)
    window = {"stride": listed(given.get("strides", [1]))}
    if "dilations" in given:
        window["dilation"] = listed(given["dilations"])
    if pools:
        window |= {"kernel": listed(kernel), "ceil_mode": given.get("ceil_mode")}
    if np.array_equal(before, after) and not (pools and any(2 * before > kernel)):
        return x, window | {"padding": listed(before)}
    require(filler is not None, "a pool's padding is even, and at most half of its kernel")
    widths = [(0, 0), (0, 0), *zip(before, after, strict=True)]
    return np.pad(x, widths, constant_values=filler), window


def conv(cli, x, weight, bias=None, group=1, **given):
    x, window = slide(x, weight.shape[2:], given, 0, pools=False)
    return [run(cli, "conv", x, weight, bias, groups=group, **window)]


def max_pool(cli, x, kernel_shape, storage_order=0, **given):
    padded, window = slide(x, kernel_shape, given, -np.inf)
    values = run(cli, "max_pool", padded, **window)
    if padded is not x:
        return [values]
    # ONNX counts through all of x, and can take the spatial axes in column-major order.
    position = np.unravel_index(run(cli, "max_pool_indices", x, **window), x.shape[2:])
    within = np.ravel_multi_index(position, x.shape[2:], order="F" if storage_order else "C")
    planes = np.arange(0, x.size, x[0, 0].size).reshape(*x.shape[:2], *[1] * len(kernel_shape))
    return [values, planes + within]


def average_pool(cli, x, kernel_shape, count_include_pad=0, **given):
    require("dilations" not in given, "avg_pool has no dilation")
    x, window = slide(x, kernel_shape, given, 0 if count_include_pad else None)
    return [run(cli, "avg_pool", x, count_padding=count_include_pad, **window)]


SAME_NAMES = (
    "Abs Acos Add Asin Atan Ceil Concat Cos Cosh Equal Erf Exp Expm1 Floor Greater Less Log Log1p "
    "MatMul Mul Neg Relu Sigmoid Sin Sinh Softmax Softplus Sqrt Sub Tan Tanh Where"
)
TRANSLATIONS = {
    **{name: plain(name.lower()) for name in SAME_NAMES.split()},
    **{f"Reduce{name}": reduction(name.lower()) for name in ("Sum", "Mean", "Prod", "Max", "Min")},
    "ArgMax": search("argmax"),
    "ArgMin": search("argmin"),
    "Attention": attention,
    "AveragePool": average_pool,
    "Cast": cast,
    "Conv": conv,
    "CumSum": cumsum,
    "Div": typed("div"),
    "Einsum": einsum,
    "Gather": lookup("take"),
    "GatherElements": lookup("gather"),
    "Gelu": gelu,
    "Gemm": gemm,
    "GlobalAveragePool": lambda cli, x: [run(cli, "adaptive_avg_pool", x, size=1)],
    "GlobalMaxPool": lambda cli, x: [run(cli, "max_pool", x, kernel=listed(x.shape[2:]))],
    "GreaterOrEqual": plain("greater_equal"),
    "LayerNormalization": norm("layer_norm"),
    "LessOrEqual": plain("less_equal"),
    "LogSoftmax": plain("log_softmax"),
    "Max": chained("maximum"),
    "MaxPool": max_pool,
    "Min": chained("minimum"),
    "Pow": typed("pow"),
    "RMSNormalization": norm("rms_norm"),
    "Reciprocal": plain("rcp"),
    "RotaryEmbedding": rotary,
    "ScatterElements": scatter,
    "SoftmaxCrossEntropyLoss": cross_entropy,
    "Sum": chained("add"),
    "SwiGLU": swish,
    "Swish": swish,
    "TopK": topk,
    "Transpose": transpose,
}
