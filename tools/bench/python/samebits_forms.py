"""Each operator of the table as a statement in NumPy, PyTorch or TBLIS, or as an ONNX node.

In a statement, a, b and c are the inputs, `inputs` is all of them, and `out` is the output. One
that cannot write to `out` assigns to `result`.
"""

from samebits_shared import Code, Failure, Json

Forms = dict[str, str]


def calls(module: str, names: str, arguments: str) -> Forms:
    """A name is ours, or ours=theirs."""
    pairs = (name.split("=") for name in names.split())
    return {pair[0]: f"{module}.{pair[-1]}({arguments}, out=out)" for pair in pairs}


SHARED_UNARY = (
    "abs ceil floor sqrt neg=negative rcp=reciprocal exp expm1 log log1p tanh sin cos tan sinh "
    "cosh asin=arcsin acos=arccos atan=arctan"
)
SHARED_BINARY = (
    "add sub=subtract mul=multiply div=divide maximum minimum matmul "
    "not_equal less less_equal greater greater_equal"
)

NUMPY: Forms = {
    **calls("numpy", SHARED_UNARY, "a"),
    **calls("numpy", f"{SHARED_BINARY} equal pow=power", "a, b"),
    **calls("numpy", "sum mean prod max min", "a, axis, keepdims=keepdims"),
    **calls("numpy", "argmax argmin", "a, one_axis, keepdims=keepdims"),
    "relu": "numpy.maximum(a, 0, out=out)",
    "linear": "numpy.matmul(a, b.T, out=out)",
    "linear with bias": "numpy.add(numpy.matmul(a, b.T, out=out), c, out=out)",
    "einsum": "numpy.einsum(spec, *inputs, out=out, optimize=True)",
    "permute": "numpy.copyto(out, a.transpose(axes), 'unsafe')",
    "cast": "numpy.copyto(out, a, 'unsafe')",
    "where": "result = numpy.where(a, b, c)",
}

TORCH: Forms = {
    **calls("torch", f"{SHARED_UNARY} rsqrt sigmoid erf", "a"),
    **calls("torch", f"{SHARED_BINARY} equal=eq pow", "a, b"),
    **calls("torch", "softmax log_softmax cumsum", "a, last_axis"),
    **calls("torch._C._nn", "gelu softplus", "a"),
    **calls("torch", "sum mean max=amax min=amin", "a, axis, keepdims"),
    **calls("torch", "argmax argmin", "a, one_axis, keepdims"),
    "relu": "torch.clamp_min(a, 0, out=out)",
    "linear": "torch.matmul(a, b.T, out=out)",
    "linear with bias": "torch.nn.functional.linear(a, b, c, out=out)",
    "einsum": "out.copy_(torch.einsum(spec, *inputs))",
    "permute": "out.copy_(a.permute(axes))",
    "cast": "out.copy_(a)",
    "where": "torch.where(a, b, c, out=out)",
    "gelu_tanh": "torch._C._nn.gelu(a, approximate='tanh', out=out)",
    "silu": "torch.ops.aten.silu.out(a, out=out)",
    "swiglu": "torch.ops.aten.silu.out(a, out=out).mul_(b)",
    "layer_norm": "result = torch.layer_norm(a, a.shape[-1:], *inputs[1:], eps=eps)",
    "rms_norm": "result = torch.rms_norm(a, a.shape[-1:], *inputs[1:], eps=eps)",
    "embedding": "result = torch.embedding(b, a)",
    "attention": (
        "result = torch.nn.functional.scaled_dot_product_attention("
        "*inputs, is_causal=causal, scale=scale, enable_gqa=True)"
    ),
    "conv": "result = torch.convolution(a, b, None, stride, padding, dilation, False, [0], groups)",
    "conv with bias": (
        "result = torch.convolution(a, b, c, stride, padding, dilation, False, [0], groups)"
    ),
    "max_pool": "result = torch.max_pool2d(a, kernel, stride, padding, dilation, ceil_mode)",
    "avg_pool": "result = torch._C._nn.avg_pool2d(a, kernel, stride, padding, ceil_mode)",
    "adaptive_avg_pool": "result = torch._C._nn.adaptive_avg_pool2d(a, size)",
}

