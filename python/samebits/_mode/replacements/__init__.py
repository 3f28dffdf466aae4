"""The replacements. Importing a module enters its functions in the registry."""

from . import (  # noqa: F401
    arithmetic,
    attention,
    convolution,
    decomposed,
    einsum,
    elementary,
    generators,
    gradients,
    images,
    indexing,
    moments,
    norm_gradients,
    norms,
    optimizers,
    products,
    reductions,
    resizing,
    signals,
    softmax,
)
