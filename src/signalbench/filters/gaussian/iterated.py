"""The iterated Kalman filter, which linearises the last rows again; see iterated.c."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike
from sympy import oo

from signalbench.backends.c import scalar
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.gaussian.kernel import (
    FOLDER,
    defined,
    formula_header,
    kalman_kernel,
    settings,
)
from signalbench.filters.gaussian.noise import Sensor, burst
from signalbench.filters.gaussian.objections import gaussian_objection
from signalbench.filters.gaussian.run import KalmanRun
from signalbench.filters.gaussian.track import Track
from signalbench.filters.particles.reference import particle_reference
from signalbench.filters.reference import Reference
from signalbench.filters.stepping import Kernel
from signalbench.models.base import Model
from signalbench.models.calculus import is_affine
from signalbench.models.formulas import depends, symbols
from signalbench.models.problem import Problem, check_count, prepare
from signalbench.models.tracing import SymbolicModel

LAG = 5
MOST_LAG = 50
PASSES = 30  # the most lines for one reading
SMOOTHING_PASSES = 3
SOURCE = FOLDER / "iterated.c"


class IteratedRun(KalmanRun):
    """Its smoother filters the whole series again, on lines about the last smoothed beliefs."""

    @cached_property
    def _to_smooth(self) -> tuple[Track, Track | None]:
        tracks: tuple[Track, Track | None] = self._track, None
        refilter, smoothed = self._library(filtering=False).refilter, self._smoothed(*tracks)
        with suppress(InputError):  # a pass that diverges leaves the one before it
            for _ in range(SMOOTHING_PASSES):
                filtered, outliers = self._new_track(), np.zeros((self.problem.y.shape[1], 3))
                self._sweep(refilter, *self._inflation, smoothed.block, filtered.block, outliers)
                smoothed, tracks = self._smoothed(filtered, smoothed), (filtered, smoothed)
        return tracks


def iterated_kalman_filter(
    model: Model,
    y: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: float | None = None,
    lag: int = LAG,
    inflation: float | None = None,
    robust: bool | None = None,
) -> KalmanRun:
    """The unscented filter, with its lines drawn again where the state turns out to have been.

    It suits strongly curved models whose beliefs have one mode, and counts.

    Parameters
    ----------
    model, y, inputs, times, start_time, inflation, robust : as for `extended_kalman_filter`.
    lag : how many of the last rows are linearised again after each reading.

    >>> import signalbench as sb
    >>> y = sb.simulate(sb.Ricker(), 100).observations
    >>> sb.iterated_kalman_filter(sb.Ricker(), y).unreliable
    ''
    """
    return run_iterated(prepare(model, y, inputs, times, start_time), lag, None, inflation, robust)


def run_iterated(
    problem: Problem,
    lag: int = LAG,
    start: Array | None = None,
    inflation: float | None = None,
    robust: bool | None = None,
) -> KalmanRun:
    kernel = iterated_kernel(problem, lag, start, inflation, robust)
    return iterated_run(problem, kernel, exact_references(start, robust))


def iterated_run(
    problem: Problem, kernel: Kernel, references: Sequence[Reference] = ()
) -> KalmanRun:
    if kernel.source != SOURCE:  # the lines are exact
        return KalmanRun(problem, kernel)
    return IteratedRun(problem, kernel, references)


def exact_references(start: Array | None, robust: bool | None) -> list[Reference]:
    """Particles follow the model as it is written, which these two settings depart from."""
    return [particle_reference] if start is None and not robust else []


def iterated_kernel(
    problem: Problem,
    lag: int = LAG,
    start: Array | None = None,
    inflation: float | None = None,
    robust: bool | None = None,
) -> Kernel:
    """That of the plain filter, where the lines are exact already."""
    check_count("lag", lag, 1, MOST_LAG)
    symbolic, given = problem.symbolic, settings(start, inflation, robust)
    if reason := gaussian_objection(symbolic):
        raise InputError(reason)
    if symbolic.linear_gaussian:
        return kalman_kernel(problem, False, start, inflation, robust)
    header = _header(symbolic, lag, robust)
    return Kernel(
        "iterated Kalman filter", SOURCE, header, problem.parameters, given, burst(symbolic, robust)
    )


@cache
def _header(symbolic: SymbolicModel, lag: int, robust: bool | None) -> str:
    sensor, state = symbolic.observation.uncensored, symbolic.state
    straight = is_affine(sensor.mean, state) and not depends(sensor.covariance, state)
    gaussian = getattr(sensor, "unwrapped", sensor).is_normal and not depends(
        sensor.variance, state
    )
    plain = Sensor.of(symbolic.observation, robust).is_gaussian
    density = sensor.has_density and plain and not (straight or gaussian)
    header = formula_header(symbolic, True, robust)
    unbounded = density and any(s.high == oo for s in sensor.support)
    header += defined(LAG=lag, PASSES=1 if straight else PASSES)
    header += defined(DENSITY=density, UNBOUNDED=unbounded)
    if not density:
        return header
    value = symbols("value", 2 * sensor.size)
    formula = sensor.log_density(value[: sensor.size], value[sensor.size :])
    return header + scalar.header(symbolic, {"density": formula}, value)
