"""The PyTorch mode. `samebits.torch` is its public face."""

# Before any module here: under `samebits run`, this import turns the mode on, which needs them all.
import torch

if torch.__version__ < "2.10":
    raise ImportError(f"the samebits mode needs PyTorch 2.10 or later, not {torch.__version__}")
