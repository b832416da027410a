"""The ensemble filter's step: a forecast, an update, and inflation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from signalbench import limits
from signalbench.backends import batch
from signalbench.backends.diagnosis import why_impossible
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.errors import InputError
from signalbench.filters.angles import unwrapped, wrapped
from signalbench.filters.ensemble.analysis import Analysis, summarise
from signalbench.filters.ensemble.sampling import Balanced
from signalbench.filters.ensemble.support import Confinement
from signalbench.filters.result import carries_covariance
from signalbench.models.problem import Problem

# The default inflation has two parts. One offsets the spread that a small ensemble loses in each
# update, and is this much over the number of members.
SAMPLING_ERROR = 0.2
# The other climbs the log density at this rate, after Anderson (2007), and fades by a share a row.
ADAPTATION = 0.02
FADING = 0.02
MOST_ADAPTED = 0.5

# A fixed factor; None to adapt one for each state; or "uniform" to adapt one for them all.
Inflation = float | Literal["uniform"] | None


@dataclass(frozen=True)
class Ensemble:
    """An ensemble filter with its seed. Every pass sees the same members."""

    problem: Problem
    members: int
    inflation: Inflation
    tapers: tuple[Array, Array]
    seed: int
    balanced: bool = True  # whether noise is drawn free of sampling error, where it can be

    @property
    def model(self) -> batch.Functions:
        return batch.functions(self.problem.symbolic)

    @property
    def censoring(self) -> batch.Censoring | None:
        return batch.censoring(self.problem.symbolic)

    @property
    def sensor(self) -> batch.Conditional:
        """The observation before any clipping."""
        return self.censoring.whole if self.censoring else self.model.observation

    @cached_property
    def adapts(self) -> bool:
        return self.inflation in (None, "uniform")

    def readings(self) -> Iterator[tuple[batch.Row, Array | None]]:
        """The series, as `Cycle.step` takes it."""
        for t, (y, seen) in enumerate(zip(self.problem.y, self.seen.tolist(), strict=True)):
            yield batch.row(self.problem, t), y if seen else None

    def record(self) -> "Record":
        return Record(self.moments(), self.moments(of_state=False), self.moments())

    def start(self, random: np.random.Generator) -> Array:
        nothing = np.zeros((self.members, self.problem.symbolic.state_size))
        random = Balanced(random, nothing[:, :0]) if self.balanced else random
        return self.model.initial.draw(nothing, batch.row(self.problem, 0), random)

    def move(self, x: Array, row: batch.Row, random: np.random.Generator) -> Array:
        if self.deterministic:
            return self.model.transition.mean(x, row)
        return self.model.transition.draw(x, row, Balanced(random, x) if self.balanced else random)

    @cached_property
    def deterministic(self) -> bool:
        """Whether the transition has no noise, so that none need be drawn."""
        noise = self.problem.symbolic.fixed_covariance("transition", self.problem.parameters)
        return noise is not None and not noise.any()

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """(steps,): whether any of the row was observed."""
        return np.logical_not(np.isnan(self.problem.y).all(axis=1))

    @cached_property
    def state_periods(self) -> Array:
        return np.array(self.problem.symbolic.state_periods)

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
        """The `sensor`'s variances, or if `correlated` its covariance, over these members."""
        sensor = self.sensor
        return (sensor.covariance if self.correlated else sensor.variance)(x, row).mean(axis=0)

    @cached_property
    def correlated(self) -> bool:
        if (fixed := self._fixed_covariance) is None:
            return not self.problem.symbolic.observation.diagonal
        return bool(np.triu(fixed, 1).any())

    @cached_property
    def fixed_noise(self) -> Array | None:
        """`noise`, where it is the same for every state and row."""
        fixed = self._fixed_covariance
        return fixed if fixed is None or self.correlated else fixed.diagonal()

    @cached_property
    def _fixed_covariance(self) -> Array | None:
        symbolic, values = self.problem.symbolic, self.problem.parameters
        return None if self.censoring else symbolic.fixed_covariance("observation", values)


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

    def belief(self) -> Belief:
        return Belief(self.mean, self.variance, covariance=self.covariance)

    def record(
        self, t: int, members: Array, noise: Array | None = None, known: Array | None = None
    ) -> None:
        """`known` is the members' mean and variance, where those have been found already."""
        if known is None:
            members = members if self._periods is None else unwrapped(members, self._periods)
            summarise(np.ascontiguousarray(members), self._rows[t])
        else:
            self._rows[t] = known
        if noise is not None:
            self.noise[t] = noise
        if self.covariance is not None:
            anomalies = members - self._rows[t, 0]
            self.covariance[t] = anomalies.T @ anomalies / (len(members) - 1)


class Record(NamedTuple):
    """What a step tells of its row. A smoother needs none of it."""

    forecast: Moments
    expected: Moments  # of the observation
    analysed: Moments


