"""Maximise a likelihood of which there are only Monte Carlo estimates."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array
from signalbench.parameters.intervals import local_axes, off_plateaus
from signalbench.parameters.likelihood import Likelihood, Surface, log_mean
from signalbench.parameters.maximum_likelihood import (
    FAR,
    Maximum,
    Search,
    refuse_impossible,
    tidied,
)
from signalbench.parameters.response_surface import find_peak
from signalbench.parameters.search import Top, maximise

REPEATS = 10  # of a noisy likelihood, at its maximum
PRECISE_ERROR, MOST_REPEATS = 0.02, 200  # where a user will compare models by that value
CORRECTIONS, PROBE = 3, 1.5  # of a guide, each from probes so many standard errors from its top
CONFIRMING_NOISE = 0.2  # past it, estimates cannot tell whether a guide has the right shape


def repeated(likelihood: Likelihood, parameters: Array, seed: int) -> tuple[float, float]:
    """A noisy log-likelihood from several runs, and its standard error."""
    seeds = np.random.default_rng(seed).integers(2**62, size=REPEATS).tolist()
    return log_mean([likelihood(parameters, one) for one in seeds])


def ranked_starts(likelihood: Likelihood, search: Search) -> list[Array]:
    """The guide's top and the starts, where the likelihood is above zero, the highest first."""
    starts = [search.guide.point, *search.points] if search.guide else search.points
    surface = Surface(likelihood, search.space, search.seed)
    with surface.watched("Finding a start for"):
        values = np.array([surface(start) for start in starts])
    refuse_impossible(search.space, values.max(), getattr(likelihood, "refusal", ""))
    return [starts[i] for i in np.argsort(-values, kind="stable") if values[i] > -math.inf]


def approach(likelihood: Likelihood, search: Search, start: Array | None = None) -> Top:
    """Get near the top of a noisy likelihood, with its seed held fixed."""
    start = ranked_starts(likelihood, search)[0] if start is None else start
    surface = Surface(likelihood, search.space, search.seed)
    with surface.watched("Fitting"):
        top = maximise(surface, [start], searches=1, tolerance=0.5)
        point, root = off_plateaus(surface, top, drop=0.5)
    return top._replace(point=point, root=root)


def corrected(guide: Maximum, likelihood: Likelihood, search: Search) -> Maximum | None:
    """The maximum of a noisy likelihood, if near its top the guide's has the same shape.

    Where the two differ by more than a constant, the guide is tilted to match and climbed again.
    """
    surface, random = Surface(likelihood, search.space), np.random.default_rng(search.seed)
    with surface.watched("Confirming the fit of"):
        estimate = surface.afresh(random)
        for _ in range(CORRECTIONS):
            logs = [estimate(guide.point) for _ in range(REPEATS)]
            noise, (centre, root) = (
                float(np.std(logs, ddof=1)),
                local_axes(guide.surface, guide.top),
            )
            if not noise < CONFIRMING_NOISE or guide.unreliable:
                return None
            probes = [centre + side * PROBE * axis for axis in root.T for side in (-1, 1)]
            gaps = np.array([estimate(probe) - guide.surface(probe) for probe in probes])
            gaps -= np.mean(logs) - guide.top.value
            if np.mean(gaps**2) < 2 * noise**2 + 0.005:
                value, error = _measured(estimate, guide.point, logs, search.precise)
                return replace(guide, log_likelihood=value, error=error)
            if not np.isfinite(gaps).all():
                return None
            tilted = _Tilted(guide.surface, centre, root, (gaps[1::2] - gaps[::2]) / (2 * PROBE))
            guide = tidied(tilted, maximise(tilted, [centre], searches=1), search)
    return None


class _Tilted(Surface):
    """With some slopes added along the columns of a root. They fade away from the centre."""

    gradient = None

    def __init__(self, level: Surface, centre: Array, root: Array, slopes: Array) -> None:
        super().__init__(level.likelihood, level.space, level.seed)
        self._level, self._centre, self._slopes = level, centre, slopes
        self._whitening = np.linalg.inv(root)

    def __call__(self, free: Array, seed: int | None = None) -> float:
        white = self._whitening @ (free - self._centre)
        return self._level(free) + float(self._slopes @ np.tanh(white / FAR)) * FAR


def maximise_noisy(likelihood: Likelihood, search: Search, start: Array, root: Array) -> Maximum:
    """For estimates of a likelihood, from near its top. `root` guesses that of the covariance."""
    surface = Surface(likelihood, search.space, search.seed)
    random = np.random.default_rng([search.seed, 2])
    with surface.watched("Fitting"):
        estimate = surface.afresh(random)
        top = find_peak(estimate, start, root, search.space.maps.bounded, random)
        logs, at_start = ([estimate(x) for _ in range(REPEATS)] for x in (top.point, start))
        (value, error), (earlier, earlier_error) = log_mean(logs), log_mean(at_start)
        if earlier > value + 3 * math.hypot(error, earlier_error):  # the quadratics have misled
            top, logs = top._replace(point=start), at_start
        value, error = _measured(estimate, top.point, logs, search.precise)
    refuse_impossible(search.space, value)
    noise = float(np.std([one for one in logs if one > -math.inf]))
    return Maximum(surface, top._replace(value=value), value, search.precise, error, noise)


def _measured(
    estimate: Callable[[Array], float], point: Array, logs: list[float], precise: bool
) -> tuple[float, float]:
    """`log_mean`, after adding to the estimates if it must be precise."""
    while precise and len(logs) < MOST_REPEATS and log_mean(logs)[1] > PRECISE_ERROR:
        logs += [estimate(point) for _ in range(REPEATS)]
    return log_mean(logs)
