"""The complex operators that are composed of simpler ones, against stock PyTorch."""

import pytest
import samebits.torch
import torch

PLACES = torch.tensor([[0, 0, 4], [2, 1, 2], [3, 3, 3]])
FUNCTIONS = {
    "addcmul": lambda z: torch.addcmul(z.real, z[0], z.conj(), value=2 - 1j),
    "addcdiv": lambda z: z.clone().addcdiv_(z[0], z.abs(), value=0.3),
    "lerp by a number": lambda z: z.clone().lerp_(z[0], 0.9),
    "lerp by a tensor": lambda z: z.lerp(z[0].conj(), z / 3),
    "gather": lambda z: z.conj().gather(1, PLACES),
    "scatter_add": lambda z: z.scatter_add(1, PLACES, z[:, :3].conj()),
    "prod": lambda z: z.prod() + z.prod(-2, keepdim=True) + z[:0].prod(0) + z[0, 0].prod(0),
    "var": lambda z: z.var(1, keepdim=True) + z.conj().var(correction=0),
    "std_mean": lambda z: sum(torch.std_mean(z, 0)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_and_gradients_are_pytorchs(name):
    seeded = torch.Generator().manual_seed(0)
    z = torch.randn(3, 5, dtype=torch.complex128, generator=seeded, requires_grad=True)

    def run():
        y = FUNCTIONS[name](z)
        return y, *torch.autograd.grad((y + 1).abs().sum(), z)

    expected = run()
    with samebits.torch.mode():
        actual = run()
    torch.testing.assert_close(actual, expected, rtol=1e-12, atol=1e-12)
