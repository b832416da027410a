"""The ensemble Kalman filter, and its result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.core.progress import progress
from signalbench.errors import InputError
from signalbench.filters.divergence import impossible_row, lost_signal
from signalbench.filters.ensemble import smoother
from signalbench.filters.ensemble.cycle import (
    Cycle,
    Ensemble,
    Inflation,
    Moments,
    check_size,
    diverged,
)
from signalbench.filters.ensemble.localisation import tapers
from signalbench.filters.gaussian.objections import censoring_objection
from signalbench.filters.inflation import check_inflation
from signalbench.filters.particles.reference import particle_reference
from signalbench.filters.pooling import sampling_errors
from signalbench.filters.reference import Question, shortfall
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
        self._forecast, self._expected, self._analysed = record = ensemble.record()
        cycle = Cycle(ensemble)
        with progress("Filtering", self.problem.steps) as bar, np.errstate(all="ignore"):
            for t, (row, y) in enumerate(ensemble.readings()):
                self.log_densities[t] = cycle.step(row, y, record, t)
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
        first = self.problem.first_scored
        if reason := lost_signal(self.problem.y, expected.mean, expected.variance, periods, first):
            return f"{reason}; use more members, more inflation, or localisation"
        return (
            impossible_row(self.log_densities, first)
            or self._too_few()
            or self._shortfall(self._filtered, lambda run: [run.filtered()])
        )

    def _too_few(self) -> str:
        """Too few members to span the noise are blind to the errors outside their span, which the
        observations need not show. A second ensemble does."""
        ensemble, states = self._ensemble, self.problem.symbolic.state_size
        if ensemble.deterministic or ensemble.members > 2 * states:
            return ""
        twin = EnsembleRun(replace(ensemble, seed=ensemble.seed + 1))
        share = sampling_errors(self._filtered, twin._filtered, ensemble.state_periods).mean()
        if not share > 1:
            return ""
        return (
            f"{ensemble.members} members are too few for {states} states: their sampling error is "
            f"{share:.1f} times the variance that they claim; use more members, or localisation"
        )

    def _filter(self) -> Belief:
        return self._belief(self._analysed)

    @cached_property
    def lag(self) -> int:
        """How many later observed rows `smooth` uses for each row."""
        if self._backwards:
            return self.problem.steps - 1
        if self._lag is None:
            return smoother.best_lag(self._ensemble, self._forecast, self._analysed)
        return self._lag

    def _smooth(self) -> Belief:
        if not self._backwards:
            return self._belief(smoother.smooth(self._ensemble, self.lag))
        belief = self._belief(smoother.smooth_backwards(self._ensemble))
        return self._flagged(belief, lambda: self._shortfall(belief, lambda run: [run.smooth()]))

    @property
    def _backwards(self) -> bool:
        return self._lag is None and smoother.is_exact(self._ensemble)

    def _shortfall(self, own: Belief, ask: Question) -> str:
        if self.problem.symbolic.linear_gaussian or self._ensemble.deterministic:
            return ""
        return shortfall(self.problem, [own], ask, [particle_reference])

    def _paths(self, count: int, seed: int) -> Array:
        return smoother.paths(self._ensemble, count, seed)

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        horizons = [min(horizon, self.problem.steps) for horizon in horizons]
        found = {1: (self._forecast, self._expected)} | self._further(sorted(set(horizons) - {1}))
        for horizon in horizons:
            yield Prediction(*map(self._belief, found[horizon]))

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
            for t, (row, y) in enumerate(ensemble.readings()):
                cycle.forecast(row)
                copies = np.split(running, longest - 1 if ensemble.balanced else 1)
                running = np.concatenate([ensemble.move(x, row, random) for x in copies])
                for horizon, (state, observation) in found.items():
                    x = running[(horizon - 2) * members : (horizon - 1) * members]
                    state.record(t, x)
                    noise = ensemble.noise_variances(x, row)
                    observation.record(t, model.observation.mean(x, row), noise)
                running = np.concatenate([cycle.members, running[:-members]])
                if y is not None:
                    cycle.update(row, y, oldest=t)
                    cycle.inflate()
                bar.update(1)
        return found

    def _belief(self, moments: Moments) -> Belief:
        if not (finite := np.isfinite(moments.mean).all(axis=1)).all():
            raise diverged(self.problem, int(finite.argmin()))
        return moments.belief()


def ensemble_kalman_filter(
    model: Model,
    y: ArrayLike,
    members: int | None = None,
    inflation: Inflation = None,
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
    members : the size of the ensemble. By default 100; or without localisation, if that is more,
        two for each state and one over, with which a linear model has no sampling error.
    inflation : a factor on the members' distances from their mean after each update, such as
        1.02. By default it adapts to the errors of the rows so far, and gives each state back only
        spread that the update took. "uniform" adapts one factor, for a system that is seen whole.
    seed : for the process noise and the mixing of the members.
    localisation : a radius, with the states taken as points one apart on a ring; or, for any
        other geometry, a matrix of weights from 0 to 1 between the states.
    lag : how many later observed rows `smooth` uses for each row. By default all of them, if
        the members have no sampling error; or else until that outweighs what a further row adds.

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
    inflation: Inflation = None,
    seed: int = 0,
    localisation: ArrayLike | None = None,
    lag: int | None = None,
    balanced: bool = True,
) -> EnsembleRun:
    if lag is not None:
        check_count("lag", lag, 0)
    return EnsembleRun(
        make_ensemble(problem, members, inflation, seed, localisation, balanced), lag
    )


def make_ensemble(
    problem: Problem,
    members: int | None,
    inflation: Inflation,
    seed: int,
    localisation: ArrayLike | None,
    balanced: bool,
) -> Ensemble:
    if reason := ensemble_objection(problem.symbolic, problem.parameters):
        raise InputError(reason)
    if members is None:
        enough = 2 * problem.symbolic.state_size + balanced
        members = max(MEMBERS, enough) if localisation is None else MEMBERS
    check_count("members", members, 2, MOST_MEMBERS)
    check_count("seed", seed, 0)
    if not (inflation is None or (isinstance(inflation, str) and inflation == "uniform")):
        check_inflation(inflation)
    check_size(members, problem, "use fewer members")
    return Ensemble(problem, int(members), inflation, tapers(problem, localisation), seed, balanced)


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
    return censoring_objection(symbolic)
