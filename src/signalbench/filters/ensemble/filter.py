"""The ensemble Kalman filter, and its result."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.core.progress import progress
from signalbench.errors import InputError
from signalbench.filters.divergence import impossible_row, lost_signal
from signalbench.filters.ensemble import smoother
from signalbench.filters.ensemble.cycle import Cycle, Ensemble, Moments, check_size, diverged
from signalbench.filters.ensemble.localisation import tapers
from signalbench.filters.inflation import check_inflation
from signalbench.filters.result import FilterResult
from signalbench.models.base import Model
from signalbench.models.formulas import depends
from signalbench.models.problem import Problem, check_count, prepare
from signalbench.models.tracing import SymbolicModel

MEMBERS, MOST_MEMBERS = 100, 100_000
# Past this ratio of variances, the members' rounding error is a hundredth of the sensor's noise.
WIDEST = 1e27


class EnsembleRun(FilterResult):
    """A pass of the ensemble filter. Smoothing and looking further ahead each take another."""

    name = "ensemble Kalman filter"

    def __init__(self, ensemble: Ensemble, lag: int | None = None) -> None:
        self.problem, self._ensemble, self._lag = ensemble.problem, ensemble, lag
        self.log_densities = np.zeros(self.problem.steps)
        self._forecast, self._analysed = ensemble.moments(), ensemble.moments()
        self._expected = ensemble.moments(of_state=False)
        cycle, seen = Cycle(ensemble), ensemble.seen
        with progress("Filtering", self.problem.steps) as bar, np.errstate(all="ignore"):
            for t, row in cycle.rows():
                self._forecast.record(t, cycle.members)
                noise = ensemble.noise_variances(cycle.members, row)
                self._expected.record(t, cycle.observe(row), noise)
                if seen[t]:
                    self.log_densities[t] = cycle.update(t, row, oldest=t)
                self._analysed.record(t, cycle.members)
                if seen[t]:
                    cycle.inflate(t)
                bar.update(1)
        self._belief(self._analysed)

    def _diagnose(self) -> str:
        expected = self._expected
        periods, noisy = (
            self.problem.symbolic.periods,
            ~np.isnan(self.problem.y) & (expected.noise > 0),
        )
        if (swamped := noisy & (expected.variance > WIDEST * expected.noise)).any():
            return (
                f"at row {swamped.any(axis=1).argmax() + 1} the members are so far apart that "
                "rounding swamps the observation's noise; use a narrower initial variance"
            )
        if reason := lost_signal(self.problem.y, expected.mean, expected.variance, periods):
            return f"{reason}; use more members, more inflation, or localisation"
        return impossible_row(self.log_densities)

    def _filter(self) -> Belief:
        return self._belief(self._analysed)

    @cached_property
    def lag(self) -> int:
        """How many later observed rows `smooth` uses for each row."""
        if self._lag is None:
            return smoother.best_lag(self._ensemble, self._forecast, self._analysed)
        return self._lag

    def _smooth(self) -> Belief:
        return self._belief(smoother.smooth(self._ensemble, self.lag))

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        reaches = [min(horizon, self.problem.steps) for horizon in horizons]
        found = {1: (self._forecast, self._expected)} | self._further(sorted(set(reaches) - {1}))
        for reach in reaches:
            yield Prediction(*map(self._belief, found[reach]))

    def _further(self, horizons: list[int]) -> dict[int, tuple[Moments, Moments]]:
        """Filter again, and let a copy of each row's members run on without updates."""
        if not horizons:
            return {}
        ensemble, members, longest = self._ensemble, self._ensemble.members, horizons[-1]
        check_size(longest * members, self.problem, "use a shorter horizon")
        found = {h: (ensemble.moments(), ensemble.moments(of_state=False)) for h in horizons}
        cycle, model = Cycle(ensemble), ensemble.model
        random = np.random.default_rng([ensemble.seed, 1])
        running = np.tile(cycle.members, (longest - 1, 1))  # those that have seen most come first
        with progress("Predicting", self.problem.steps) as bar, np.errstate(all="ignore"):
            for t, row in cycle.rows():
                running = ensemble.move(running, row, random)
                for horizon, (state, observation) in found.items():
                    x = running[(horizon - 2) * members : (horizon - 1) * members]
                    state.record(t, x)
                    noise = ensemble.noise_variances(x, row)
                    observation.record(t, model.observation.mean(x, row), noise)
                running = np.concatenate([cycle.members, running[:-members]])
                if ensemble.seen[t]:
                    cycle.observe(row)
                    cycle.update(t, row, oldest=t)
                    cycle.inflate(t)
                bar.update(1)
        return found

    def _belief(self, moments: Moments) -> Belief:
        mean = moments.mean
        if not (finite := np.isfinite(mean).all(axis=1)).all():
            raise diverged(self.problem, int(finite.argmin()))
        return Belief(mean, moments.variance, covariance=moments.covariance)


