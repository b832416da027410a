"""Whether an approximate likelihood misplaces the parameters, on the fitted model's simulations.

The exact likelihood's slope at the true parameters is zero on average. An approximate one's need
not be, and the longer the series, the more standard errors its top then lies from the truth.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.filters.simulated import outvoted, series_like
from signalbench.models.problem import Problem
from signalbench.parameters.intervals import local_axes
from signalbench.parameters.likelihood import FilterLikelihood, Run, Surface, at_parameters
from signalbench.parameters.maximum_likelihood import Maximum


@np.errstate(all="ignore")
def bias(maximum: Maximum, problems: Sequence[Problem], run: Run) -> str:
    """Which parameter's interval misses the truth on one side more often than not, or nothing."""
    space = maximum.surface.space
    centre, axes = local_axes(maximum.surface, maximum.top)
    spreads = space.jacobian(centre) @ axes
    errors, scores = np.linalg.norm(spreads, axis=1), []

    def misses() -> Iterator[Array]:
        for series, _ in series_like(at_parameters(problems, space.parameters(centre))):
            surface = Surface(FilterLikelihood(series, run), space)
            scores.append(spreads @ _scores(surface, centre, axes) / errors)
            yield np.append(scores[-1] > Z95, scores[-1] < -Z95)

    if (place := outvoted(misses())) is None:
        return ""
    entry = place % len(errors)
    shift = np.nanmedian(scores, axis=0)[entry] * errors[entry]
    return (
        f"this likelihood is too rough for so many rows: in the fitted model's own simulations it "
        f"puts {space.labels[entry]} about {abs(shift):.2g} too {'high' if shift > 0 else 'low'}, "
        "which is outside its interval; name another likelihood"
    )


def _scores(surface: Surface, centre: Array, axes: Array) -> Array:
    """The slope along each axis in standard deviations, which are larger if it curves more here."""
    up, down = (np.array([surface(centre + side * axis) for axis in axes.T]) for side in (1, -1))
    return (up - down) / 2 / np.sqrt(np.maximum(2 * surface(centre) - up - down, 1))
