"""The array API on PyTorch's tensors, with the mode off."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import samebits as sb
import torch
from conftest import execute, same

X = sb.normal(shape=(6, 70), seed=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_tensors_give_tensors(dtype):
    x = torch.from_numpy(X).to(dtype).requires_grad_()
    assert same(sb.neg(x.T), -x.T) and isinstance(sb.neg(x), torch.Tensor)
    out = torch.zeros(12, 70, dtype=dtype)
    sb.add(x, x[0].expand(6, 70), out=out[::2])
    assert same(out[::2], x + x[0]) and not out[1::2].any()


def test_the_three_holders_of_bf16_agree():
    ours, array = sb.cast(X, dtype="bf16"), X.astype(ml_dtypes.bfloat16)
    tensor = torch.from_dlpack(ours)
    assert same(tensor, torch.from_numpy(X).bfloat16())
    assert sb.exp(array).dtype == array.dtype
    assert sb.digest(sb.exp(array)) == sb.digest(sb.exp(tensor)) == sb.digest(sb.exp(ours))
    tensor.zero_()
    assert not np.asarray(ours).any()


def test_a_lazy_negation_is_not_lost():
    x = torch.from_numpy(X)
    assert same(sb.cast(torch.complex(x, x).conj().imag), -x)


def test_a_lazy_conjugate_is_resolved_or_refused():
    z = torch.tensor([1 + 2j, 3 + 4j])
    assert sb.neg(z.conj()).tolist() == [-1 + 2j, -3 + 4j]
    with sb.Graph(z) as graph:
        sb.neg(z)
        with pytest.raises(ValueError, match="lazy"):
            sb.neg(z.conj())
    for call in (sb.neg, sb.Plan("neg", z), lambda _, out: graph(out)):
        with pytest.raises(ValueError, match="lazy"):
            call(z, out=z.clone().conj())


@pytest.mark.skipif(
    bool(sb.devices()["cuda"]) or not torch.cuda.is_available(), reason="there is no CUDA device"
)
def test_cuda_tensors_give_the_cpus_bits():
    x = torch.from_numpy(X)
    result = sb.softmax(sb.linear(x.cuda() * 2, x.cuda()))
    assert result.is_cuda and same(result.cpu(), sb.softmax(sb.linear(x * 2, x)))
    assert same(torch.from_dlpack(sb.to_device(X, "cuda")).cpu(), x)


def test_our_declarations_of_dlpack_agree_with_its_header(tmp_path):
    fields = {
        ("dl_type", "DLDataType"): "code bits lanes",
        ("dl_tensor", "DLTensor"): "data device_type=device.device_type device_id=device.device_id "
        "rank=ndim type=dtype shape strides byte_offset",
        ("dl_managed", "DLManagedTensor"): "tensor=dl_tensor context=manager_ctx deleter",
        ("dl_versioned", "DLManagedTensorVersioned"): "major=version.major context=manager_ctx "
        "deleter flags tensor=dl_tensor",
        ("dl_exchange", "DLPackExchangeAPI"): "major=header.version.major "
        "describe=dltensor_from_py_object_no_sync",
    }
    claims = [
        f"offsetof({ours}, {field.split('=')[0]}) == offsetof({theirs}, {field.split('=')[-1]})"
        for (ours, theirs), names in fields.items()
        for field in names.split()
    ]
    for name in ("CPU", "CUDA", "CUDA_Host", "Int", "UInt", "Float", "Bfloat", "Complex", "Bool"):
        claims.append(f"(int)DL_{name.upper()} == kDL{name.replace('_', '')}")
    claims.append("DL_READ_ONLY == DLPACK_FLAG_BITMASK_READ_ONLY")
    (tmp_path / "claims.c").write_text("".join(f"_Static_assert({claim});\n" for claim in claims))
    ours = Path(__file__).parents[2] / "python/native/dlpack.h"
    theirs = Path(torch.__file__).parent / "include/ATen/dlpack.h"
    execute("cc", "-fsyntax-only", "-include", ours, "-include", theirs, tmp_path / "claims.c")


def test_a_plan_heeds_a_lazy_negation():
    x = torch.ones(3)
    assert not sb.Plan("add", x, x)(x._neg_view(), x, out=torch.empty(3)).any()
