"""A method's beliefs about states, with each state's variance multiplied by a factor.

execution/validation.py finds the factors. A method that gives no spread counts as giving 1.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.stepping import Stepper, Wrapper


def calibrated(estimate: Estimate, factors: Array | None) -> Estimate:
    if factors is None or estimate.state is None:
        return estimate
    return replace(estimate, state=stretched(estimate.state, factors))


def stretched(belief: Belief, factors: Array) -> Belief:
    """Its distribution, stretched about its mean by the square roots of the factors."""
    mean, scale = belief.mean, np.sqrt(factors)
    parts = {}
    if belief.variance is not None:
        parts["variance"] = factors * belief.variance
    if belief.covariance is not None:
        parts["covariance"] = np.outer(scale, scale) * belief.covariance
    if belief.lower is not None and belief.upper is not None:
        parts["lower"] = mean + scale * (belief.lower - mean)
        parts["upper"] = mean + scale * (belief.upper - mean)
    if belief.quantiles is not None:
        parts["quantiles"] = mean[..., None] + scale[:, None] * (belief.quantiles - mean[..., None])
    return replace(belief, **(parts or {"variance": factors * np.ones_like(mean)}))  # type: ignore[arg-type]


class CalibratedStepper(Wrapper):
    def __init__(self, inner: Stepper, factors: Array) -> None:
        super().__init__(inner)
        self._factors = factors

    def filtered(self) -> Belief:
        return stretched(self.inner.filtered(), self._factors)

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        return calibrated(self.inner.predict(inputs, dt), self._factors)

    def export(self, folder: Path, name: str, variance_scale: Array | None = None) -> None:
        self.inner.export(folder, name, self._factors)
