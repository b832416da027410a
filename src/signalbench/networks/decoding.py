"""From a network's outputs to the target's units.

A network estimates (target - anchor) / scale. The anchor is a linear function of the running levels
and slopes, so that the outputs stay in range however far the series strays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from signalbench.core.arrays import Array
from signalbench.networks.encoding import Encoded

OPENING_ROWS = 30  # of many sequences, each of so many first rows may have its own anchor and scale
FEWEST_SEQUENCES = 30  # for those
ROWS_PER_LOADING = 10
WIDEST_POOLED = 10.0  # a pooled target, in units that few rows may have set far too small


@dataclass(frozen=True)
class Decoder:
    """Each array starts with an axis of positions in a sequence; its last serves all later rows."""

    loadings: Array  # (positions, 2 observed, outputs): from the levels and slopes to the anchor
    offset: Array  # (positions, outputs)
    scale: Array  # (positions, outputs)
    pooled: bool = False  # the offset and scale are in each series' own running unit

    @classmethod
    def plain(cls, observed: int, outputs: int) -> Self:
        shape = (1, outputs)
        return cls(np.zeros((1, 2 * observed, outputs)), np.zeros(shape), np.ones(shape))

    @classmethod
    def for_pooled(cls, observed: int) -> Self:
        shape = (1, observed)
        return cls(np.eye(2 * observed, observed)[None], np.zeros(shape), np.ones(shape), True)

    @classmethod
    def for_observer(cls, error: Array) -> Self:
        """Its estimates are the anchors, and its root mean square `error` is the scale."""
        return cls(np.eye(2 * len(error), len(error))[None], 0 * error[None], error[None])

    @classmethod
    def fit(cls, sequences: Sequence[Encoded], truth: Array, is_observed: bool) -> Self:
        known = np.vstack([np.hstack([one.levels, one.slopes]) for one in sequences])
        unseen = np.vstack([one.unseen for one in sequences])
        lengths = [len(one.levels) for one in sequences]
        settles = len(lengths) >= FEWEST_SEQUENCES and np.ptp(known, axis=0).any()  # as levels do
        opening = min(OPENING_ROWS, min(lengths) // 2) if settles else 0
        positions = np.concatenate([np.minimum(np.arange(n), opening) for n in lengths])
        loadings = np.zeros((opening + 1, known.shape[1], truth.shape[1]))
        offset, scale = np.zeros((2, opening + 1, truth.shape[1]))
        for index, values in enumerate(truth.T):
            present = ~np.isnan(values)
            seen = present & ~(unseen[:, index] if is_observed else unseen.all(axis=1))
            later = next(r for r in (seen & (positions == opening), seen, present) if r.any())
            usual = np.eye(known.shape[1])[index] if is_observed else None
            usual = _loadings(known[later], values[later]) if usual is None else usual
            least_scale = 1e-14 * (np.abs(values[later]).max() or 1.0)
            settled = _Anchor.fit(known[later], values[later], usual, least_scale)
            for position in range(opening + 1):
                rows, anchor = present & (positions == position), settled
                if position < opening and rows.sum() >= FEWEST_SEQUENCES // 2:
                    anchor = settled.or_own(known[rows], values[rows], least_scale)
                at = position, ..., index
                loadings[at], offset[at], scale[at] = anchor
        return cls(loadings, offset, scale)

    @property
    def knows_opening(self) -> bool:
        """Whether even a sequence's first row has an anchor and scale that were fitted for it."""
        return len(self.scale) > 1

    def targets(self, encoded: Encoded, truth: Array) -> torch.Tensor:
        scaled = (truth - self._anchors(encoded)) / self.scales(encoded)
        if self.pooled:
            scaled = scaled.clip(-WIDEST_POOLED, WIDEST_POOLED)
        # Before a column's first value its level is a guess, and may be off by any amount.
        guessed = encoded.unseen @ (self.loadings[-1, : encoded.unseen.shape[-1]] != 0)
        return torch.from_numpy(np.where(guessed, np.nan, scaled)).float()

    def estimates(self, encoded: Encoded, outputs: torch.Tensor) -> Array:
        return self._anchors(encoded) + self.scales(encoded) * outputs.double().numpy()

    def scales(self, encoded: Encoded) -> Array:
        scales = self.scale[np.minimum(encoded.positions, len(self.scale) - 1)]
        return scales * encoded.units if self.pooled else scales

    def _anchors(self, encoded: Encoded) -> Array:
        known = np.concatenate([encoded.levels, encoded.slopes], axis=-1)
        anchors = self.offset[-1] + known @ self.loadings[-1]
        if len(first := encoded.positions[encoded.positions < len(self.scale) - 1]):
            own = np.einsum("tk,tko->to", known[: len(first)], self.loadings[first])
            anchors[: len(first)] = self.offset[first] + own
        return anchors


class _Anchor(NamedTuple):
    """One target's part of a `Decoder`, at one position."""

    loadings: Array
    offset: float
    scale: float

    @classmethod
    def fit(cls, known: Array, values: Array, loadings: Array, least_scale: float) -> "_Anchor":
        remainder = values - known @ loadings
        return cls(loadings, remainder.mean(), max(remainder.std(), least_scale))

    def or_own(self, known: Array, values: Array, least_scale: float) -> "_Anchor":
        """One fitted to these rows, if it beats this one by twice BIC's penalty.

        The noise in a needless one would be an error that no network can know of.
        """
        rows, count = known.shape
        refits = rows >= ROWS_PER_LOADING * count
        loadings = _least_squares(known, values) if refits else self.loadings
        own = _Anchor.fit(known, values, loadings, least_scale)
        penalty = 2 * (2 + refits * count) * np.log(rows)
        return own if own.deviance(known, values) + penalty < self.deviance(known, values) else self

    def deviance(self, known: Array, values: Array) -> float:
        errors = (values - known @ self.loadings - self.offset) / self.scale
        return float(np.sum(errors**2 + 2 * np.log(self.scale)))


def _least_squares(known: Array, state: Array) -> Array:
    loadings, varies = np.zeros(known.shape[1]), np.ptp(known, axis=0) > 0
    if varies.any():
        deviations = known[:, varies].std(axis=0)
        standard = (known[:, varies] - known[:, varies].mean(axis=0)) / deviations
        loadings[varies] = np.linalg.lstsq(standard, state - state.mean(), 1e-6)[0] / deviations
    return loadings


def _loadings(known: Array, state: Array) -> Array:
    """Least squares, or just one level where that does as well.

    A fitted 0.999 for a true 1 would matter once a drifting series has strayed far enough.
    """
    loadings = _least_squares(known, state)
    alone = np.where(np.ptp(known, axis=0) > 0, (state[:, None] - known).var(axis=0), np.inf)
    if alone.min() <= 1.1 * (state - known @ loadings).var():
        return np.eye(len(loadings))[alone.argmin()]
    return loadings
