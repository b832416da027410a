"""One pass of forecasts and analyses over a series."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from signalbench import limits
from signalbench.backends import batch
from signalbench.backends.diagnosis import why_impossible
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.angles import unwrapped, wrapped
from signalbench.filters.ensemble.analysis import Analysis, summarise
from signalbench.filters.ensemble.support import Confinement
from signalbench.filters.result import carries_covariance
from signalbench.models.formulas import depends
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX

# The default inflation has two parts. One offsets the spread that a small ensemble loses in each
# update, and is this much over the number of members.
SAMPLING_ERROR = 0.2
# The other climbs the log density at this rate, after Anderson (2007), and fades by a share a row.
ADAPTATION = 0.02
FADING = 0.02
MOST_ADAPTED = 0.5


@dataclass(frozen=True)
class Ensemble:
    """An ensemble filter with its seed. Every pass sees the same members."""

    problem: Problem
    members: int
    inflation: float | None  # None adapts it
    tapers: tuple[Array, Array]
    seed: int

    @property
    def model(self) -> batch.Functions:
        return batch.functions(self.problem.symbolic)

    def move(self, x: Array, row: batch.Row, random: np.random.Generator) -> Array:
        transition = self.model.transition
        return transition.mean(x, row) if self.deterministic else transition.draw(x, row, random)

    @cached_property
    def deterministic(self) -> bool:
        """Whether the transition has no noise, so that none need be drawn."""
        symbolic, parameters = self.problem.symbolic, self.problem.parameters
        if symbolic.has_matrices:
            return not symbolic.system(parameters).process_covariance.any()
        variances = symbolic.fixed_variances(symbolic.transition, parameters)
        return variances.count(0) == symbolic.state_size

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """(steps,): whether any of the row was observed."""
        return np.logical_not(np.isnan(self.problem.y).all(axis=1))

    @cached_property
    def state_periods(self) -> Array:
        symbolic = self.problem.symbolic
        return np.array(0.0 if symbolic.has_matrices else symbolic.transition.periods)

    def moments(self, of_state: bool = True) -> "Moments":
        symbolic = self.problem.symbolic
        if not of_state:
            return Moments(self.problem.steps, symbolic.observation_size, symbolic.periods)
        # With fewer members than states, the covariance is singular and says nothing of the error.
        size = symbolic.state_size
        full = self.members > size and carries_covariance(self.problem.steps, size)
        return Moments(self.problem.steps, size, self.state_periods, full)

    def noise_variances(self, x: Array, row: batch.Row) -> Array:
        if self.fixed_noise is not None:
            return self.fixed_noise.diagonal() if self.correlated else self.fixed_noise
        return self.model.observation.variance(x, row).mean(axis=0)

    def noise(self, x: Array, row: batch.Row) -> Array:
        """The observation's variances, or if `correlated` its covariance, over these members."""
        sensor = self.model.observation
        return (sensor.covariance if self.correlated else sensor.variance)(x, row).mean(axis=0)

    @cached_property
    def correlated(self) -> bool:
        symbolic = self.problem.symbolic
        if not symbolic.has_matrices:
            return not symbolic.observation.diagonal
        return bool(np.triu(symbolic.system(self.problem.parameters).noise_covariance, 1).any())

    @cached_property
    def fixed_noise(self) -> Array | None:
        """`noise`, where it is the same for every state and row."""
        symbolic = self.problem.symbolic
        if not symbolic.has_matrices:
            sensor = symbolic.observation
            spread = sensor.covariance if self.correlated else sensor.variance
            if depends(spread, [*symbolic.state, *symbolic.inputs, INDEX, DT]):
                return None
        return self.noise(np.zeros((1, symbolic.state_size)), batch.row(self.problem, 0))


class Moments:
    """An ensemble's mean and variance in each row, and its covariance if `full`."""

    def __init__(self, steps: int, size: int, periods: ArrayLike, full: bool = False) -> None:
        self._rows = np.empty((steps, 2, size))
        self.noise = np.zeros((steps, size))  # the variance of a sensor, beside the members' own
        self._periods = periods if np.any(periods) else None
        self.covariance = np.empty((steps, size, size)) if full else None

    @property
    def mean(self) -> Array:
        mean = self._rows[:, 0]
        return mean if self._periods is None else wrapped(mean, self._periods)

    @property
    def variance(self) -> Array:
        return self._rows[:, 1] + self.noise

    def record(self, t: int, members: Array, noise: Array | None = None) -> None:
        if self._periods is not None:
            members = unwrapped(members, self._periods)
        summarise(np.ascontiguousarray(members), self._rows[t])
        if noise is not None:
            self.noise[t] = noise
        if self.covariance is not None:
            anomalies = members - self._rows[t, 0]
            self.covariance[t] = anomalies.T @ anomalies / (len(members) - 1)


