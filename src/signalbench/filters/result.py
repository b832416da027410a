"""What every filter returns."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.core.tasks import check_horizon
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.models.linear import cholesky
from signalbench.models.problem import Problem, check_count
from signalbench.models.tracing import SymbolicModel

if TYPE_CHECKING:
    import pandas as pd

# A belief carries its covariances only if they are at most this many numbers.
MOST_COVARIANCE_ENTRIES = 2**24

_FLAGGING = ContextVar("flagging", default=True)
_CHECKING = ContextVar("checking", default=0.0)  # CPU seconds


class FilterResult(ABC):
    """A filter's belief about each row's state. Arrays are (steps, states) unless stated.

    Everything is computed when it is first asked for. A filter supplies `name`, `problem`,
    `log_densities` and the four abstract methods.
    """

    name: str  # such as "extended Kalman filter"
    problem: Problem
    log_densities: Array  # (steps,): log p(y_t | earlier rows); 0 where all of y_t is missing
    # Where the state has components that take few values: each combination of those, as a row.
    regimes: Array | None = None

    @abstractmethod
    def _filter(self) -> Belief:
        """Each row's state, given the rows up to it."""

    @abstractmethod
    def _smooth(self) -> Belief:
        """Each row's state, given all rows."""

    @abstractmethod
    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        """A prediction for each horizon. They are distinct, and in rising order."""

    @abstractmethod
    def _diagnose(self) -> str:
        """Why the filtering pass cannot be trusted, or nothing; see `divergence.lost_signal`."""

    def _probabilities(self, smoothed: bool) -> Array:
        """(steps, regimes), from a filter that has `regimes`."""
        raise NotImplementedError

    def _paths(self, count: int, seed: int) -> Array:
        """(count, steps, states)"""
        raise InputError(f"the {self.name} cannot draw paths")

    def _residuals(self) -> Array:
        """(steps, observed)"""
        (ahead,) = self._predict([1])
        mean, periods = ahead.observation.mean, self.problem.symbolic.periods
        y = self.problem.y
        nearest = np.where(periods, mean + wrapped(y - mean, periods), y)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = ahead.observation.normal_scores(nearest, np.random.default_rng(0))
        return np.where(np.isnan(y), np.nan, scores)

    @property
    def log_likelihood(self) -> float:
        """log p(y_1, ..., y_T), with every row and every constant."""
        return float(self.log_densities.sum())

    @cached_property
    def unreliable(self) -> str:
        """Why the result cannot be trusted, judged from the observations alone; or nothing."""
        return self._diagnose()

    @property
    def mean(self) -> Array:
        return self._filtered.mean

    @property
    def variance(self) -> Array:
        assert self._filtered.variance is not None
        return self._filtered.variance

    @property
    def covariance(self) -> Array | None:
        """(steps, states, states), where the filter has it."""
        if self.mean.shape[1] == 1:
            return self.variance[..., None]
        return self._filtered.covariance

    @property
    def lower(self) -> Array:
        """The lower end of the central 95% band."""
        return band_of(self._filtered)[0]

    @property
    def upper(self) -> Array:
        """The upper end of the central 95% band."""
        return band_of(self._filtered)[1]

    @cached_property
    def probabilities(self) -> Array | None:
        """(steps, regimes): that of each of the `regimes`, given the rows up to each row."""
        return None if self.regimes is None else self._probabilities(smoothed=False)

    @cached_property
    def smoothed_probabilities(self) -> Array | None:
        """The same, given all rows."""
        return None if self.regimes is None else self._probabilities(smoothed=True)

    @cached_property
    def residuals(self) -> Array:
        """(steps, observed): each reading's place in its one-step forecast, as a normal score.

        If the model is right, each sensor's are independent standard normals. NaN is missing.
        """
        return self._residuals()

    def paths(self, count: int = 1000, seed: int = 0) -> Array:
        """(count, steps, states): draws of all the rows' states together, given all rows."""
        size = self.problem.steps * self.problem.symbolic.state_size
        check_count("count", count, 1, max(limits.SERIES_VALUES // size, 1))
        check_count("seed", seed, 0)
        return self._paths(int(count), int(seed))

    def last(self, count: int, seed: int) -> Array:
        """(count, states): draws of the last row's state."""
        belief = self._filtered[-1]
        if belief.covariance is None and len(belief.mean) > 1:
            return self._paths(count, seed)[:, -1]
        assert belief.variance is not None
        covariance = np.atleast_2d(
            belief.variance if belief.covariance is None else belief.covariance
        )
        normals = np.random.default_rng(seed).standard_normal((count, len(belief.mean)))
        return belief.mean + normals @ cholesky(covariance).T

    def filtered(self) -> Belief:
        """Each row's state, given the rows up to it."""
        return self._flagged(self._filtered)

    def smooth(self) -> Belief:
        """Each row's state, given all rows."""
        return self._flagged(within_support(self._smooth(), self.problem.symbolic))

    def predict(self, horizon: int = 1) -> Prediction:
        """Each row's state and observation, given the rows up to `horizon` before it."""
        return self.predictions([horizon])[0]

    def predictions(self, horizons: Sequence[int]) -> list[Prediction]:
        """`predict` at each of the `horizons`, for the cost of the longest."""
        for horizon in horizons:
            check_horizon(horizon)
        rising, symbolic = sorted({int(horizon) for horizon in horizons}), self.problem.symbolic
        found = {
            horizon: Prediction(
                self._flagged(within_support(one.state, symbolic)),
                self._flagged(within_support(one.observation, symbolic, observed=True)),
            )
            for horizon, one in zip(rising, self._predict(rising), strict=True)
        }
        return [found[horizon] for horizon in horizons]

    def to_frame(self, smoothed: bool = False) -> pd.DataFrame:
        """The filtered or `smoothed` states, with a row for each observation.

        The columns are `mean`, `variance`, `lower` and `upper`. With several states they are
        `mean_0`, `variance_0`, ..., `mean_1` and so on, or with the model's `state_names` in place
        of the numbers. Any regimes add `probability_0`, ... The index is that of a pandas `y`.
        """
        import pandas as pd

        belief = self.smooth() if smoothed else self._filtered
        columns = state_columns(belief, self.problem.symbolic.state_names)
        probabilities = self.smoothed_probabilities if smoothed else self.probabilities
        if probabilities is not None:
            columns |= {f"probability_{k}": column for k, column in enumerate(probabilities.T)}
        return pd.DataFrame(columns, index=self.problem.index)

    def __repr__(self) -> str:
        steps, states = self.mean.shape
        last = np.array2string(self.mean[-1], precision=4, threshold=6, separator=", ")
        warning = f"; unreliable: {self.unreliable}" if self.unreliable else ""
        return (
            f"<{self.name} of {self.problem.symbolic.name}: {steps:,} x {states} states, "
            f"log-likelihood {self.log_likelihood:.4f}, last mean {last}{warning}>"
        )

    @cached_property
    def _filtered(self) -> Belief:
        return within_support(self._filter(), self.problem.symbolic)

    def _flagged(self, belief: Belief, check: Callable[[], str] = str) -> Belief:
        """Whatever is derived from an unreliable pass is unreliable too, or else if it fails
        a `check` of its own."""
        if not _FLAGGING.get():
            return belief
        start = unchecked_time()
        reason = self.unreliable or belief.unreliable or check()
        _CHECKING.set(time.process_time() - start)
        return replace(belief, unreliable=reason)


def unchecked_time() -> float:
    """The CPU time so far, less that of checking beliefs, which may run far slower filters."""
    return time.process_time() - _CHECKING.get()


@contextmanager
def unflagged() -> Iterator[None]:
    """Within it, beliefs are not checked: for a caller that judges them against true states."""
    token = _FLAGGING.set(False)
    try:
        yield
    finally:
        _FLAGGING.reset(token)


def state_columns(belief: Belief, names: Sequence[str] = ()) -> dict[str, Array]:
    """A belief as the columns of a table; see `FilterResult.to_frame`."""
    lower, upper = band_of(belief)
    assert belief.variance is not None
    parts = {"mean": belief.mean, "variance": belief.variance, "lower": lower, "upper": upper}
    states = belief.mean.shape[1]
    return {
        f"{name}_{label}" if names or states > 1 else name: part[:, i]
        for i, label in enumerate(names or range(states))
        for name, part in parts.items()
    }


@cache
def bounds_of(symbolic: SymbolicModel, observed: bool = False) -> tuple[Array, Array] | None:
    """The least and greatest value of each state, or of each reading; None if there are none."""
    supports = symbolic.observation_support if observed else symbolic.state_support
    bounds = np.array([support.numeric() for support in supports])
    return None if np.isinf(bounds).all() else (bounds[:, 0], bounds[:, 1])


def within_support(belief: Belief, symbolic: SymbolicModel, observed: bool = False) -> Belief:
    bounds = bounds_of(symbolic, observed)
    return belief if bounds is None else belief.within(*bounds)


def carries_covariance(steps: int, size: int) -> bool:
    """Whether a belief of this shape should hold its covariances beside its variances."""
    return size > 1 and steps * size**2 <= MOST_COVARIANCE_ENTRIES


def band_of(belief: Belief) -> tuple[Array, Array]:
    band = belief.band()
    assert band is not None
    return band
