"""From a series to the features that a network reads, and the levels that it corrects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.errors import InputError
from signalbench.networks.aids.observer import Observed, Observer
from signalbench.networks.aids.readings import Conversion, Ranks
from signalbench.networks.memory import delay_line, gamma_memory
from signalbench.preparation.angles import is_angle, unwrapped
from signalbench.preparation.imputation import Imputer
from signalbench.preparation.levels import Tracker
from signalbench.preparation.sampling import MOST_SEQUENCES, on_own_scale, spread_over, unseen_rows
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
FURTHER_DECAYS, DEEPEST_FALL = 4, 1e-6  # a transform holds for so many more like the training rows'
LONGEST_RESPONSE = 4096  # rows of a gap, past which its variance goes on growing in a line
START_DECAY = 0.85  # of the feature that tells how lately the sequence began

Steer = Callable[[Array], Array]  # from a row's features to corrections, (sequences, states)


@dataclass(frozen=True)
class Encoded:
    """A sequence as it is known `horizon` rows before each row; its inputs are known in time.

    From `levels` on, they are (steps, observed) on the transformed scale. With an observer they are
    (steps, states), or (steps, sequences, states).
    """

    features: Array  # (steps, streams, count), with a stream for each site of each sequence
    positions: NDArray[np.intp]  # of the rows in their sequence
    levels: Array  # where the preprocessing alone expects them
    slopes: Array
    units: Array  # one, or for a pooled series its own running scale
    unseen: NDArray[np.bool_]  # there has been nothing to set the level by
    inflation: Array  # the factor by which a gap raises the variance
    news: Array  # what each row brought: the columns' own features, or the observer's innovations

    def windows(self, taps: int, gamma: float, both_ways: bool, memory: Memory) -> torch.Tensor:
        """With `both_ways`, a window of the rows to come lies beside that of the past ones."""

        def remember(rows: Array, memory: Memory) -> torch.Tensor:
            if gamma == 1:
                return delay_line(rows, taps, memory)
            return gamma_memory(rows, taps, gamma, memory)

        past = remember(self.features, memory)
        if both_ways:
            return torch.cat([past, remember(self.features[::-1], Memory()).flip(0)], dim=-1)
        return past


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
            grows = np.median([max(k, 1 / k) for k in map(_growth, present)]) > LEAST_GROWTH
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

    def transformed(self, values: Array, memory: Memory) -> Array:
        """On the scale on which it is predicted."""
        return unwrapped(values, memory) if self.unwraps else self.transform.forward(values)

    def input_features(self, values: Array, memory: Memory) -> Array:
        scaled = self.scaling.apply(values, self.imputer, True, memory)
        return self._flagged(scaled.features, values)

    def encode(self, values: Array, horizon: int, memory: Memory) -> tuple[Array, ...]:
        """An observed column's features, and its part of the later fields of `Encoded`."""

        def late(name: str, part: Array, first: float = 0.0) -> Array:
            return memory["late"][name].delayed(part, horizon, first) if horizon else part

        values, tracker = self.transformed(values, memory["turns"]), self.scaling.tracker
        remainder, seasonal = adjusted(values, self.seasons, horizon, memory["seasons"])
        scaled = self.scaling.apply(remainder, self.imputer, False, memory["scaled"])
        ahead = scaled.level + tracker.climb(scaled.slope, horizon)
        levels = late("levels", ahead, tracker.centre) + seasonal
        seen = np.arange(len(values)) >= unseen_rows(remainder, memory["seen"])
        unseen, units = late("seen", seen.astype(float)) == 0, late("units", scaled.unit, 1.0)
        if self.seasons:  # until a whole cycle is in, the last value stands in
            plain = replace(self.scaling, tracker=Tracker(tracker.centre, gain=1.0))
            latest = plain.apply(values, Imputer(), False, memory["latest"])
            levels = np.where(unseen, late("last", latest.level, tracker.centre), levels)
            units = np.where(unseen, late("last_unit", latest.unit, 1.0), units)
        gap = np.minimum(memory["gap"].age(values), memory.rows(len(values)))
        return (
            late("features", self._flagged(scaled.features, values)),
            levels,
            late("slopes", scaled.slope),
            units,
            unseen,
            late("inflation", grown(self.growth(gap.max(), horizon), gap), 1.0),
        )

    def growth(self, longest: int, horizon: int) -> Array:
        """The factor by which the variance rises, after gaps of up to so many rows."""
        if not longest:
            return np.ones(1)
        ahead = max(horizon, 1)
        response = self.imputer.impulse_response(ahead + min(longest, LONGEST_RESPONSE))
        for season in self.seasons:
            response = season.restored(response)
        growth = np.cumsum(response**2)[ahead - 1 :]
        return growth / growth[0]

    def _flagged(self, features: Array, values: Array) -> Array:
        return np.column_stack([features, np.isnan(values)]) if self.flags_gaps else features


