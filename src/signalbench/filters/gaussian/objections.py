"""Why a Kalman filter cannot run on a model."""

from functools import cache

import numpy as np
from sympy import Eq, Ne

from signalbench.filters.gaussian.kernel import is_linear
from signalbench.filters.gaussian.noise import is_robust
from signalbench.models.formulas import depends
from signalbench.models.nodes import walk
from signalbench.models.tracing import SymbolicModel


@cache
def gaussian_objection(symbolic: SymbolicModel) -> str:
    """Why no Gaussian can stand in for one of the model's distributions, or nothing."""
    for part in ("initial", "transition", "observation"):
        if reason := symbolic.lacks(part, "moments"):
            return f"{reason}, which a Kalman filter needs; use an ensemble or particles"
    if reason := censoring_objection(symbolic):
        return reason
    if _switches(symbolic):
        return (
            f"{symbolic.name} chooses its formulas by a regime, and a Kalman filter's state lies "
            "between the regimes; use the switching Kalman filter, a grid or particles"
        )
    return ""


def censoring_objection(symbolic: SymbolicModel) -> str:
    """A clipped reading has a probability, for which the density of a Gaussian cannot stand."""
    if symbolic.has_matrices or not symbolic.observation.uncensored.is_censored:
        return ""
    return (
        f"{symbolic.name} has a censored reading inside a mixture; use the switching "
        "Kalman filter, a grid or particles"
    )


def _switches(symbolic: SymbolicModel) -> bool:
    """Whether a state that takes only a few values is tested for equality with one of them."""
    supports = zip(symbolic.state, symbolic.state_support, strict=True)
    regimes = [x for x, own in supports if own.discrete and np.isfinite(own.numeric()).all()]
    if not regimes:
        return False
    parts = symbolic.transition, symbolic.observation
    formulas = walk(moment for part in parts for moment in (*part.mean, *part.variance))
    return depends([part for part in formulas if isinstance(part, Eq | Ne)], regimes)


def linear_objection(symbolic: SymbolicModel, robust: bool | None = False) -> str:
    """Why `kalman_filter` does not apply. Unless `robust` is False, a Student t sensor will do."""
    if symbolic.linear_gaussian or (is_linear(symbolic) and is_robust(symbolic, robust)):
        return ""
    return (
        f"{symbolic.name} is not linear with Gaussian noise, as the Kalman filter needs; "
        "use the extended or unscented Kalman filter, a grid or particles"
    )
