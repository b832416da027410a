"""From a series to the features that a network reads, and the levels that it corrects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.gaps import delayed
from signalbench.core.series import Series
from signalbench.errors import InputError
from signalbench.networks.memory import delay_line, gamma_memory
from signalbench.preparation.angles import is_angle, unwrapped
from signalbench.preparation.imputation import Imputer
from signalbench.preparation.levels import Tracker
from signalbench.preparation.polar import Polar, find_polar
from signalbench.preparation.sampling import MOST_SEQUENCES, on_own_scale, spread_over
from signalbench.preparation.scaling import ColumnScaling
from signalbench.preparation.seasons import (
    LEAST_LEVEL_GAIN,
    SEARCHED_SEQUENCES,
    Season,
    adjusted,
    candidate_periods,
    fit_seasons,
)
from signalbench.preparation.transform import BoxCox

FEWEST_LAGS, USUAL_LAGS = 8, 16
# More observed columns than this cannot all pass through a small hidden layer, so each that is at
# all persistent gets a level, and the network has only to correct it.
MOST_NARROW_COLUMNS = 8
# A column with no season may be transformed only if it grows or decays by this factor: the
# logarithm of a spiky, steady one would raise its squared error.
LEAST_GROWTH = 4.0
NOMINAL_PERIOD = 4  # the rows in which its level and spread are then measured
START_DECAY = 0.85  # of the feature that tells how lately the sequence began


@dataclass(frozen=True)
class Encoded:
    """One sequence as it is known `horizon` rows before each row; its inputs are known in time.

    All but the features are (steps, observed), on the transformed scale.
    """

    features: Array  # (steps, count)
    levels: Array  # where the preprocessing alone expects the observations
    slopes: Array
    units: Array  # one, or for a pooled series its own running scale
    unseen: NDArray[np.bool_]  # there has been nothing to set the level by
    inflation: Array  # the factor by which a gap raises the variance

    def windows(self, taps: int, gamma: float, both_ways: bool) -> torch.Tensor:
        """With `both_ways`, a window of the rows to come lies beside that of the past ones."""

        def remember(rows: torch.Tensor) -> torch.Tensor:
            return delay_line(rows, taps) if gamma == 1 else gamma_memory(rows, taps, gamma)

        rows = torch.from_numpy(self.features).float()
        if both_ways:
            return torch.cat([remember(rows), remember(rows.flip(0)).flip(0)], dim=2)
        return remember(rows)


@dataclass(frozen=True)
class ColumnEncoder:
    """One column's steps, in order: transform, seasonal adjustment, gap filling and scaling."""

    transform: BoxCox = field(default_factory=BoxCox)
    seasons: tuple[Season, ...] = ()
    imputer: Imputer = field(default_factory=Imputer)
    scaling: ColumnScaling = field(default_factory=ColumnScaling)
    flags_gaps: bool = False  # it had gaps in training, so the network is told of them
    unwraps: bool = False  # it is an angle

    @classmethod
    def fit(cls, sequences: Sequence[Array], scaling: str) -> Self:
        """For a column that is only read."""
        scaled = ColumnScaling.fit(sequences, scaling)
        return cls(imputer=Imputer.fit(sequences, scaled.tracker.drifts), scaling=scaled)

    @classmethod
    def fit_predicted(
        cls, sequences: Sequence[Array], calendar: Sequence[float], scaling: str, pooled: bool
    ) -> Self:
        """For a column that is also predicted."""
        if scaling == "standard":
            return cls.fit(sequences, scaling)
        if not pooled and is_angle(sequences):  # whose unwrapped values may lie on any turn
            return replace(cls.fit([unwrapped(one) for one in sequences], "level"), unwraps=True)

        def transformed(transform: BoxCox) -> list[Array]:
            return [on_own_scale(x) if pooled else x for x in map(transform.forward, sequences)]

        present = [one for one in sequences if not np.isnan(one).all()]
        periods = candidate_periods(present, calendar)
        transform = _fit_transform(present, periods)
        seasons = fit_seasons(spread_over(transformed(transform), MOST_SEQUENCES), periods)
        if not seasons:
            grows = np.median([_growth(one) for one in present]) > LEAST_GROWTH
            transform = _fit_transform(present, [NOMINAL_PERIOD]) if grows else BoxCox()
        remainders = [adjusted(one, seasons)[0] for one in transformed(transform)]
        scaling = "level" if seasons or pooled else scaling
        scaled = ColumnScaling.fit(
            remainders, scaling, not pooled, LEAST_LEVEL_GAIN if seasons else 0.0
        )
        imputer = Imputer.fit(remainders, scaled.tracker.drifts)
        if pooled:  # keep only what holds on any scale
            seasons = tuple(replace(season, limit=np.inf) for season in seasons)
            imputer, scaled = replace(imputer, mean=0.0), replace(scaled, pooled=True)
        return cls(transform, seasons, imputer, scaled)

    def transformed(self, values: Array) -> Array:
        """One sequence, on the scale on which it is predicted."""
        return unwrapped(values) if self.unwraps else self.transform.forward(values)

    def input_features(self, values: Array) -> Array:
        return self._flagged(self.scaling.apply(values, self.imputer, True).features, values)

    def encode(self, values: Array, horizon: int) -> tuple[Array, ...]:
        """An observed column's part of each field of `Encoded`."""
        values, tracker = self.transformed(values), self.scaling.tracker
        remainder, seasonal = adjusted(values, self.seasons, horizon)
        scaled = self.scaling.apply(remainder, self.imputer, False)
        ahead = scaled.level + tracker.climb(scaled.slope, horizon)
        levels = delayed(ahead, horizon, tracker.centre) + seasonal
        unseen = delayed(np.cumsum(~np.isnan(remainder)), horizon) == 0
        units = delayed(scaled.unit, horizon, 1.0)
        if self.seasons:  # until a whole cycle is in, the last value stands in
            plain = replace(self.scaling, tracker=Tracker(tracker.centre, gain=1.0))
            latest = plain.apply(values, Imputer(), False)
            levels = np.where(unseen, delayed(latest.level, horizon, tracker.centre), levels)
            units = np.where(unseen, delayed(latest.unit, horizon, 1.0), units)
        return (
            delayed(self._flagged(scaled.features, values), horizon),
            levels,
            delayed(scaled.slope, horizon),
            units,
            unseen,
            delayed(self._inflation(np.isnan(values), max(horizon, 1)), horizon, 1.0),
        )

    def _flagged(self, features: Array, values: Array) -> Array:
        return np.column_stack([features, np.isnan(values)]) if self.flags_gaps else features

    def _inflation(self, missing: NDArray[np.bool_], ahead: int) -> Array:
        rows = np.arange(len(missing))
        if not missing.any():
            return np.ones(len(rows))
        gap = rows - np.maximum.accumulate(np.where(missing, 0, rows))
        response = self.imputer.impulse_response(ahead + gap.max())
        for season in self.seasons:
            response = season.restored(response)
        growth = np.cumsum(response**2)[ahead - 1 :]
        return growth[gap] / growth[0]