class Cycle:
    """The state of a pass. It keeps the members of `window` rows, for a smoother to update."""

    def __init__(self, ensemble: Ensemble, window: int = 1) -> None:
        self.ensemble, self._window = ensemble, window
        problem, members = ensemble.problem, ensemble.members
        if window > 1:
            check_size(2 * window * members, problem, "use a shorter lag")
        self._random = np.random.default_rng(ensemble.seed)
        self._analysis = Analysis(members, ensemble.tapers, ensemble.correlated, 2 * window)
        self._origin = 0  # the row whose members are first in the analysis' buffer
        self._inflation, self._adapted = ensemble.inflation or 1.0, 0.0
        self._angles = np.array(problem.symbolic.periods) if any(problem.symbolic.periods) else None
        self._confine = Confinement(problem.symbolic)
        nothing = np.zeros((members, problem.symbolic.state_size))
        self.members = ensemble.model.initial.draw(nothing, batch.row(problem, 0), self._random)

    def rows(self) -> Iterator[tuple[int, batch.Row]]:
        """Move the members on to each row in turn."""
        problem = self.ensemble.problem
        kept, periods = self._analysis.ensembles, self.ensemble.state_periods
        angles = periods.any()
        for t in range(problem.steps):
            row = batch.row(problem, t)
            forecast = self.ensemble.move(self.members, row, self._random)
            self._confine.note(forecast)
            if t - self._origin == len(kept):
                kept[: self._window], self._origin = kept[self._window :], t - self._window
            self.members = kept[t - self._origin]
            self.members[:] = unwrapped(forecast, periods) if angles else forecast
            yield t, row

    def kept(self, first: int, last: int) -> Array:
        """The members of these rows of the window, as a view."""
        return self._analysis.ensembles[first - self._origin : last + 1 - self._origin]

    def observe(self, row: batch.Row) -> Array:
        """The mean of the observation for each member."""
        expected = self.ensemble.model.observation.mean(self.members, row)
        self._analysis.expected[:] = (
            unwrapped(expected, self._angles) if self._angles is not None else expected
        )
        return self._analysis.expected

    def update(self, t: int, row: batch.Row, oldest: int) -> float:
        """After `observe`, condition the rows from `oldest` on row t. Returns its log density."""
        ensemble, analysis = self.ensemble, self._analysis
        analysis.y[:] = ensemble.problem.y[t]
        if self._angles is not None:
            centre = analysis.expected.mean(axis=0)
            analysis.y[:] = centre + wrapped(analysis.y - centre, self._angles)
        fixed = ensemble.fixed_noise
        analysis.noise[:] = ensemble.noise(self.members, row) if fixed is None else fixed
        window = oldest - self._origin, t - self._origin
        log_density, score, influence = analysis.assimilate(*window, self._random)
        if math.isnan(log_density):
            raise diverged(ensemble.problem, t)
        if ensemble.inflation is None:
            self._adapted = (1 - FADING) * self._adapted + ADAPTATION * score / 2
            self._adapted = min(max(self._adapted, 0), MOST_ADAPTED)
            sampling = SAMPLING_ERROR * min(influence, 1) / ensemble.members
            self._inflation = 1 + sampling + self._adapted
        return log_density

    def inflate(self, t: int, oldest: int | None = None) -> None:
        """After `update`: widen a copy of the members, which is what goes on to the next row.

        A smoother's rows from `oldest` on are widened as far as those members explain them.
        Otherwise their regression on the next observation would shrink by the same factor.
        """
        x = self._analysis.inflated(t - self._origin, self._inflation)
        if oldest is not None and self._inflation > 1:
            kept = self.kept(oldest, t)
            basis = np.linalg.qr(np.column_stack([np.ones(len(x)), x - x[0]]))[0][:, 1:]
            kept += (self._inflation - 1) * basis @ (basis.T @ (kept - kept[:, :1]))
        self.members = self._confine(x, self._random)


def check_size(vectors: int, problem: Problem, remedy: str) -> None:
    if vectors * max(problem.symbolic.state_size, problem.y.shape[1]) > limits.SERIES_VALUES:
        raise InputError(f"the members would be over {limits.SERIES_VALUES:,} numbers; {remedy}")


def diverged(problem: Problem, t: int) -> InputError:
    cause = (
        why_impossible(problem) or "it diverged, or a member left the values that the model allows"
    )
    return InputError(
        f"the ensemble of {problem.symbolic.name} has no finite value at row {t + 1}: {cause}. "
        "Try more members, less inflation, or particles"
    )
