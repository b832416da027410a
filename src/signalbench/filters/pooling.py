"""Pool the output of many filters without keeping it all."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.errors import InputError, MachineError
from signalbench.filters.angles import wrapped
from signalbench.models.problem import Problem


class Beliefs(Protocol):
    """What every task can be answered from: one filter's result, or the average of several."""

    def filtered(self) -> Belief: ...
    def smooth(self) -> Belief: ...
    def predictions(self, horizons: Sequence[int]) -> list[Prediction]: ...


class Mixture:
    """An even mixture of beliefs. `periods` are the full turns of any angles in them."""

    def __init__(self, periods: ArrayLike = 0) -> None:
        self._count, self._periods = 0, periods
        self._products: Array | None = None

    def add(self, part: Array, covariance: Array | None = None) -> None:
        """Take a belief as its mean, variance, lower and upper limit, one above another."""
        if not self._count:
            self._origin, self._sums = part[0], np.zeros((5, *part[0].shape))
            self._reach, self._whole = part[2:4].copy(), np.ones(part.shape[-1], bool)
        self._count += 1
        shift = wrapped(part[0] - self._origin, self._periods)
        self._sums += [shift, shift**2, part[1], part[2] - part[0], part[3] - part[0]]
        ends = part[2:4] + _turns(part[0] - self._origin, self._periods)
        np.minimum(self._reach[0], ends[0], out=self._reach[0])
        np.maximum(self._reach[1], ends[1], out=self._reach[1])
        self._whole &= (part[2:4] == np.rint(part[2:4])).all(axis=(0, 1))
        if covariance is not None:
            earlier = 0 if self._products is None else self._products
            self._products = earlier + covariance + _outer(shift)

    def moments(self, unreliable: str = "") -> Belief:
        """Exact moments. The band is the parts' average, widened for the spread of their means.

        Like a mixture's true band, it lies within the parts' own, and ends on whole numbers if
        they all do. So that of a count or a regime holds only values that it can take.
        """
        shift, square, within, below, above = self._sums / self._count
        mean, between = self._origin + shift, np.maximum(square - shift**2, 0)
        widening = np.sqrt(
            1 + np.divide(between, within, out=np.zeros_like(mean), where=within > 0)
        )
        ends = np.clip([mean + widening * below, mean + widening * above], *self._reach)
        lower, upper = np.where(self._whole, np.rint(ends), ends)
        belief = Belief(mean, within + between, lower, upper, unreliable)
        if self._products is None:
            return belief
        return replace(belief, covariance=self._products / self._count - _outer(shift))


@dataclass(frozen=True)
class Averaged:
    """A filter's beliefs, averaged over draws of the parameter vector.

    It is unreliable if the filter is, or cannot run, for most of the draws.
    """

    problem: Problem
    draws: Array
    run: Callable[[Problem, int], Beliefs]  # takes the draw's number

    def filtered(self) -> Belief:
        return self._pooled(lambda run: [run.filtered()])[0]

    def smooth(self) -> Belief:
        return self._pooled(lambda run: [run.smooth()])[0]

    def predictions(self, horizons: Sequence[int]) -> list[Prediction]:
        def both(run: Beliefs) -> list[Belief]:
            return [b for one in run.predictions(horizons) for b in (one.state, one.observation)]

        pooled = self._pooled(both)
        return list(map(Prediction, pooled[::2], pooled[1::2]))

    def _pooled(self, ask: Callable[[Beliefs], list[Belief]]) -> list[Belief]:
        """`ask` gives beliefs about the state and the observation in turn."""
        periods = (_state_periods(self.problem), self.problem.symbolic.periods)
        mixtures: dict[int, Mixture] = {}
        reasons: dict[int, list[str]] = defaultdict(list)
        failures = []
        for number, vector in enumerate(self.draws):
            try:
                beliefs = ask(self.run(replace(self.problem, parameters=vector), number))
            except MachineError:
                raise
            except InputError as error:
                failures.append(str(error))
                continue
            for i, belief in enumerate(beliefs):
                mixture = mixtures.setdefault(i, Mixture(periods[i % 2]))
                mixture.add(
                    np.array([belief.mean, belief.variance, *_band(belief)]), belief.covariance
                )
                if belief.unreliable:
                    reasons[i].append(belief.unreliable)
        if not mixtures:
            raise InputError(failures[0])
        faults = [reasons[i] + failures for i in mixtures]
        return [
            mixture.moments(own[0] if 2 * len(own) > len(self.draws) else "")
            for mixture, own in zip(mixtures.values(), faults, strict=True)
        ]


@dataclass(frozen=True)
class Widened:
    """A filter's estimates at the fitted parameters, with the errors that they can expect.

    Those are the squared errors about these estimates, under the beliefs that are `averaged` over
    the parameters' uncertainty (Hamilton 1986). No band is narrower than the filter's own.
    """

    problem: Problem
    fitted: Beliefs
    averaged: Beliefs

    def filtered(self) -> Belief:
        return _widened(
            self.fitted.filtered(), self.averaged.filtered(), _state_periods(self.problem)
        )

    def smooth(self) -> Belief:
        return _widened(self.fitted.smooth(), self.averaged.smooth(), _state_periods(self.problem))

    def predictions(self, horizons: Sequence[int]) -> list[Prediction]:
        periods = self.problem.symbolic.periods
        pairs = self.fitted.predictions(horizons), self.averaged.predictions(horizons)
        return [
            Prediction(
                _widened(own.state, wide.state, _state_periods(self.problem)),
                _widened(own.observation, wide.observation, periods),
            )
            for own, wide in zip(*pairs, strict=True)
        ]


def _widened(own: Belief, wide: Belief, periods: ArrayLike) -> Belief:
    assert own.variance is not None and wide.variance is not None
    shift = wrapped(wide.mean - own.mean, periods)
    expected = wide.variance + shift**2
    variance = np.fmax(own.variance, expected)
    belief = Belief(own.mean, variance, unreliable=own.unreliable)
    if own.lower is not None or own.quantiles is not None:  # then the band is not a Gaussian's
        lower, upper = _band(own)
        ends = np.array(_band(wide)) + _turns(wide.mean - own.mean, periods)
        belief = replace(belief, lower=np.fmin(lower, ends[0]), upper=np.fmax(upper, ends[1]))
    if wide.covariance is not None:
        raised = (variance - expected)[..., None] * np.eye(variance.shape[1])
        belief = replace(belief, covariance=wide.covariance + _outer(shift) + raised)
    return belief


def _turns(difference: Array, periods: ArrayLike) -> Array:
    """The whole turns that wrapping adds to a difference."""
    return wrapped(difference, periods) - difference


def _state_periods(problem: Problem) -> ArrayLike:
    return 0 if problem.symbolic.has_matrices else problem.symbolic.transition.periods


def _band(belief: Belief) -> tuple[Array, Array]:
    band = belief.band()
    assert band is not None
    return band


def _outer(rows: Array) -> Array:
    return rows[..., :, None] * rows[..., None, :]
