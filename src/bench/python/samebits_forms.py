"""Each operator of the table as a statement in NumPy, PyTorch or TBLIS.

In a statement, a, b and c are the inputs, `inputs` is all of them, and `out` is the output. One
that cannot write to `out` assigns to `result`.
"""

from samebits_shared import Code, Failure, Json

Forms = dict[str, str]


def calls(module: str, names: str, arguments: str) -> Forms:
    """A name is ours, or ours=theirs."""
    pairs = (name.split("=") for name in names.split())
    return {pair[0]: f"{module}.{pair[-1]}({arguments}, out=out)" for pair in pairs}


SHARED_UNARY = "abs ceil floor sqrt neg=negative rcp=reciprocal"
SHARED_BINARY = (
    "add sub=subtract mul=multiply div=divide maximum minimum matmul "
    "not_equal less less_equal greater greater_equal"
)

NUMPY: Forms = {
    **calls("numpy", SHARED_UNARY, "a"),
    **calls("numpy", f"{SHARED_BINARY} equal", "a, b"),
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
    **calls("torch", SHARED_UNARY, "a"),
    **calls("torch", f"{SHARED_BINARY} equal=eq", "a, b"),
    **calls("torch", "sum mean max=amax min=amin", "a, axis, keepdims"),
    **calls("torch", "argmax argmin", "a, one_axis, keepdims"),
    "relu": "torch.clamp_min(a, 0, out=out)",
    "linear": "torch.matmul(a, b.T, out=out)",
    "linear with bias": "torch.nn.functional.linear(a, b, c, out=out)",
    "einsum": "out.copy_(torch.einsum(spec, *inputs))",
    "permute": "out.copy_(a.permute(axes))",
    "cast": "out.copy_(a)",
    "where": "torch.where(a, b, c, out=out)",
}

TBLIS: Forms = {"einsum": "pytblis.mult(a, b, out, *terms)"}


def integers(value: int | str | list[int]) -> tuple[int, ...]:
    if isinstance(value, str):
        return tuple(int(each) for each in value.split(",") if each)
    return tuple(value) if isinstance(value, list) else (value,)


def find_statement(forms: Forms, request: Json) -> str:
    name = request["op"]
    if name == "linear" and len(request["inputs"]) == 3:
        name = "linear with bias"
    if name not in forms:
        raise Failure(Code.INCOMPATIBLE, f"it has no form of {name}")
    return forms[name]


def attribute_names(request: Json) -> Json:
    """The attributes, under the names that the statements use."""
    given, rank = dict(request["attributes"]), len(request["inputs"][0]["shape"])
    axis = integers(given.pop("axis", list(range(rank))))
    spec = given.pop("spec", "")
    names = {
        "axis": axis,
        "one_axis": axis[0] if len(axis) == 1 else None,
        "axes": integers(given.pop("axes", list(reversed(range(rank))))),
        "keepdims": given.pop("keepdims", 0) not in (0, "0", "false"),
        "spec": spec,
        "terms": spec.replace(" ", "").replace("->", ",").split(","),
    }
    if given:
        raise Failure(Code.INCOMPATIBLE, f"it has no attribute {', '.join(given)}")
    if request["op"].startswith("arg") and len(axis) not in (1, rank):
        raise Failure(Code.INCOMPATIBLE, "it searches one axis or all of them")
    return names