# In ONNX's text syntax, with the attributes' names in braces.
ONNX: Forms = {
    **{
        name: f"out = {name.title()}(a)"
        for name in ["exp", "log", "sigmoid", "tanh", "erf", "softplus"]
    },
    "gelu": "out = Gelu(a)",
    "gelu_tanh": 'out = Gelu<approximate="tanh">(a)',
    "silu": "s = Sigmoid(a) out = Mul(a, s)",
    "swiglu": "s = Sigmoid(a) t = Mul(a, s) out = Mul(t, b)",
    "softmax": "out = Softmax<axis={last_axis}>(a)",
    "log_softmax": "out = LogSoftmax<axis={last_axis}>(a)",
    "layer_norm": "out = LayerNormalization<epsilon={eps:e}>({inputs})",
    "rms_norm": "out = RMSNormalization<epsilon={eps:e}>({inputs})",
    "attention": "out = Attention<is_causal={causal:d}, scale={scale:e}>({inputs})",
    **dict.fromkeys(
        ["conv", "conv with bias"],
        "out = Conv<strides={stride}, pads={pads}, dilations={dilation}, group={groups}>({inputs})",
    ),
    "max_pool": (
        "out = MaxPool<kernel_shape={kernel}, strides={stride}, pads={pads}, "
        "dilations={dilation}, ceil_mode={ceil_mode:d}>(a)"
    ),
    "avg_pool": (
        "out = AveragePool<kernel_shape={kernel}, strides={stride}, pads={pads}, "
        "ceil_mode={ceil_mode:d}, count_include_pad=1>(a)"
    ),
}

TBLIS: Forms = {"einsum": "pytblis.mult(a, b, out, *terms)"}


def integers(value: int | str | list[int]) -> tuple[int, ...]:
    if isinstance(value, str):
        return tuple(int(each) for each in value.split(",") if each)
    return tuple(value) if isinstance(value, list) else (value,)


def find_statement(forms: Forms, request: Json) -> str:
    name = request["op"]
    if name in ("linear", "conv") and len(request["inputs"]) == 3:
        name += " with bias"
    if name not in forms:
        raise Failure(Code.INCOMPATIBLE, f"it has no form of {name}")
    return forms[name]


def window_names(given: Json, axes: int) -> Json:
    """Takes the attributes of a convolution or a pool, with a value for each spatial axis."""

    def take(name: str, default: int | list[int]) -> list[int]:
        values = list(integers(given.pop(name, default)))
        return values * axes if len(values) == 1 else values

    kernel, padding = take("kernel", 1), take("padding", 0)
    return {
        "kernel": kernel,
        "stride": take("stride", kernel),
        "padding": padding,
        "pads": padding * 2,
        "dilation": take("dilation", 1),
        "size": take("size", 1),
        "groups": int(given.pop("groups", 1)),
        "ceil_mode": given.pop("ceil_mode", 0) not in (0, "0", "false"),
    }


def attribute_names(request: Json) -> Json:
    """The attributes, under the names that the statements use."""
    given, shapes = dict(request["attributes"]), [each["shape"] for each in request["inputs"]]
    rank, last_axis = len(shapes[0]), integers(given.get("axis", -1))
    axis = integers(given.pop("axis", list(range(rank))))
    width = shapes[0][-1] if rank else 1
    spec = given.pop("spec", "")
    names = {
        "axis": axis,
        "one_axis": axis[0] if len(axis) == 1 else None,
        "last_axis": last_axis[0] if len(last_axis) == 1 else None,
        "eps": float(given.pop("eps", 1e-5)),
        "scale": float(given.pop("scale", max(width, 1) ** -0.5)),
        "causal": given.pop("causal", 0) not in (0, "0", "false"),
        "axes": integers(given.pop("axes", list(reversed(range(rank))))),
        "keepdims": given.pop("keepdims", 0) not in (0, "0", "false"),
        "spec": spec,
        "terms": spec.replace(" ", "").replace("->", ",").split(","),
        **window_names(given, rank - 2),
    }
    if given:
        raise Failure(Code.INCOMPATIBLE, f"it has no attribute {', '.join(given)}")
    if request["op"].startswith("arg") and len(axis) not in (1, rank):
        raise Failure(Code.INCOMPATIBLE, "it searches one axis or all of them")
    if request["op"].endswith("norm") and last_axis not in ((-1,), (rank - 1,)):
        raise Failure(Code.INCOMPATIBLE, "its form here normalises the last axis")
    if request["op"].endswith("pool") and rank != 4:
        raise Failure(Code.INCOMPATIBLE, "its form here pools two spatial axes")
    if names["causal"] and shapes[0][-2] != shapes[1][-2]:
        raise Failure(Code.INCOMPATIBLE, "its causal rule puts the first query at the first key")
    if request["op"] == "attention" and any("i" in each["dtype"] for each in request["inputs"]):
        raise Failure(Code.INCOMPATIBLE, "it takes no lengths")
    return names