@dataclass(frozen=True)
class Encoder:
    """Either each column has its own steps, or an observer reads them all."""

    columns: tuple[ColumnEncoder, ...] = ()  # of each observed column, and then of each input
    conversion: Conversion | None = None
    marks_start: bool = False  # with many sequences, the network is told of their first rows
    observer: Observer | None = None
    ranks: Ranks | None = None
    usual_step: float = 0.0  # if not zero, the time since the last row is one more input

    def with_columns(self, series: Series, predicts: bool, scaling: str, pooled: bool) -> Self:
        """Fitted to a series that is already `read`. `predicts` is whether it is the target."""
        observed = series.observations.shape[1]
        if scaling == "none":
            return replace(self, columns=(ColumnEncoder(),) * (observed + series.inputs.shape[1]))
        if scaling == "auto" and observed > MOST_NARROW_COLUMNS:
            scaling = "wide"
        columns = []
        for index, values in enumerate(np.hstack([series.observations, series.inputs]).T):
            if np.isfinite(values).sum() < 2:
                raise InputError("a column has fewer than two values in the training rows")
            sequences = [values[rows] for rows in series.slices()]
            if index < observed and predicts:
                column = ColumnEncoder.fit_predicted(sequences, series.calendar, scaling, pooled)
            else:
                column = ColumnEncoder.fit(sequences, scaling)
            columns.append(replace(column, flags_gaps=bool(np.isnan(values).any())))
        return replace(self, columns=tuple(columns))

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

    def aids(self) -> list[str]:
        """In words, what the network is given beyond standardised columns."""
        trackers = [column.scaling.tracker for column in self.columns]
        periods = sorted({season.period for column in self.columns for season in column.seasons})
        aids = {
            "a running level": any(one.gain for one in trackers),
            "a running slope": any(one.slope_gain or one.is_line for one in trackers),
            **{f"a season of {period} rows": True for period in periods},
            "a power transform": any(column.transform.power != 1 for column in self.columns),
            "unwrapped angles": any(column.unwraps for column in self.columns),
            "converted measurements": self.conversion,
            "the readings' ranks": self.ranks,
            "an observer to correct": self.observer,
            "weights shared around a ring": self.observer and self.observer.sites > 1,
        }
        return [name for name, given in aids.items() if given]

    def read(self, observations: Array, inputs: Array, dt: Array) -> tuple[Array, Array]:
        """The readings once converted, and the inputs with any time step, which may be NaN."""
        if self.usual_step:
            inputs = np.concatenate([inputs, np.nan_to_num(dt, nan=self.usual_step)[..., None]], -1)
        return self.conversion.converted(observations) if self.conversion else observations, inputs

    def encode(
        self,
        sequence: Series,
        horizon: int,
        memory: Memory | None = None,
        steer: Steer | None = None,
    ) -> Encoded:
        memory = memory or Memory()
        rows = memory.rows(len(sequence))
        dt = times = rows.astype(float) if sequence.times is None else sequence.times
        if self.usual_step:
            dt = times - memory["time"].delayed(times, 1, np.nan)
        y, inputs = self.read(sequence.observations, sequence.inputs, dt)
        if self.observer:
            side_by_side = self.observe(y[:, None], inputs[:, None], horizon, memory, steer)
            features, _, *rest = vars(side_by_side).values()
            return Encoded(features, rows, *(part[:, 0] for part in rest))
        observed = enumerate(zip(self.columns, y.T, strict=False))
        parts = [column.encode(values, horizon, memory[k]) for k, (column, values) in observed]
        own, *rest = zip(*parts, strict=True)
        known = enumerate(zip(self.columns[y.shape[1] :], inputs.T, strict=True), y.shape[1])
        own += tuple(column.input_features(values, memory[k]) for k, (column, values) in known)
        news = np.column_stack(own)
        features = np.concatenate([news[:, None], self._further(y, 1, rows, horizon, memory)], 2)
        levels, slopes, units, unseen, inflation = map(np.column_stack, rest)
        return Encoded(features, rows, levels, slopes, units, unseen, inflation, news)

    def observe(
        self, y: Array, inputs: Array, horizon: int, memory: Memory, steer: Steer | None = None
    ) -> Encoded:
        """Sequences that are already `read`, side by side, through the observer."""
        observer = self.observer
        assert observer is not None
        (n, m), rows = observer.sizes, memory["rows"].rows(len(y))

        def late(name: str, part: Array) -> Array:
            return memory["late"][name].delayed(part, horizon) if horizon else part

        inputs = memory["inputs"].carry_forward(inputs, observer.centre[n + m :])
        ages, streams = memory["ages"].age(y).astype(float), y.shape[1] * observer.sites
        further = self._further(y, streams, rows, horizon, memory)

        def features(own: Array, further: Array) -> Array:
            return np.concatenate([own.reshape(len(own), streams, -1), further], axis=2)

        def correct(t: int, row: Observed) -> Array:
            assert steer is not None
            return steer(features(observer.features(row, ages[t : t + 1], row), further[t : t + 1]))

        found = observer.run(y, inputs, memory["observer"], correct if steer else None)
        x, start = found.estimates, observer.start[:n]
        for step in range(horizon):
            moved = observer.moved(memory["ahead"][step].delayed(x, 1, start), found.rows)
            x = np.where(rows[:, None, None] > 0, moved, start)
        past = Observed(*(late(name, part) for name, part in found._asdict().items()))
        own = observer.features(past, late("ages", ages), found._replace(estimates=x))
        inflation = _gap_inflation(observer, ages.max(axis=2).astype(int), horizon, memory["gaps"])
        seen = np.isfinite(y).max(axis=2, keepdims=True)
        readings = memory["readings"].discounted_sum(seen.astype(float))
        news = found.rows[..., n : n + m] / np.sqrt(inflation.max(axis=2, keepdims=True))
        return Encoded(
            features(own, further),
            rows[:, None],
            x,
            np.zeros_like(x),
            np.ones_like(x),
            np.broadcast_to(late("readings", readings) <= observer.settling, x.shape),
            1 + late("excess", inflation - 1),
            np.where(np.isnan(y) | (readings <= observer.settling), np.nan, news),
        )

    def transformed(self, sequence: Series, memory: Memory | None = None) -> Array:
        kept, pairs = memory or Memory(), zip(self.columns, sequence.observations.T, strict=False)
        return np.column_stack([one.transformed(y, kept[k]) for k, (one, y) in enumerate(pairs)])

    def _further(
        self, y: Array, streams: int, rows: NDArray[np.intp], horizon: int, memory: Memory
    ) -> Array:
        """The features that either kind of encoder may add."""
        shape = len(y), streams
        parts = [np.zeros((*shape, 0))]
        if self.marks_start:
            lately = START_DECAY ** rows.clip(max=100)
            parts.append(np.broadcast_to(lately[:, None, None], (*shape, 1)))
        if self.ranks:
            ranks = memory["ranks"].delayed(self.ranks.features(y), horizon)
            parts.append(ranks.reshape(*shape, -1))
        return np.concatenate(parts, axis=2)


