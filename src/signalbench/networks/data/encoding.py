"""From a series to features, and from a network's outputs back to the target's units.

A network estimates (target - anchor - offset) / scale. The anchor is the running level of the
columns that have one, so that the network's inputs and outputs both stay in range.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.networks.data.filling import Filler
from signalbench.networks.data.memory import delay_line, gamma_memory
from signalbench.networks.data.scaling import Column, delayed

FEWEST_LAGS, USUAL_LAGS = 8, 16


@dataclass(frozen=True)
class Encoded:
    """A series as it is known `horizon` rows before each row; its inputs are known in time."""

    features: Array  # (steps, count)
    levels: Array  # (steps, observed): where the scaling alone expects the observations
    slopes: Array  # (steps, observed)
    unseen: NDArray[np.bool_]  # (steps, observed): nothing has been observed yet
    staleness: Array  # (steps, observed): the factor by which a gap raises the variance

    def windows(self, taps: int, gamma: float, both_ways: bool) -> torch.Tensor:
        """With `both_ways`, a window of the rows to come lies beside that of the past ones."""

        def remember(rows: torch.Tensor) -> torch.Tensor:
            return delay_line(rows, taps) if gamma == 1 else gamma_memory(rows, taps, gamma)

        rows = torch.from_numpy(self.features).float()
        if both_ways:
            return torch.cat([remember(rows), remember(rows.flip(0)).flip(0)], dim=2)
        return remember(rows)


@dataclass(frozen=True)
class Encoder:
    """The scaling and gap filling of each observed column, and then of each input."""

    columns: tuple[Column, ...]
    fillers: tuple[Filler, ...]
    flagged: NDArray[np.bool_]  # the columns with gaps in training, which the network is told of

    @classmethod
    def fit(cls, observations: Array, inputs: Array, scaling: str) -> Self:
        table = np.hstack([observations, inputs]).T
        if scaling == "none":
            count = len(table)
            return cls((Column(),) * count, (Filler(np.zeros(0)),) * count, np.zeros(count, bool))
        if (np.isfinite(table).sum(axis=1) < 2).any():
            raise InputError("a column has fewer than two values in the training rows")
        columns = tuple(Column.fit(values[~np.isnan(values)], scaling) for values in table)
        fillers = tuple(map(Filler.fit, table, (column.drifts for column in columns)))
        return cls(columns, fillers, np.isnan(table).sum(axis=1) > 0)

    def lags(self, steps: int, observed: int, is_observed: bool) -> int:
        """Enough for the autoregressions that fill the gaps, so that a season fits in.

        Each further lag adds noise. But autoregressions say nothing of how far back a nonlinear
        effect or an input's reaches, nor of what a hidden state needs, so those get a margin.
        """
        if not is_observed:
            return min(USUAL_LAGS, 1 + steps // 10)
        needed = 1 + max(len(filler.coefficients) for filler in self.fillers[:observed])
        ample = USUAL_LAGS if len(self.fillers) > observed else max(2 * needed, FEWEST_LAGS)
        return max(needed, min(ample, USUAL_LAGS, steps // 10))

    def encode(self, observations: Array, inputs: Array, horizon: int) -> Encoded:
        observed = observations.shape[1]
        features, levels, slopes, unseen, staleness = [], [], [], [], []
        for index, values in enumerate(np.hstack([observations, inputs]).T):
            column, filler, missing = self.columns[index], self.fillers[index], np.isnan(values)
            reading = column.read(values, filler, is_input=index >= observed)
            own = reading.features
            if self.flagged[index]:
                own = np.column_stack([own, missing])
            features.append(delayed(own, horizon if index < observed else 0))
            if index < observed:
                climb = (1 + (horizon - 1) * column.gain) * reading.slope
                levels.append(delayed(reading.level + climb, horizon, column.centre))
                slopes.append(delayed(reading.slope, horizon))
                unseen.append(delayed(np.cumsum(~missing), horizon) == 0)
                staleness.append(delayed(_staleness(missing, filler, horizon), horizon, 1.0))
        return Encoded(*map(np.column_stack, (features, levels, slopes, unseen, staleness)))


def _staleness(missing: NDArray[np.bool_], filler: Filler, horizon: int) -> Array:
    rows = np.arange(len(missing))
    gap = rows - np.maximum.accumulate(np.where(missing, 0, rows))
    ahead = max(horizon, 1)
    growth = filler.growth(ahead + gap.max())[ahead - 1 :]
    return growth[gap] / growth[0]


@dataclass(frozen=True)
class Decoder:
    """The units of one task's target."""

    loadings: Array  # (2 observed, outputs): from the levels and slopes to the anchor
    offset: Array  # (outputs,)
    scale: Array  # (outputs,)

    @classmethod
    def plain(cls, observed: int, outputs: int) -> Self:
        return cls(np.zeros((2 * observed, outputs)), np.zeros(outputs), np.ones(outputs))

    @classmethod
    def fit(cls, encoded: Encoded, truth: Array, is_observed: bool) -> Self:
        known = np.hstack([encoded.levels, encoded.slopes])
        loadings = np.eye(known.shape[1], truth.shape[1])
        offset, scale = np.zeros((2, truth.shape[1]))
        for index, values in enumerate(truth.T):
            rows = ~np.isnan(values)
            if not rows.any():
                raise InputError("a column of states has no value in the training rows")
            seen = rows & ~encoded.unseen.all(axis=1)
            if is_observed:
                seen = rows & ~encoded.unseen[:, index]
            rows = seen if seen.any() else rows
            if not is_observed:
                loadings[:, index] = _loadings(known[rows], values[rows])
            remainder = values[rows] - known[rows] @ loadings[:, index]
            offset[index] = remainder.mean()
            scale[index] = max(remainder.std(), 1e-14 * (np.abs(values[rows]).max() or 1.0))
        return cls(loadings, offset, scale)

    def targets(self, encoded: Encoded, truth: Array) -> torch.Tensor:
        scaled = (truth - self._anchor(encoded)) / self.scale
        # Before a column's first value its level is a guess, and may be off by any amount.
        guessed = encoded.unseen @ (self.loadings[: encoded.unseen.shape[1]] != 0)
        return torch.from_numpy(np.where(guessed, np.nan, scaled)).float()

    def estimates(self, encoded: Encoded, outputs: torch.Tensor) -> Array:
        return self._anchor(encoded) + self.scale * outputs.double().numpy()

    def _anchor(self, encoded: Encoded) -> Array:
        return self.offset + np.hstack([encoded.levels, encoded.slopes]) @ self.loadings


def _loadings(known: Array, state: Array) -> Array:
    """Least squares, or just one level where that does as well.

    A fitted 0.999 for a true 1 would matter once a drifting series has strayed far enough.
    """
    loadings, varies = np.zeros(known.shape[1]), np.ptp(known, axis=0) > 0
    if not varies.any():
        return loadings
    spread = known[:, varies].std(axis=0)
    standard = (known[:, varies] - known[:, varies].mean(axis=0)) / spread
    loadings[varies] = np.linalg.lstsq(standard, state - state.mean(), rcond=1e-6)[0] / spread
    alone = np.where(varies, (state[:, None] - known).var(axis=0), np.inf)
    if alone.min() <= 1.1 * (state - known @ loadings).var():
        return np.eye(len(loadings))[alone.argmin()]
    return loadings
