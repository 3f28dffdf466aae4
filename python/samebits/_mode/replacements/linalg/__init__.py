"""torch.linalg's factorisations and solvers, and distances between rows.

The library's operators work on one matrix at a time, column by column. Large matrices are cut into
blocks here, so that most of the work is in products. The cuts depend on a matrix's shape alone.
"""

from . import (  # noqa: F401
    cholesky,
    determinants,
    distances,
    functions,
    ldl,
    least_squares,
    lu,
    qr,
    spectra,
    triangular,
    vectors,
)