@dataclass(frozen=True)
class Encoder:
    columns: tuple[ColumnEncoder, ...]  # of each observed column, and then of each input
    polar: Polar | None = None
    marks_start: bool = False  # with many sequences, the network is told of their first rows

    @classmethod
    def fit(cls, series: Series, states: Array | None, scaling: str, pooled: bool = False) -> Self:
        observed = series.observations.shape[1]
        if scaling == "none":
            return cls((ColumnEncoder(),) * (observed + series.inputs.shape[1]))
        polar = None if states is None else find_polar(series.observations, states)
        observations = polar.converted(series.observations) if polar else series.observations
        if scaling == "auto" and observed > MOST_NARROW_COLUMNS:
            scaling = "wide"
        columns = []
        for index, values in enumerate(np.hstack([observations, series.inputs]).T):
            if np.isfinite(values).sum() < 2:
                raise InputError("a column has fewer than two values in the training rows")
            sequences = [values[rows] for rows in series.slices()]
            if index < observed and states is None:
                column = ColumnEncoder.fit_predicted(sequences, series.calendar, scaling, pooled)
            else:
                column = ColumnEncoder.fit(sequences, scaling)
            columns.append(replace(column, flags_gaps=bool(np.isnan(values).any())))
        return cls(tuple(columns), polar, marks_start=len(series.starts) > 1)

    def lags(self, steps: int, observed: int, predicts_observations: bool) -> int:
        """Enough for the autoregressions that fill the gaps.

        Each further lag adds noise. But autoregressions say nothing of how far back a nonlinear
        effect or an input's reaches, nor of what a hidden state needs, so those get a margin.
        """
        if not predicts_observations:
            return min(USUAL_LAGS, 1 + steps // 10)
        needed = 1 + max(len(column.imputer.coefficients) for column in self.columns[:observed])
        ample = USUAL_LAGS if len(self.columns) > observed else max(2 * needed, FEWEST_LAGS)
        return max(needed, min(ample, USUAL_LAGS, steps // 10))

    def encode(self, sequence: Series, horizon: int) -> Encoded:
        observations = sequence.observations
        if self.polar:
            observations = self.polar.converted(observations)
        observed = zip(self.columns, observations.T, strict=False)
        features, *rest = zip(*(c.encode(values, horizon) for c, values in observed), strict=True)
        inputs = zip(self.columns[observations.shape[1] :], sequence.inputs.T, strict=True)
        features += tuple(column.input_features(values) for column, values in inputs)
        if self.marks_start:
            features += (START_DECAY ** np.minimum(np.arange(len(sequence)), 100),)
        return Encoded(*map(np.column_stack, (features, *rest)))

    def transformed(self, sequence: Series) -> Array:
        pairs = zip(self.columns, sequence.observations.T, strict=False)
        return np.column_stack([column.transformed(values) for column, values in pairs])


def _growth(values: Array) -> float:
    """The factor between the medians of its first and last quarters; 1 unless it is positive."""
    values = values[~np.isnan(values)]
    if len(values) < 4 or values.min() <= 0:
        return 1.0
    first, *_, last = map(np.median, np.array_split(values, 4))
    return float(max(first / last, last / first))


def _fit_transform(sequences: Sequence[Array], periods: Sequence[int]) -> BoxCox:
    """With the middle one of the powers that the sequences would choose."""
    values = np.concatenate(sequences)
    if not np.nanmin(values) > 0:
        return BoxCox()
    sample = spread_over(sequences, SEARCHED_SEQUENCES)
    powers = sorted(BoxCox.fit(one, periods).power for one in sample)
    return BoxCox.fit(values, periods, powers[len(powers) // 2])
