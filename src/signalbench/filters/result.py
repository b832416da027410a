"""What every filter returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.core.tasks import check_horizon
from signalbench.models.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

# A belief carries its covariances only if they are at most this many numbers.
MOST_COVARIANCE_ENTRIES = 2**24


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
        return _band(self._filtered)[0]

    @property
    def upper(self) -> Array:
        """The upper end of the central 95% band."""
        return _band(self._filtered)[1]

    @cached_property
    def probabilities(self) -> Array | None:
        """(steps, regimes): that of each of the `regimes`, given the rows up to each row."""
        return None if self.regimes is None else self._probabilities(smoothed=False)

    @cached_property
    def smoothed_probabilities(self) -> Array | None:
        """The same, given all rows."""
        return None if self.regimes is None else self._probabilities(smoothed=True)

    def filtered(self) -> Belief:
        """Each row's state, given the rows up to it."""
        return self._flagged(self._filtered)

    def smooth(self) -> Belief:
        """Each row's state, given all rows."""
        return self._flagged(self._smooth())

    def predict(self, horizon: int = 1) -> Prediction:
        """Each row's state and observation, given the rows up to `horizon` before it."""
        return self.predictions([horizon])[0]

    def predictions(self, horizons: Sequence[int]) -> list[Prediction]:
        """`predict` at each of the `horizons`, for the cost of the longest."""
        for horizon in horizons:
            check_horizon(horizon)
        rising = sorted({int(horizon) for horizon in horizons})
        found = {
            horizon: Prediction(self._flagged(one.state), self._flagged(one.observation))
            for horizon, one in zip(rising, self._predict(rising), strict=True)
        }
        return [found[horizon] for horizon in horizons]

    def to_frame(self, smoothed: bool = False) -> pd.DataFrame:
        """The filtered or `smoothed` states, with a row for each observation.

        The columns are `mean`, `variance`, `lower` and `upper`. With several states they are
        `mean_0`, `variance_0`, ..., `mean_1` and so on. Any regimes add `probability_0`, ...
        The index is that of a pandas `y`.
        """
        import pandas as pd

        columns = state_columns(self.smooth() if smoothed else self._filtered)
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
        return self._filter()

    def _flagged(self, belief: Belief) -> Belief:
        """Whatever is derived from an unreliable pass is unreliable too."""
        return replace(belief, unreliable=self.unreliable or belief.unreliable)


def state_columns(belief: Belief) -> dict[str, Array]:
    """A belief as the columns of a table; see `FilterResult.to_frame`."""
    lower, upper = _band(belief)
    assert belief.variance is not None
    parts = {"mean": belief.mean, "variance": belief.variance, "lower": lower, "upper": upper}
    states = belief.mean.shape[1]
    return {
        name if states == 1 else f"{name}_{i}": part[:, i]
        for i in range(states)
        for name, part in parts.items()
    }


def carries_covariance(steps: int, size: int) -> bool:
    """Whether a belief of this shape should hold its covariances beside its variances."""
    return size > 1 and steps * size**2 <= MOST_COVARIANCE_ENTRIES


def _band(belief: Belief) -> tuple[Array, Array]:
    band = belief.band()
    assert band is not None
    return band
