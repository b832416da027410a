"""Build gaussian.c for one model."""

import ctypes
from functools import cache
from pathlib import Path

from signalbench.backends.c import build, scalar
from signalbench.models.formulas import Program, jacobian
from signalbench.models.tracing import SymbolicModel


@cache
def library(symbolic: SymbolicModel, unscented: bool) -> ctypes.CDLL:
    """The recursions, with each distribution printed as its mean, covariance and Jacobian."""
    functions = {}
    for name in ("initial", "transition", "observation"):
        distribution = getattr(symbolic, name)
        slope = (
            () if unscented or name == "initial" else jacobian(distribution.mean, symbolic.state)
        )
        functions[name] = Program([], [*distribution.mean, *distribution.covariance, *slope])
    header = f"#define UNSCENTED {unscented:d}\n{scalar.header(symbolic, functions)}"
    return build.load(Path(__file__).with_name("gaussian.c"), header)
