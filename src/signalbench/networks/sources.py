"""Fresh training rows: from a model's simulator, or from a recording with new sensor errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.errors import InputError
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.networks.aids.observer import Observer
from signalbench.networks.aids.observer_fitting import FEWEST_SEQUENCES

LONGEST_SEQUENCE = 5000
MOST_VALUES = 2**22  # in the batches that are drawn together
REDRAWN_STEPS, FROM_THE_START = 400, 0.1  # a stretch of a recording, and the share that open it
# A correlation of so many standard errors, or above this, shows errors that cannot be swapped.
STANDARD_ERRORS, LARGEST_CORRELATION = 5.0, 0.15


class Draws(NamedTuple):
    """Sequences side by side, as (steps, sequences, columns). A short one goes on in NaN."""

    observations: Array
    inputs: Array
    states: Array
    dt: Array  # (steps, sequences)

    @classmethod
    def of(cls, series: Series, states: Array) -> "Draws":
        columns = series.observations, series.inputs, states, steps_of(series)
        longest = max(rows.stop - rows.start for rows in series.slices())
        tables = [np.full((longest, len(series.starts), *a.shape[1:]), np.nan) for a in columns]
        for table, values in zip(tables, columns, strict=True):
            table[series.positions(), np.cumsum(series.positions() == 0) - 1] = values
        return cls(*tables)

    def end_to_end(self) -> tuple[Series, Array]:
        """As one series, and its states."""
        steps, count = self.dt.shape
        y, inputs, states = (part.swapaxes(0, 1).reshape(steps * count, -1) for part in self[:3])
        times = self.dt.cumsum(axis=0).T.ravel()
        return Series(y, inputs, times, tuple(range(0, steps * count, steps))), states


class Source(Protocol):
    @property
    def steps(self) -> int:
        """The rows of a sequence."""

    def draw(self, count: int, random: np.random.Generator) -> Draws: ...


@dataclass(frozen=True)
class Simulator:
    """A model's own sequences, under the inputs, times and gaps of the training ones.

    With `priors`, each sequence has its own parameters.
    """

    problems: tuple[Problem, ...]
    priors: ParameterSpace | None
    steps: int

    @classmethod
    def of(cls, problems: list[Problem], priors: ParameterSpace | None, test_steps: int) -> Self:
        steps = test_steps or max(problem.steps for problem in problems)
        return cls(tuple(problems), priors, int(np.clip(steps, 2, LONGEST_SEQUENCE)))

    @property
    def problem(self) -> Problem:
        """One whose model reads the time steps, if any does."""
        return max(self.problems, key=lambda one: one.symbolic.uses_dt)

    @property
    def typical(self) -> Array:
        """The parameters, with each prior's typical value."""
        priors = self.priors
        return priors.parameters(np.zeros(priors.size)) if priors else self.problem.parameters

    @np.errstate(all="ignore")
    def draw(self, count: int, random: np.random.Generator) -> Draws:
        symbolic = self.problem.symbolic
        parameters = self.priors.draw(count, random) if self.priors else self.typical
        gaps, inputs, dt = self._schedules(count, random)
        if symbolic.known_inputs:
            inputs[:] = symbolic.declared_inputs(self.steps)[:, None]
        initial, transition, observation = batch.functions(symbolic)
        states, y = np.empty((self.steps, count, symbolic.state_size)), np.empty(gaps.shape)
        x = np.zeros(states.shape[1:])
        for t in range(self.steps):
            row = batch.Row(parameters, inputs[t], t + 1, dt[t])
            states[t] = x = transition.draw(x if t else initial.draw(x, row, random), row, random)
            y[t] = observation.draw(x, row, random)
        lost = np.logical_or.accumulate(~np.isfinite(states.sum(axis=2) + y.sum(axis=2)))
        if lost[-1].mean() > 0.5:
            raise InputError(
                f"most sequences of {self.steps} rows from {symbolic.name} reach a value that is "
                "not finite; check its parameters and their priors"
            )
        states[lost], y[lost[..., None] | gaps] = np.nan, np.nan
        return Draws(y, inputs, states, dt)

    def _schedules(self, count: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
        """Each from a training sequence, repeated if it is short; from any row of an only one."""
        lengths = np.array([problem.steps for problem in self.problems])
        chosen = random.choice(len(lengths), count, p=lengths / lengths.sum())
        spare = lengths if len(lengths) == 1 else np.maximum(lengths - self.steps, 0) + 1
        rows = random.integers(spare[chosen]) + np.arange(self.steps)[:, None]
        rows = rows % lengths[chosen] + (lengths.cumsum() - lengths)[chosen]
        y, inputs, dt = (
            np.concatenate([getattr(problem, name) for problem in self.problems])
            for name in ("y", "inputs", "dt")
        )
        return np.isnan(y)[rows], inputs[rows], dt[rows]


@dataclass(frozen=True)
class Redrawn:
    """The training states, read again with errors drawn from those that the sensor made."""

    exact: Draws  # as a sensor without errors would read them
    errors: Array  # (rows, observed), or (values, 1) where the sensors are alike
    whole: bool  # there are enough sequences to learn how they start

    @classmethod
    def of(cls, recorded: Draws, inputs: Array, observer: Observer) -> Self | None:
        """Only if the errors depend neither on the last ones nor on the state.

        `inputs` are those that the observer reads, with none missing.
        """
        states, y = recorded.states, recorded.observations
        exact = observer.sensor(np.concatenate([states, 0 * y, inputs], axis=2))
        errors = y - exact
        n, sites = states.shape[2], observer.sites
        standard, alike = (states - observer.centre[:n]) / observer.spread[:n], sites > 1
        pairs = [(errors[1:], errors[:-1]), (np.abs(errors[1:]), np.abs(errors[:-1]))]
        if alike:
            pairs.append((errors, np.roll(errors, 1, axis=2)))
        for state in np.moveaxis(standard.reshape(*y.shape[:2], sites, -1), 3, 0):
            pairs += [(np.abs(errors), state), (np.abs(errors), np.abs(state))]
        errors = errors.reshape(-1, 1 if alike else y.shape[2])
        errors = errors[~np.isnan(errors).any(axis=1)]
        if len(errors) < 100 or any(_correlated(*pair, alike) for pair in pairs):
            return None
        whole = y.shape[1] >= FEWEST_SEQUENCES
        return cls(recorded._replace(observations=exact + 0 * y), errors, whole)

    @property
    def steps(self) -> int:
        return len(self.exact.dt) if self.whole else min(len(self.exact.dt), REDRAWN_STEPS)

    def draw(self, count: int, random: np.random.Generator) -> Draws:
        """Most begin part of the way through, so that a network does not count on the start."""
        lengths = 1 + (~np.isnan(self.exact.dt)).sum(axis=0)
        chosen = random.choice(len(lengths), count, p=lengths / lengths.sum())
        firsts = random.integers(np.maximum(lengths[chosen] - self.steps, 0) + 1)
        rows = firsts * (random.random(count) > FROM_THE_START) + np.arange(self.steps)[:, None]
        y, *rest = (part[rows, chosen] for part in self.exact)
        rows = random.integers(len(self.errors), size=y.size // self.errors.shape[1])
        return Draws(y + self.errors[rows].reshape(y.shape), *rest)


def batches(source: Source, count: int, random: np.random.Generator) -> Iterator[Draws]:
    """So many sequences at a time. Several batches are drawn together, which costs little more."""
    together = 1
    while True:
        draws = source.draw(count * together, random)
        yield from map(Draws, *(np.split(part, together, axis=1) for part in draws))
        size = sum(part.size for part in draws) // together
        together = int(np.clip(MOST_VALUES // size, 1, 2 * together))


def steps_of(series: Series) -> Array:
    """The time since each row's predecessor, and NaN for a sequence's first."""
    dt = np.ones(len(series)) if series.times is None else np.diff(series.times, prepend=0)
    return np.where(series.positions() > 0, dt, np.nan)


def _correlated(a: Array, b: Array, pooled: bool) -> bool:
    """Whether any column of one is, with the same column of the other."""
    a, b = (one.reshape(-1, 1 if pooled else a.shape[2]) for one in np.broadcast_arrays(a, b))
    for x, y in zip(a.T, b.T, strict=True):
        known = ~np.isnan(x + y)
        if known.sum() > 2 and x[known].std() and y[known].std():
            bound = min(STANDARD_ERRORS / np.sqrt(known.sum()), LARGEST_CORRELATION)
            if abs(np.corrcoef(x[known], y[known])[0, 1]) > bound:
                return True
    return False
