"""torch.fft, stft and istft under the mode."""

import pytest
import samebits.torch
import torch
from conftest import same
from torch import fft

# Short and long cores, of smooth and prime lengths, and real rows of twice those.
LENGTHS = [1, 2, 61, 67, 400, 1024, 1155, 4099, 8198, 30_030, 65_536]
TRANSFORMS = {
    "fft": lambda x: fft.fft(torch.complex(x, x.flip(-1))),
    "ifft of reals": lambda x: fft.ifft(x, norm="ortho"),
    "rfft": fft.rfft,
    "irfft": lambda x: fft.irfft(torch.complex(x, x.flip(-1)), x.shape[-1]),
}


def signal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=dtype)


def error(y, true):
    return float((y - true).abs().square().sum().sqrt() / true.abs().square().sum().sqrt())


def same_parts(a, b):
    return same(*(torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in (a, b)))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_any_length_is_accurate(name):
    transform, inputs = TRANSFORMS[name], [signal(3, length) for length in LENGTHS]
    with samebits.torch.mode():
        results = [(transform(x), transform(x.double())) for x in inputs]
    for x, (single, double) in zip(inputs, results, strict=True):
        true = transform(x.double())
        assert error(single, true) < 3e-7 and error(double, true) < 2e-15, x.shape


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_row_keeps_its_bits_in_any_batch_layout_and_thread_count(name, mode):
    transform = TRANSFORMS[name]
    for length in (45, 134, 512, 8198, 65_536):
        x = signal(19 if length < 1000 else 3, length)
        torch.set_num_threads(1)
        together = transform(x)
        torch.set_num_threads(3)
        assert same_parts(together, transform(x.T.contiguous().T))
        assert same_parts(together[2], transform(x[2]))


def test_several_axes_and_their_gradients_agree_with_stock_pytorch():
    x = signal(6, 3, 9, 10, dtype=torch.float64).requires_grad_()

    def results():
        spectrum = fft.rfftn(x, dim=(3, 0, 2), norm="forward")
        ys = [
            spectrum,
            fft.fftn(x, dim=(0, 3, 2)),
            fft.irfftn(spectrum * spectrum, s=(4, 7), dim=(1, 2)),
            fft.hfft2(spectrum.conj()),
            fft.ifftn(spectrum, dim=()),
        ]
        return ys, torch.autograd.grad(sum(y.abs().sum() for y in ys), x)

    expected = results()
    with samebits.torch.mode():
        actual = results()
    torch.testing.assert_close(actual, expected, rtol=1e-10, atol=1e-10)


def test_istft_undoes_stft(mode):
    x, window = signal(2, 4000), torch.hann_window(400)
    spectrogram = torch.stft(x, 400, 100, window=window, return_complex=True)
    torch.testing.assert_close(torch.istft(spectrogram, 400, 100, window=window), x)


def test_no_rows_give_no_rows_and_no_points_are_an_error(mode):
    assert fft.irfft(fft.fft(torch.empty(0, 8))).shape == (0, 14)
    with pytest.raises(RuntimeError, match="Invalid number of data points"):
        fft.rfft(torch.empty(3, 0))
