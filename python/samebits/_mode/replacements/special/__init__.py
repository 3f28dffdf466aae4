"""torch.special, and the elementary functions that the library has no operator for.

Each is a composition of the library's operators in f64, and is rounded once into its dtype.
"""

from . import (  # noqa: F401
    bessel,
    complex_functions,
    error_functions,
    gamma,
    incomplete_gamma,
    polynomials,
    real_functions,
)
