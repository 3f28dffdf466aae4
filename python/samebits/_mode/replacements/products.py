"""Matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..arithmetics import call_product, is_on_tensor_cores
from ..kernels import call_with_complex, float_dtype, require, usual
from ..registry import Declined, composition_of, replaces, replaces_for_complex, takes_whole


def _product(name: str, spec: str) -> None:
    """Enters `name`, or if it starts with "add", the form that scales and adds a tensor."""
    left, right = spec.partition("->")[0].split(",")
    shared = [(left.index(label), at) for at, label in enumerate(right) if label in left]

    def check(a: Tensor, b: Tensor) -> None:
        """The library would broadcast a length of 1, which PyTorch rejects."""
        first, second = a.shape, b.shape
        fits = len(first) == len(left) and len(second) == len(right)
        for here, there in shared:
            fits = fits and first[here] == second[there]
        if not fits:
            raise Declined(f"it needs operands like {spec}")

    def plain(a: Tensor, b: Tensor) -> Tensor:
        float_dtype(a, b)
        check(a, b)
        return call_product("contract", (a, b), usual, spec=spec)

    def adding(
        c: Tensor,
        a: Tensor,
        b: Tensor,
        *,
        beta: Any = 1,
        alpha: Any = 1,
        into: Tensor | None = None,
    ) -> Tensor:
        float_dtype(a, b, c)
        check(a, b)
        out = usual if into is None else into
        return call_product("contract", (a, b, c), out, spec=spec, alpha=alpha, beta=beta)

    def of_complex(*tensors: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
        *added, a, b = tensors
        require(a.is_complex() and all(x.dtype is a.dtype for x in tensors), "one dtype")
        check(a, b)
        alpha, beta = complex(alpha), complex(beta)
        scales = {"alpha": alpha.real, "alpha_imag": alpha.imag}
        if added:
            scales |= {"beta": beta.real, "beta_imag": beta.imag}
        operands = (a.conj() if name == "vdot" else a, b, *added)
        return call_with_complex("contract", operands, usual, spec=spec, **scales)

    replaces(name, takes_into="add" in name)(adding if "add" in name else plain)
    replaces_for_complex(name)(of_complex)


for _names, _spec in (
    (("mm", "addmm"), "mk,kn->mn"),
    (("bmm", "baddbmm"), "bmk,bkn->bmn"),
    (("mv", "addmv"), "mk,k->m"),
    (("dot", "vdot"), "k,k->"),
    (("addbmm",), "bmk,bkn->mn"),
):
    for _name in _names:
        _product(_name, _spec)


def _rows(x: Tensor) -> Tensor:
    shape = x.shape
    return x if len(shape) == 2 else x.reshape(shape[:-1].numel(), shape[-1])


def _matmul_gradient(grad: Tensor, needed: Sequence[bool], a: Tensor, b: Tensor) -> list[Any]:
    left, right = a, b
    if b.dim() == 1:
        right, grad = b[:, None], grad[..., None]
    if a.dim() == 1:
        left, grad = a[None], grad[..., None, :]
    grads = [None, None]
    if needed[0]:
        grads[0] = (grad @ right.mT).sum_to_size(left.shape).view(a.shape)
    if needed[1]:
        if right.dim() == 2:
            left, grad = _rows(left), _rows(grad)
        grads[1] = (left.mT @ grad).sum_to_size(right.shape).view(b.shape)
    return grads


@takes_whole("matmul", in_steps=composition_of("matmul"), gradient=_matmul_gradient)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    float_dtype(a, b)
    return call_product("matmul", (a, b), usual)


def _linear_gradient(
    grad: Tensor, needed: Sequence[bool], x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> list[Any]:
    rows = _rows(grad)
    grads = [
        grad @ weight if needed[0] else None,
        rows.T @ _rows(x) if needed[1] else None,
    ]
    if bias is not None:
        grads.append(grad.sum_to_size(bias.shape) if needed[2] else None)
    return grads


def _linear_in_steps(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch's own steps round the product before they add the bias, for some layouts of x."""
    if bias is None:
        return x @ weight.T
    shape = (*x.shape[:-1], weight.shape[0])
    bias = _rows(bias.expand(shape)) if bias.dim() > 1 else bias
    return torch.addmm(bias, _rows(x), weight.T).view(shape)


def _is_linear_composed(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    return not x.dim() or weight.dim() != 2 or (bias is not None and bias.dtype is not x.dtype)


@takes_whole(
    "linear",
    is_composed=_is_linear_composed,
    in_steps=_linear_in_steps,
    gradient=_linear_gradient,
)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    float_dtype(x, weight, bias)
    return call_product("linear", (x, weight) if bias is None else (x, weight, bias), usual)


_tensordot_in_steps = composition_of("tensordot")


def _has_one_element(x: Tensor, summed: Sequence[int]) -> bool:
    """Whether just one is left beside those axes. PyTorch is left to reject axes that x lacks."""
    are_axes = all(-x.dim() <= axis < x.dim() for axis in summed)
    return are_axes and bool(x.numel() == math.prod(x.size(axis) for axis in summed))


def tensordot(
    keys: torch.DispatchKeySet, a: Tensor, b: Tensor, of_a: Sequence[int], of_b: Sequence[int]
) -> Tensor:
    """PyTorch takes a result of one element as a dot only if the operands are contiguous. Otherwise
    it rounds each product and sums them. So it is given row-major operands, whatever their layout.
    A tensor core's arithmetic needs the dot, so there the axes are put in order too."""
    if _has_one_element(a, of_a) and _has_one_element(b, of_b):
        if is_on_tensor_cores(a):
            a = a.movedim(tuple(of_a), tuple(range(len(of_a))))
            b = b.movedim(tuple(of_b), tuple(range(len(of_b))))
            of_a, of_b = list(range(len(of_a))), list(range(len(of_b)))
        a, b = a.contiguous(), b.contiguous()
    return _tensordot_in_steps(a, b, of_a, of_b)