def grown(growth: Array, ages: NDArray[np.intp]) -> Array:
    """The entries for these ages, and past the last one in proportion to the age."""
    last = len(growth) - 1
    beyond = np.maximum(ages / max(last, 1), 1)
    return growth[np.minimum(ages, last)] * beyond.reshape(ages.shape + (1,) * (growth.ndim - 1))


def _gap_inflation(
    observer: Observer, ages: NDArray[np.intp], horizon: int, memory: Memory
) -> Array:
    """The factor on the variance in a gap, and after it while the error that it left dies away."""
    growth, recovery = observer.growth, observer.recovery
    excess = grown(growth, ages + horizon) / grown(growth, np.array(horizon)) - 1
    ended = ages < memory["ages"].delayed(ages.astype(float), 1)
    left = ended[..., None] * memory["excess"].delayed(excess, 1)
    return 1 + excess + memory["left"].discounted_sum(recovery * left, recovery)


def _growth(values: Array) -> float:
    """The median of its last quarter over that of its first; 1 unless it is positive."""
    values = values[~np.isnan(values)]
    if len(values) < 4 or values.min() <= 0:
        return 1.0
    first, *_, last = map(np.median, np.array_split(values, 4))
    return float(last / first)


def _fit_transform(sequences: Sequence[Array], periods: Sequence[int]) -> BoxCox:
    """With the middle one of the sequences' own powers, and room for a decay to go on."""
    values = np.concatenate(sequences)
    if not np.nanmin(values) > 0:
        return BoxCox()
    sample = spread_over(sequences, SEARCHED_SEQUENCES)
    powers = sorted(BoxCox.fit(one, periods).power for one in sample)
    transform = BoxCox.fit(values, periods, powers[len(powers) // 2])
    fall = np.clip(np.median([_growth(one) for one in sample]) ** FURTHER_DECAYS, DEEPEST_FALL, 1)
    return replace(transform, knee=transform.knee * float(fall))