def ensemble_kalman_filter(
    model: Model,
    y: ArrayLike,
    members: int | None = None,
    inflation: float | None = None,
    seed: int = 0,
    *,
    localisation: ArrayLike | None = None,
    lag: int | None = None,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: float | None = None,
) -> EnsembleRun:
    """The serial square-root ensemble filter. It needs only to simulate the transition.

    Parameters
    ----------
    model, y, inputs, times, start_time : as for `kalman_filter`.
    members : the size of the ensemble. By default 100, or two for each state if that is more and
        there is no localisation.
    inflation : a factor on the members' distances from their mean after each update, such as
        1.02. By default it adapts to the errors of the rows so far.
    seed : for the process noise and the mixing of the members.
    localisation : a radius, with the states taken as points one apart on a ring; or, for any
        other geometry, a matrix of weights from 0 to 1 between the states.
    lag : how many later observed rows `smooth` uses for each row. By default, the number at
        which the members' sampling error would outweigh what a further row adds.

    >>> import signalbench as sb
    >>> y = sb.simulate(sb.Lorenz(), 100).observations
    >>> sb.ensemble_kalman_filter(sb.Lorenz(), y, members=20).smooth().mean.shape
    (100, 3)
    """
    problem = prepare(model, y, inputs, times, start_time)
    return run_ensemble(problem, members, inflation, seed, localisation, lag)


def run_ensemble(
    problem: Problem,
    members: int | None = None,
    inflation: float | None = None,
    seed: int = 0,
    localisation: ArrayLike | None = None,
    lag: int | None = None,
) -> EnsembleRun:
    if reason := ensemble_objection(problem.symbolic, problem.parameters):
        raise InputError(reason)
    if members is None:
        members = default_members(problem.symbolic.state_size, localisation is not None)
    check_count("members", members, 2, MOST_MEMBERS)
    check_count("seed", seed, 0)
    if lag is not None:
        check_count("lag", lag, 0)
    if inflation is not None:
        check_inflation(inflation)
    check_size(members, problem, "use fewer members")
    weights = tapers(problem, localisation)
    return EnsembleRun(Ensemble(problem, int(members), inflation, weights, seed), lag)


def default_members(states: int, localised: bool) -> int:
    return MEMBERS if localised else max(MEMBERS, 2 * states)


def ensemble_objection(symbolic: SymbolicModel, parameters: Array) -> str:
    """Why no regression on the observation would serve, or nothing if one would."""
    if symbolic.has_matrices:
        return ""
    if reason := symbolic.lacks("observation", "moments"):
        return f"{reason}; the ensemble filter needs one, so use particles"
    if not depends(symbolic.observation.mean, symbolic.state):
        return (
            f"the mean of {symbolic.name}'s observation does not depend on the state, so an "
            "ensemble filter learns nothing from it; use a grid or particles"
        )
    if np.inf in symbolic.fixed_variances(symbolic.observation, parameters):
        return f"{symbolic.name}'s observation has an infinite variance; use particles"
    return ""
