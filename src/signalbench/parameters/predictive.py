"""What a fit and a posterior are for: forecasting, simulating scenarios, and being checked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from signalbench import limits
from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError
from signalbench.filters.angles import unwrapped
from signalbench.filters.choice import Candidate, candidates, choose
from signalbench.filters.result import FilterResult
from signalbench.models.problem import Problem, check_count
from signalbench.models.space import ParameterSpace
from signalbench.parameters import checks
from signalbench.parameters.data import Data
from signalbench.parameters.diffuse import DiffuseStart, first_scored
from signalbench.parameters.likelihood import at_parameters

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORECAST_PATHS = 10_000
FILTER_RUNS = 4000  # over all series and draws of the parameters
FEWEST_DRAWS, MOST_DRAWS = 25, 125
CHOOSING_SERIES = 20


@dataclass(frozen=True)
class Paths:
    """Joint draws of the rows after a series. Both are (paths, steps, size)."""

    states: Array
    observations: Array


class Predictive(ABC):
    """Parameters that were learned from `data`, with their uncertainty."""

    data: Data

    @property
    @abstractmethod
    def space(self) -> ParameterSpace: ...

    @property
    @abstractmethod
    def _estimate(self) -> tuple[Array, Array]:
        """A point of free numbers, and a root of its covariance."""

    @abstractmethod
    def _drawn(self, count: int) -> Array:
        """Points that stand for the uncertainty."""

    def _centres(self, draws: Array) -> Array:
        """The points over which a point forecast is averaged."""
        return draws

    def forecast(
        self,
        steps: int,
        inputs: Any = None,
        level: float = 0.95,
        *,
        times: Any = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The coming observations: `predicted`, and the `lower` and `upper` ends of a band.

        The band includes the parameters' uncertainty. The index continues that of the data, under
        the series' name if there are several. Several observed columns each come under all three.

        Args:
            steps: How many rows.
            inputs: (steps, count), for a model that takes inputs; or one for each series.
            level: The share of the outcomes that the band holds.
            times: Those of the rows, for a model that uses `step.dt`; left out, the usual gap.
            seed: Decides the draws. Scenarios with one seed differ only through their inputs.
        """
        import pandas as pd

        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must be between 0 and 1, such as 0.8, not {level!r}")
        futures, frames = self.data.future(steps, inputs, times), []
        for number, future in enumerate(futures):
            rows = self._rows(number, future, FORECAST_PATHS, seed)
            table = np.array([_summary(y, level, future.symbolic.periods) for _, y in rows])
            if self._filter.kind == "exact":
                table[:, 0] = self._expected(number, future)
            columns: Any = ["predicted", "lower", "upper"]
            if table.shape[2] > 1:
                columns = pd.MultiIndex.from_product(
                    [columns, future.columns or range(table.shape[2])]
                )
            frames.append(pd.DataFrame(table.reshape(steps, -1), future.index, columns))
        return (
            pd.concat(frames, keys=self.data.names, names=["series"]) if frames[1:] else frames[0]
        )

    def simulate(
        self, steps: int, paths: int = 1000, inputs: Any = None, *, times: Any = None, seed: int = 0
    ) -> Paths | dict[Hashable, Paths]:
        """Paths from the data's end, each under a draw of the parameters; by name, if of several.

        They give an interval for anything that spans rows, such as a peak or a total.

        Args:
            steps, inputs, times, seed: As for `forecast`.
            paths: How many to draw.
        """
        futures, symbolic = self.data.future(steps, inputs, times), self.space.symbolic
        size = len(futures) * steps * (symbolic.state_size + symbolic.observation_size)
        check_count("paths", paths, 1, max(limits.SERIES_VALUES // size, 1))
        each = (zip(*self._rows(*one, paths, seed), strict=True) for one in enumerate(futures))
        found = [Paths(*(np.stack(part, axis=1) for part in own)) for own in each]
        return dict(zip(self.data.names, found, strict=True)) if found[1:] else found[0]

    def check(self) -> pd.DataFrame:
        """Tests of whether the residuals are independent and standard normal, as the model claims.

        Each row has a `statistic` and a `p_value`. It is `rejected` at a level that, over all rows,
        rejects 5% of true models.
        """
        point, root = self._estimate
        moved = []
        for axis in () if self._filter.random else root.T[: checks.MOST_AXES]:
            # A shorter step would magnify any jumps in the residuals. No logarithm moves far.
            share = 0.5 / max(1, np.abs(axis[self.space.maps.bounded]).max(initial=0))
            if self.space.allowed(point + share * axis) is not None:
                moved.append((share, self._residuals(point + share * axis)))
        return checks.tests(self._residuals(point), moved, self.data.problems[0].columns)

    def check_figure(self) -> Figure:
        """The residuals in time, their autocorrelations, and their quantiles against a normal's."""
        return checks.figure(self._residuals(self._estimate[0]), self.data.problems[0].columns)

    @property
    def _start(self) -> DiffuseStart | None:
        return None

    @property
    def _problems(self) -> list[Problem]:
        return at_parameters(self.data.problems, self.space.parameters(self._estimate[0]))

    @cached_property
    def _filter(self) -> Candidate:
        problems = self._problems[:CHOOSING_SERIES]
        rivals = candidates(problems[0])
        return choose(
            problems, among=[r for r in rivals if r.method != "ensemble_kalman"] or rivals
        )

    def _run(self, problem: Problem, seed: int) -> FilterResult:
        start = self._start(problem.parameters) if self._start else None
        return self._filter.run(problem, seed, start)

    def _runs(self, parameters: Array) -> list[FilterResult]:
        problems = at_parameters(self.data.problems, parameters)
        return [self._run(problem, number) for number, problem in enumerate(problems)]

    def _residuals(self, point: Array) -> list[Array]:
        runs, diffuse = self._runs(self.space.parameters(point)), self._start is not None
        return [run.residuals[first_scored(run.problem, diffuse) :] for run in runs]

    @cached_property
    def _draws(self) -> Array:
        runs = FILTER_RUNS // (1 if self._filter.kind != "converging" else 64)
        return self._drawn(min(max(runs // len(self.data.names), FEWEST_DRAWS), MOST_DRAWS))

    def _vectors(self, number: int, points: Array) -> Array:
        """One series' parameter vector at each of the points."""
        vectors = self.space.parameters(points)
        return np.ascontiguousarray(vectors[:, number] if self.space.series else vectors)

    def _under(self, number: int, points: Array) -> list[Problem]:
        problem = self.data.problems[number]
        return [replace(problem, parameters=vector) for vector in self._vectors(number, points)]

    def _rows(
        self, number: int, future: Problem, paths: int, seed: int
    ) -> Iterator[tuple[Array, Array]]:
        """Every path's state and observation, for one coming row after another."""
        check_count("seed", seed, 0)
        random, pasts = np.random.default_rng([seed, number]), self._under(number, self._draws)
        ends, vectors, each = [], [], -(-paths // len(pasts))
        for past, own in zip(pasts, random.integers(2**62, size=len(pasts)).tolist(), strict=True):
            try:
                ends.append(self._run(past, own).last(each, own))
                vectors.append(past.parameters)
            except InputError as error:  # under a rare draw, the filter may not get to the end
                if isinstance(error, MachineError) or (past is pasts[-1] and not ends):
                    raise
        chosen = np.sort(np.resize(random.permutation(len(ends) * each), paths))
        x, order = np.concatenate(ends)[chosen], random.permutation(paths)
        rows = simulated(future, pasts[0].steps, x, np.array(vectors), chosen // each, random)
        return ((states[order], y[order]) for states, y in rows)

    def _expected(self, number: int, future: Problem) -> Array:
        """The exact filter's mean of the coming observations."""
        means = []
        for past in self._under(number, self._centres(self._draws)):
            rows: dict[str, Any] = {
                k: np.concatenate([getattr(past, k), getattr(future, k)])
                for k in ("y", "inputs", "dt")
            }
            whole = replace(past, symbolic=future.symbolic, index=None, **rows)
            means.append(self._run(whole, 0).predict(1).observation.mean[past.steps :])
        return np.mean(means, axis=0)


def simulated(
    problem: Problem,
    before: int,
    x: Array,
    vectors: Array,
    owners: np.ndarray,
    random: np.random.Generator,
) -> Iterator[tuple[Array, Array]]:
    """Each row's states and observations, from `x` on, where the problem has rows `before` it.

    The paths' rising `owners` say which of the parameter vectors each is under.
    """
    model, starts = batch.functions(problem.symbolic), np.flatnonzero(np.diff(owners, prepend=-1))
    # A matrix is better factored once for all of its paths, and not copied for each.
    apart = problem.symbolic.has_matrices
    groups, own = (
        (np.split(x, starts[1:]), vectors[owners[starts]]) if apart else ([x], [vectors[owners]])
    )
    for t in range(problem.steps):
        rows = [batch.Row(one, problem.inputs[t], before + t + 1, problem.dt[t]) for one in own]
        groups = [model.transition.draw(*pair, random) for pair in zip(groups, rows, strict=True)]
        seen = [model.observation.draw(*pair, random) for pair in zip(groups, rows, strict=True)]
        yield np.concatenate(groups), np.concatenate(seen)


def _summary(y: Array, level: float, periods: list[float]) -> Array:
    """The mean and the band of one row's draws, unless many of them have no value."""
    valid = np.isfinite(y).all(axis=1)
    if valid.mean() < 1 - (1 - level) / 2:
        return np.full((3, y.shape[1]), np.nan)
    y = unwrapped(y[valid], periods)
    ends = np.quantile(y, [(1 - level) / 2, (1 + level) / 2], axis=0, method="inverted_cdf")
    return np.vstack([y.mean(axis=0), ends])
