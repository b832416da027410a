"""95% intervals for the entries of fitted parameters."""

import math
from functools import cache

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.models.space import ParameterSpace
from signalbench.parameters.importance import LogLikelihood, WeightedDraws

DROP = Z95**2 / 2  # of the log-likelihood, at the end of an interval
FAR = 1e3  # standard errors; an interval that gets this far has no end
NEAR = 1e-9  # standard errors; how close to a bound the search goes


def sampled_intervals(
    space: ParameterSpace, point: Array, draws: WeightedDraws, top: float, noise: float
) -> Array:
    """For a log-likelihood whose estimates have the standard deviation `noise`: (2, entries).

    Each is the central 95% of the draws. Along a ridge, that leaves out values that are as likely
    as the estimate, so it is stretched over every draw that is clearly within `DROP` of the `top`.
    """
    entries, estimate = space.entries(draws.points), space.entries(point)
    weights = np.broadcast_to(draws.weights[:, None], entries.shape)
    lower, upper = np.quantile(entries, [0.025, 0.975], 0, weights=weights, method="inverted_cdf")
    held = np.vstack(
        [estimate, lower, upper, entries[draws.log_likelihoods > top - DROP + 2 * noise]]
    )
    return np.array([held.min(axis=0), held.max(axis=0)])


def profile_intervals(
    log_likelihood: LogLikelihood, space: ParameterSpace, point: Array, draws: WeightedDraws
) -> Array:
    """Each entry's range over the points whose likelihood is within `DROP` of the maximum.

    This is the profile likelihood interval, found by constrained optimisation from the most
    extreme of the `draws`. It may end on a bound, or be infinite. The shape is (2, entries).
    """
    region = _Region(log_likelihood, space, point, draws)
    lower, upper = ([region.end(i, side) for i in range(len(space.labels))] for side in (-1, 1))
    estimate = space.entries(point)
    return np.array([np.minimum(lower, estimate), np.maximum(upper, estimate)])


class _Region:
    """The likelihood region, in coordinates that are centred on the maximum and scaled."""

    def __init__(
        self,
        log_likelihood: LogLikelihood,
        space: ParameterSpace,
        point: Array,
        draws: WeightedDraws,
    ) -> None:
        self._space, self._centre = space, space.coordinates(point)
        self._least = log_likelihood(point) - DROP
        self._log_likelihood = cache(lambda x: log_likelihood(space.free(self._coordinates(x))))
        inside = draws.log_likelihoods >= self._least
        near = space.coordinates(draws.points[inside] if inside.any() else draws.points)
        self._scale = _distance(near, self._centre)
        self._spread = _distance(space.assemble(near), space.entries(point))
        self._ends = np.transpose([interval[:2] for interval in space.intervals])
        within = (self._ends - self._centre) / self._scale + [[NEAR], [-NEAR]]
        self._bounds = np.clip(within, [[-FAR], [0.0]], [[0.0], [FAR]])
        self._inside = [np.zeros(space.size)]
        if inside.any():
            self._inside += list((near - self._centre) / self._scale)

    def end(self, entry: int, side: int) -> float:
        from scipy.optimize import minimize

        def shortfall(x: Array) -> float:
            change = self._space.assemble(self._coordinates(x)) - self._space.assemble(self._centre)
            return -side * change[entry] / self._spread[entry]

        def furthest() -> Array:
            changes = (
                side * self._space.assemble(self._coordinates(np.array(self._inside)))[:, entry]
            )
            return self._inside[changes.argmax()]

        minimize(
            shortfall,
            furthest(),
            method="SLSQP",
            bounds=self._bounds.T,
            constraints={"type": "ineq", "fun": self._slack},
            options={"maxiter": 30, "ftol": 1e-4, "eps": 1e-4},
        )
        return self._end_at(furthest(), entry, side)

    def _end_at(self, x: Array, entry: int, side: int) -> float:
        """The entry's value, with any coordinate that the search left at a bound put onto it."""
        coordinates = self._coordinates(x)
        for ends in self._ends:
            coordinates = np.where(
                np.abs(coordinates - ends) < 1e-4 * self._scale, ends, coordinates
            )
        value = self._space.assemble(coordinates)[entry]
        distance = abs(value - self._space.assemble(self._centre)[entry])
        return side * math.inf if distance > 0.9 * FAR * self._spread[entry] else float(value)

    def _slack(self, x: Array) -> float:
        """Positive inside the region. Its square root form is near linear far outside."""
        slack = self._log_likelihood(tuple(x)) - self._least
        if slack > -0.005:
            self._inside.append(x.copy())
        return slack if slack > 0 else 2 - 2 * math.sqrt(1 + min(-slack, 1e6))

    def _coordinates(self, x: Array | tuple[float, ...]) -> Array:
        return self._centre + self._scale * x


def _distance(points: Array, centre: Array) -> Array:
    """Their root mean square distance from it along each axis, which is never zero."""
    return np.sqrt(np.mean((points - centre) ** 2, axis=0)) + 1e-12 * np.abs(centre) + 1e-300
