"""Build gaussian.c for one model."""

import ctypes
from functools import cache

from signalbench.kernels import build, scalar
from signalbench.models.formulas import Program, jacobian
from signalbench.models.tracing import Form


@cache
def library(form: Form, unscented: bool) -> ctypes.CDLL:
    """The recursions, with each distribution printed as its mean, covariance and Jacobian."""
    functions = {}
    for name in ("initial", "transition", "observation"):
        law = getattr(form, name)
        slope = () if unscented or name == "initial" else jacobian(law.mean, form.state)
        functions[name] = Program([], [*law.mean, *law.covariance, *slope])
    header = f"#define UNSCENTED {unscented:d}\n{scalar.header(form, functions)}"
    return build.load("gaussian.c", header)
