"""The values that estimates are scored against: which rows and components count, and how."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.gaps import latest_row
from signalbench.core.outliers import outlier_rows
from signalbench.core.tasks import Target
from signalbench.data.split import Split
from signalbench.filters.angles import wrapped
from signalbench.measures.metrics import METRICS, Metric, covered, squared_error
from signalbench.measures.statistics import FEWEST_BLOCKS
from signalbench.models.base import Model
from signalbench.models.tracing import trace
from signalbench.study.scenarios import Scenario

BLOCKS = 128  # a cell's errors are kept as this many sums over consecutive rows
LARGEST_ERROR = 1e60  # past it, the variance of squared errors would overflow
EXACT = 1e-12  # errors below this, against the spread of their state, are all alike


class Truth:
    """One target of one test series. The model says which of its components are angles.

    `periods` say it in its place, for a file's true states that are not just the model's.
    """

    def __init__(
        self,
        scenario: Scenario,
        split: Split,
        target: Target,
        model: Model | None,
        periods: tuple[float, ...] = (),
    ) -> None:
        values = split.truth(target)
        training = split.training_states if target == "state" else split.training.observations
        assert values is not None and training is not None
        chosen = scenario.scored_states if target == "state" else ()
        self._components = list(chosen) or slice(None)
        data = scenario.data
        self._true_states = bool(data and target == "state")
        self._periods = _periods(model, target, values.shape[1])
        if periods and self._true_states:
            self._periods = np.array(periods)
        has_value = ~np.isnan(values[:, self._components]).all(axis=1)
        self._indices = np.flatnonzero(has_value & split.scored_rows())
        self._values = values[self._indices]
        self._known = ~np.isnan(self._values[:, self._components])
        self._count = int(self._known.sum())
        self.rows = len(self._indices)

        sequence = np.searchsorted(split.test.starts, self._indices, side="right")
        self._sequence, self._sequences = sequence - 1, len(split.test.starts)
        starts = np.flatnonzero(np.diff(sequence, prepend=0))
        # Whether blocks are whole sequences. Recordings differ more than stretches of one do.
        self.by_sequence = len(starts) >= FEWEST_BLOCKS
        if data and split.held_out:
            self.by_sequence = sum(map(len, data.folds)) > 1
        units = starts if self.by_sequence else np.arange(self.rows)
        self._edges = units[block_edges(len(units))[:-1]]
        self.block_rows = np.diff(self._edges, append=self.rows)

        self._training_mean = _column_means(training)
        self._naive_error = self._seasonal_naive_error(split, training)[self._components]
        # A file's columns come in any units, which must not decide how much each counts.
        self.mixed_units = data is not None and values.shape[1] > 1
        self._units = self._naive_error
        if self._true_states:
            both = np.vstack([training, self._values])
            self._units = np.sqrt(_column_means((both - _column_means(both)) ** 2))
        elif self.mixed_units:  # nor may an outlier, which would make its column count for nothing
            outliers = outlier_rows(replace(split.training, observations=training))
            tame = np.where(outliers, np.nan, training)
            self._units = self._seasonal_naive_error(split, tame)[self._components]

    def failure(self, mean: Array) -> str:
        """Why an estimate cannot be scored, or nothing if it can."""
        if not self.rows:
            return "no test row has a value to score against"
        scored = mean[self._indices][:, self._components]
        bad = self._known & ~(np.abs(scored - self._values[:, self._components]) < LARGEST_ERROR)
        if not bad.any():
            return ""
        row = self._indices[bad.any(axis=1)][0] + 1
        return f"it diverged: its estimate of row {row} is {scored[bad][0]:.3g}"

    def metrics(self, belief: Belief) -> dict[str, float]:
        truth, scored = self._scored(belief)
        found = {}
        for name, metric in METRICS.items():
            values = metric.values(truth, scored)
            if values is not None and metric.scale_free:
                values = values / self._naive_error**metric.power
            mean = np.nan if values is None else float(values[self._known].sum()) / self._count
            found[name] = mean**0.5 if metric.root else mean
        return found

    def loss(self, belief: Belief, rank_by: str) -> Array:
        """The `blocks` of what methods are ranked by."""
        metric = METRICS[rank_by]
        return self.blocks(belief, metric, scaled=self.mixed_units or metric.scale_free)

    def blocks(self, belief: Belief, metric: Metric, scaled: bool = False) -> Array:
        """What each block of rows adds to the mean of a metric's values."""
        values = metric.values(*self._scored(belief))
        assert values is not None
        if scaled:  # a column that never changed in training is measured by its level
            level = np.abs(self._training_mean[self._components])
            unit = self._naive_error if metric.scale_free else self._units
            unit = np.where(np.isnan(unit), level, unit)
            values = values / np.where(unit > 0, unit, 1) ** metric.power
            if self._true_states and not metric.scale_free:
                return self._summed(self._to_geometric_mean(values))
        return self._summed(values)

    def distance(self, mean: Array, other: Array) -> Array:
        """Like `blocks`, for the squared distance between two estimates."""
        difference = self._wrapped(mean[self._indices] - other[self._indices])
        return self._summed(difference[:, self._components] ** 2)

    def by_component(self, mean: Array) -> Array:
        """The MSE of every component, the unscored ones too."""
        squares = self._wrapped(mean[self._indices] - self._values) ** 2
        known = ~np.isnan(self._values)
        return np.where(known, squares, 0).sum(axis=0) / known.sum(axis=0)

    def tallies(self, belief: Belief) -> Array:
        """(3, test sequences, components): values, their squared errors, and those in the band."""
        truth, scored = self._scored(belief)
        inside = covered(truth, scored)
        parts = 1, squared_error(truth, scored), np.nan if inside is None else inside
        tallies = np.zeros((3, self._sequences, truth.shape[1]))
        for tally, part in zip(tallies, parts, strict=True):
            np.add.at(tally, self._sequence, np.where(self._known, part, 0))
        return tallies

    def constant_mse(self) -> float:
        """The error of always answering the training mean."""
        difference = self._wrapped(self._training_mean - self._values)
        return float(self._summed(difference[:, self._components] ** 2).sum())

    def _scored(self, belief: Belief) -> tuple[Array, Belief]:
        """The part that counts, with each true angle on the turn nearest to its estimate."""
        parts = {k: part[self._indices] for k, part in belief.arrays().items()}
        truth = self._values
        if self._periods.any():
            truth = parts["mean"] + self._wrapped(truth - parts["mean"])
        scored = Belief(**{k: part[:, self._components] for k, part in parts.items()})
        if scored.covariance is not None:
            scored = replace(scored, covariance=scored.covariance[..., self._components])
        return truth[:, self._components], scored

    def _to_geometric_mean(self, values: Array) -> Array:
        """Reweighted, so that their mean is the geometric mean of the components' means.

        A state then counts by its relative error, whatever its unit, range and number of rows.
        """
        counts = self._known.sum(axis=0)
        sums = np.where(self._known, values + EXACT, 0).sum(axis=0)
        mean = np.exp(np.mean(np.log(sums[counts > 0] / counts[counts > 0])))
        return (
            (values + EXACT) / np.where(counts, sums, 1) * mean * self._count / np.sum(counts > 0)
        )

    def _summed(self, values: Array) -> Array:
        rows = np.where(self._known, values, 0).sum(axis=1)
        return np.add.reduceat(rows, self._edges) / self._count

    def _wrapped(self, difference: Array) -> Array:
        return wrapped(difference, self._periods)

    def _seasonal_naive_error(self, split: Split, training: Array) -> Array:
        """MASE's divisor: the mean change over the calendar's shortest season, or else one row."""
        if self._true_states:  # truth may be sparse, so from each value to the next
            return self._mean_change(split, training)
        positions = split.training.positions()
        errors = np.full(training.shape[1], np.nan)
        for lag in (max(1, round(min(split.training.calendar, default=1))), 1):
            rows = np.flatnonzero(positions >= lag)
            found = _column_means(np.abs(self._wrapped(training[rows] - training[rows - lag])))
            errors = np.where(np.isnan(errors) & (found > 0), found, errors)
        return errors

    def _mean_change(self, split: Split, training: Array) -> Array:
        previous = latest_row(training, lag=1)
        changes = self._wrapped(training - np.take_along_axis(training, previous, axis=0))
        first = np.arange(len(training)) - split.training.positions()
        found = _column_means(np.where(previous >= first[:, None], np.abs(changes), np.nan))
        return np.where(found > 0, found, np.nan)


def _periods(model: Model | None, target: Target, size: int) -> Array:
    """A full turn for each component that is an angle, and zero for the others."""
    periods: Sequence[float] = ()
    if model is not None:
        periods = trace(model).state_periods if target == "state" else trace(model).periods
    return np.array(periods) if len(periods) == size else np.zeros(size)


def block_edges(units: int) -> NDArray[np.int64]:
    count = min(units, BLOCKS)
    return np.arange(count + 1) * units // max(count, 1)


def _column_means(values: Array) -> Array:
    return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)
