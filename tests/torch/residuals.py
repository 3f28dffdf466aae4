"""For the sweep: what is unique about results that are defined only up to sign, phase or order.

Each function gives the values, the product of the factors, and the vectors' inner products. Stock
PyTorch's come to the input and the identity, so comparing with them checks our residuals.
"""

import torch


def of_eigh(a, values, vectors):
    return values, (vectors * values[..., None, :]) @ vectors.mH, vectors.mH @ vectors


def of_eigvals(a, values):
    return values.real.sort().values, values.imag.sort().values, (values * values).sum(-1)


def of_eig(a, values, vectors):
    residual = a.to(vectors.dtype) @ vectors - vectors * values[..., None, :]
    return *of_eigvals(a, values), residual.abs().square(), vectors.abs().square().sum(-2)


def of_svd(a, u, values, v):
    count = values.shape[-1]
    whole = (u[..., :count] * values[..., None, :]) @ v[..., :count].mH
    # PyTorch's gradient ignores the further columns of full matrices.
    return values, whole, (u.mH @ u).detach(), (v.mH @ v).detach()


def of_projection(a, u, values, v):
    """If the rank is too high, the result depends on the random numbers. This does not."""
    return u.mH @ a @ v - values.diag_embed(), u.mH @ u, v.mH @ v


INVARIANTS = {
    "linalg.eig": of_eig,
    "linalg.eigh": of_eigh,
    "linalg.eigvals": of_eigvals,
    "linalg.svd": lambda a, u, values, vh: of_svd(a, u, values, vh.mH),
    "pca_lowrank": of_svd,
    "svd": of_svd,
    "svd_lowrank": of_svd,
}


def invariants(name, x, args, kwargs, results):
    """The results themselves for any other operator. Their shapes and dtypes are compared too."""
    if name not in INVARIANTS:
        return results
    check = INVARIANTS[name]
    if name == "svd_lowrank" and kwargs.get("M") is not None:
        check, x = of_projection, x @ args[0].mT - kwargs["M"]
    return [*check(x, *results), *map(torch.zeros_like, results)]
