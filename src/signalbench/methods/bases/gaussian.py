"""What the Kalman filter shares with its extended, unscented and iterated forms."""

import numpy as np

from signalbench.filters.gaussian.noise import tails
from signalbench.filters.gaussian.objections import gaussian_objection
from signalbench.models.base import Model
from signalbench.models.formulas import depends
from signalbench.models.tracing import trace


def kalman_objection(model: Model, robust: bool | None = False) -> str:
    """Why a filter that carries only a mean and a covariance cannot work with the model."""
    symbolic = trace(model)
    if symbolic.has_matrices:
        return ""
    if reason := gaussian_objection(symbolic):
        return reason
    if not depends(symbolic.observation.mean, symbolic.state):
        return (
            f"the mean of {symbolic.name}'s observation does not depend on the state, so a "
            "Gaussian filter learns nothing from it"
        )
    matched = [symbolic.initial, symbolic.transition]
    if any(tail.degrees == 0 for tail in tails(symbolic.observation, robust)):
        matched.append(symbolic.observation)
    for distribution in matched:
        if np.inf in symbolic.fixed_variances(distribution, symbolic.values(model)):
            return f"{symbolic.name} has noise of infinite variance, which no Gaussian can match"
    return ""
