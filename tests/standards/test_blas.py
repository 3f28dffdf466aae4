"""libsamebits_blas under Netlib's test programs, Debian's NumPy, and R."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import samebits as sb

LIBRARY = Path(sb.__file__).parents[2] / "libsamebits_blas.so"
NETLIB = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "blas")


def preloaded(folder, *words, threads=2, text=""):
    """Returns the output, and the routines that were bound to ours."""
    variables = {"LD_PRELOAD": str(LIBRARY), "SAMEBITS_THREADS": str(threads)}
    variables |= {"LD_DEBUG": "bindings", "LD_LIBRARY_PATH": str(NETLIB)}
    done = subprocess.run(
        words, cwd=folder, env=os.environ | variables, input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    ours = re.findall(r"to \S*libsamebits_blas\S* \[0\]: normal symbol `(\w+)'", done.stderr)
    return done.stdout + "".join(path.read_text() for path in folder.glob("*.out")), set(ours)


@pytest.mark.parametrize("letter", "sd")
@pytest.mark.parametrize("form", ["fortran", "c"])
@pytest.mark.parametrize(
    ("level", "routines"), [(1, ["dot"]), (2, ["gemv"]), (3, ["gemm", "syrk"])]
)
def test_netlibs_programs_pass(tmp_path, level, routines, form, letter):
    program = f"x{letter}cblat{level}" if form == "c" else f"xblat{level}{letter}"
    given = NETLIB / (f"{letter}in{level}" if form == "c" else f"{letter}blat{level}.in")
    told, ours = preloaded(tmp_path, NETLIB / program, text=given.read_text() if level > 1 else "")
    assert not re.search("FAIL|FATAL|SUSPECT|NOT DETECTED|ABANDON", told), told
    for routine in routines:
        name = letter + routine
        assert (f"cblas_{name}" if form == "c" else f"{name}_") in ours
        if level == 1:
            assert re.search(rf"{name}\s+----- PASS", told, re.IGNORECASE)
        else:
            passes = re.findall(rf"{name}\s+PASSED.*", told, re.IGNORECASE)
            assert len(passes) == (3 if form == "c" else 2), told
            print(*passes, sep="\n")


NUMPY = """
import numpy as np
a, b = np.load("a.npy"), np.load("b.npy")
np.savez("out.npz", a @ b, a @ b[:, 0], a[0] @ b[:, 0], a @ a.T, b.T @ b, a[:1] @ b)
"""
R = """
a <- matrix(readBin("a.bin", "double", 150 * 300), 150, byrow = TRUE)
b <- matrix(readBin("b.bin", "double", 300 * 40), 300, byrow = TRUE)
results <- list(a %*% b, a %*% b[, 1], tcrossprod(a), crossprod(b))
writeBin(unlist(lapply(results, t)), "out.bin")
"""


def operands(dtype):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, dtype) for shape in ((150, 300), (300, 40))]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_numpy_gives_our_bits(tmp_path, dtype):
    a, b = operands(dtype)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    pairs = [(a, b), (a, b[:, 0]), (a[0], b[:, 0]), (a, a.T), (b.T, b), (a[:1], b)]
    for threads in (1, 3):
        preloaded(tmp_path, "/usr/bin/python3", "-c", NUMPY, threads=threads)
        for found, pair in zip(np.load(tmp_path / "out.npz").values(), pairs, strict=True):
            assert sb.digest(found) == sb.digest(sb.matmul(*pair))


def test_r_gives_our_bits(tmp_path):
    a, b = operands("f8")
    a.tofile(tmp_path / "a.bin")
    b.tofile(tmp_path / "b.bin")
    preloaded(tmp_path, "R", "--vanilla", "--no-echo", text=R)
    products = [sb.matmul(*pair) for pair in [(a, b), (a, b[:, 0]), (a, a.T), (b.T, b)]]
    assert (tmp_path / "out.bin").read_bytes() == b"".join(one.tobytes() for one in products)


LAPACK = """
import numpy as np
a = np.load("a.npy")[:, :150]
square = a @ a.T + np.eye(150)
(u, s, v), (q, r), (w, e) = np.linalg.svd(a), np.linalg.qr(a), np.linalg.eigh(square)
lower, (z, f) = np.linalg.cholesky(square), np.linalg.eig(a)
for found, expected in [
    (u * s @ v, a), (q @ r, a), (e * w @ e.T, square), (lower @ lower.T, square),
    (a @ np.linalg.solve(a, square), square), (a @ f, f * z),
]:
    np.testing.assert_allclose(found, expected, atol=1e-8)
"""


def test_lapack_works_on_top(tmp_path):
    np.save(tmp_path / "a.npy", operands("f8")[0])
    assert {"dgemv_", "dgemm_"} <= preloaded(tmp_path, "/usr/bin/python3", "-c", LAPACK)[1]


BAD_CALL = """
void cblas_dgemv(int, int, int, int, double, double *, int, double *, int, double, double *, int);
int main(void) {
    double a[4] = {0};
    cblas_dgemv(101, 111, 2, 2, 1, a, 1, a, 1, 0, a + 2, 1);
}
"""
HANDLERS = {
    "none": "",
    "netlib": "void cblas_xerbla(int at, const char *name, const char *format, ...) "
    '{ fprintf(stderr, "handled %s: argument %d", name, at); }',
    # MKL's takes its arguments in the other order.
    "mkl": "void cblas_xerbla(const char *name, int at) { fputs(name, stderr); }"
    "void cblas_xerbla_malloc_error(void) {}",
}


@pytest.mark.parametrize("handler", HANDLERS)
def test_a_bad_argument_is_reported_beside_any_handler(tmp_path, handler):
    source = f"#include <stdio.h>\n{HANDLERS[handler]}{BAD_CALL}"
    (tmp_path / "bad.c").write_text(source)
    linking = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-rdynamic"]
    subprocess.run(["cc", "bad.c", "-o", "bad", *linking], cwd=tmp_path, check=True)
    told = subprocess.run([tmp_path / "bad"], capture_output=True, text=True, check=True).stderr
    assert "cblas_dgemv: argument 7" in told and ("handled" in told) == (handler == "netlib")
