"""The replacements. Importing a module enters its functions in the registry."""

from . import (  # noqa: F401
    arithmetic,
    decomposed,
    elementary,
    generators,
    gradients,
    images,
    indexing,
    layers,
    moments,
    norms,
    products,
    reductions,
    resizing,
    signals,
)