class Cycle:
    """The state of a pass. It keeps the members of `window` rows, for a smoother to update."""

    def __init__(self, ensemble: Ensemble, window: int = 1) -> None:
        self.ensemble, self._window = ensemble, window
        problem, members = ensemble.problem, ensemble.members
        if window > 1:
            check_size(2 * window * members, problem, "use a shorter lag")
        self.random = np.random.default_rng(ensemble.seed)
        self.rows, self.adapted = 0, 0.0  # how many rows it has taken; its part of the inflation
        self._analysis = Analysis(members, ensemble.tapers, ensemble.correlated, 2 * window)
        self._origin = 0  # the row whose members are first in the analysis' buffer
        self._angles = np.array(problem.symbolic.periods) if any(problem.symbolic.periods) else None
        self._turns = ensemble.state_periods if ensemble.state_periods.any() else None
        self._confine = Confinement(problem.symbolic)
        self.members = ensemble.start(self.random)

    def step(
        self, row: batch.Row, y: Array | None, record: Record | None = None, at: int = 0
    ) -> float:
        """Take in one row, of which `y` is None if nothing was seen. Returns its log density."""
        self.forecast(row)
        if record:
            record.forecast.record(at, self.members, known=self._analysis.forecast)
            noise = self.ensemble.noise_variances(self.members, row)
            expected = self._analysis.expected
            if self.ensemble.censoring:
                expected = self.ensemble.model.observation.mean(self.members, row)
            record.expected.record(at, expected, noise)
        log_density = self.update(row, y, oldest=self.rows - 1)
        if record:
            record.analysed.record(at, self.members, known=self._analysis.analysed)
        if y is not None:
            self.inflate()
        return log_density

    def forecast(self, row: batch.Row) -> None:
        """Move the members on to the next row, and find what each expects to observe there."""
        analysis, kept = self._analysis, self._analysis.ensembles
        moved = self.ensemble.move(self.members, row, self.random)
        self._confine.note(moved)
        if self._window == 1:
            self._origin = self.rows
        elif self.rows - self._origin == len(kept):
            kept[: self._window], self._origin = kept[self._window :], self.rows - self._window
        self.members, self.rows = kept[self.rows - self._origin], self.rows + 1
        self.members[:] = moved if self._turns is None else unwrapped(moved, self._turns)
        summarise(self.members, analysis.forecast)
        expected = self.ensemble.sensor.mean(self.members, row)
        analysis.expected[:] = (
            expected if self._angles is None else unwrapped(expected, self._angles)
        )

    def kept(self, first: int) -> Array:
        """The members of the window's rows from this one on, as a view."""
        return self._analysis.ensembles[first - self._origin : self.rows - self._origin]

    def update(self, row: batch.Row, y: Array | None, oldest: int) -> float:
        """Condition the rows from `oldest` on the newest. Returns its log density."""
        ensemble, analysis = self.ensemble, self._analysis
        if y is None:
            analysis.analysed[:] = analysis.forecast
            return 0.0
        analysis.y[:] = y
        if self._angles is not None:
            centre = analysis.expected.mean(axis=0)
            analysis.y[:] = centre + wrapped(y - centre, self._angles)
        fixed = ensemble.fixed_noise
        analysis.noise[:] = ensemble.noise(self.members, row) if fixed is None else fixed
        if ensemble.censoring:
            analysis.limits[:] = ensemble.censoring.limits(analysis.forecast[:1], row)[0]
        window = oldest - self._origin, self.rows - 1 - self._origin
        log_density, score, influence = analysis.assimilate(*window, self.random)
        if math.isnan(log_density):
            raise diverged(ensemble.problem, self.rows - 1)
        summarise(self.members, analysis.analysed)
        if ensemble.adapts:
            adapted = (1 - FADING) * self.adapted + ADAPTATION * score / 2
            self.adapted = min(max(adapted, 0), MOST_ADAPTED)
            self._factor = 1 + SAMPLING_ERROR * min(influence, 1) / ensemble.members + self.adapted
        else:
            self._factor = float(ensemble.inflation or 1)
        return log_density

    def inflate(self, oldest: int | None = None) -> None:
        """After an update: widen a copy of the members, which is what goes on to the next row.

        A smoother's rows from `oldest` on are widened as far as those members explain them.
        Otherwise their regression on the next observation would shrink by the same factor.
        """
        uniform = self.ensemble.inflation is not None
        x = self._analysis.inflated(self.rows - 1 - self._origin, self._factor, uniform)
        if oldest is not None and self._factor > 1:
            kept = self.kept(oldest)
            basis = np.linalg.qr(np.column_stack([np.ones(len(x)), x - x[0]]))[0][:, 1:]
            kept += (self._analysis.factors - 1) * (basis @ (basis.T @ (kept - kept[:, :1])))
        self.members = self._confine(x, self.random)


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
