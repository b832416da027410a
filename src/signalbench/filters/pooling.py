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
from signalbench.filters.result import band_of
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

    def add(self, part: Belief) -> None:
        assert part.variance is not None
        ends = np.stack(band_of(part), axis=-1)
        if part.quantiles is not None:
            ends = np.concatenate([ends, part.quantiles], axis=-1)
        if not self._count:
            self._first, self._sums = part, np.zeros((3, *part.mean.shape))
            self._offsets, self._least, self._most = np.zeros_like(ends), ends, ends
            self._whole = np.ones(part.mean.shape[-1], bool)
        self._count += 1
        difference = part.mean - self._first.mean
        shift = wrapped(difference, self._periods)
        self._sums += [shift, shift**2, part.variance]
        self._offsets += ends - part.mean[..., None]
        self._whole &= (ends == np.rint(ends)).all(axis=(0, -1))
        ends = ends + (shift - difference)[..., None]
        self._least, self._most = np.minimum(self._least, ends), np.maximum(self._most, ends)
        if part.covariance is not None:
            earlier = 0 if self._products is None else self._products
            self._products = earlier + part.covariance + _outer(shift)

    def moments(self, unreliable: str = "") -> Belief:
        """Exact moments. A quantile is the parts' average, widened for the spread of their means.

        Like a mixture's true quantiles, they lie within the parts' own, and are whole numbers if
        those all are. So the band of a count or a regime holds only values that it can take.
        """
        shift, square, within = self._sums / self._count
        mean, between = self._first.mean + shift, np.maximum(square - shift**2, 0)
        widening = np.sqrt(
            1 + np.divide(between, within, out=np.zeros_like(mean), where=within > 0)
        )
        ends = mean[..., None] + widening[..., None] * self._offsets / self._count
        least, most = self._least.copy(), self._most.copy()
        least[..., :2], most[..., :2] = least[..., :1], most[..., 1:2]  # for the band as a whole
        ends = np.clip(ends, least, most)
        ends = np.where(self._whole[:, None], np.rint(ends), ends)
        return Belief(
            mean,
            within + between,
            ends[..., 0],
            ends[..., 1],
            unreliable,
            ends[..., 2:] if ends.shape[-1] > 2 else None,
            None if self._products is None else self._products / self._count - _outer(shift),
            self._first.support,
        )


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
        periods = (self.problem.symbolic.state_periods, self.problem.symbolic.periods)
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
                mixtures.setdefault(i, Mixture(periods[i % 2])).add(belief)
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
            self.fitted.filtered(), self.averaged.filtered(), self.problem.symbolic.state_periods
        )

    def smooth(self) -> Belief:
        return _widened(
            self.fitted.smooth(), self.averaged.smooth(), self.problem.symbolic.state_periods
        )

    def predictions(self, horizons: Sequence[int]) -> list[Prediction]:
        periods = self.problem.symbolic.periods
        pairs = self.fitted.predictions(horizons), self.averaged.predictions(horizons)
        return [
            Prediction(
                _widened(own.state, wide.state, self.problem.symbolic.state_periods),
                _widened(own.observation, wide.observation, periods),
            )
            for own, wide in zip(*pairs, strict=True)
        ]


def sampling_errors(one: Belief, other: Belief, periods: ArrayLike) -> Array:
    """(steps, dim): each mean's Monte Carlo variance, from two runs with different seeds, over the
    variance that they claim. It is capped, so that no few rows decide an average."""
    assert one.variance is not None and other.variance is not None
    claimed = one.variance + other.variance + (1e-12 * one.mean) ** 2 + 1e-300
    with np.errstate(all="ignore"):
        return np.minimum(wrapped(one.mean - other.mean, periods) ** 2 / claimed, 9)


def _widened(own: Belief, wide: Belief, periods: ArrayLike) -> Belief:
    assert own.variance is not None and wide.variance is not None
    shift = wrapped(wide.mean - own.mean, periods)
    expected = wide.variance + shift**2
    variance = np.fmax(own.variance, expected)
    belief = Belief(own.mean, variance, unreliable=own.unreliable, support=own.support)
    if own.lower is not None or own.quantiles is not None:  # then the band is not a Gaussian's
        lower, upper = band_of(own)
        ends = np.array(band_of(wide)) + _turns(wide.mean - own.mean, periods)
        belief = replace(belief, lower=np.fmin(lower, ends[0]), upper=np.fmax(upper, ends[1]))
    if own.quantiles is not None and wide.quantiles is not None:
        pair = own.quantiles, wide.quantiles + _turns(wide.mean - own.mean, periods)[..., None]
        side = np.arange(own.quantiles.shape[-1]) - own.quantiles.shape[-1] // 2
        outer = np.select([side < 0, side > 0], [np.fmin(*pair), np.fmax(*pair)], own.quantiles)
        belief = replace(belief, quantiles=outer)
    if wide.covariance is not None:
        raised = (variance - expected)[..., None] * np.eye(variance.shape[1])
        belief = replace(belief, covariance=wide.covariance + _outer(shift) + raised)
    return belief


def _turns(difference: Array, periods: ArrayLike) -> Array:
    """The whole turns that wrapping adds to a difference."""
    return wrapped(difference, periods) - difference


def _outer(rows: Array) -> Array:
    return rows[..., :, None] * rows[..., None, :]
