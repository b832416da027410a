"""Filling one column's gaps from its past, by a small autoregression."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from signalbench.core.arrays import Array
from signalbench.core.gaps import past
from signalbench.core.memory import Memory
from signalbench.preparation.regression import MOST_LAGS, Regression, best_regression
from signalbench.preparation.sampling import side_by_side


@dataclass(frozen=True)
class Imputer:
    """Predicts a column, or its differences, from its own past. The default repeats a value.

    If it `revises`, it is the autoregression's Kalman filter: each reading corrects the guesses
    before it, for later predictions. Otherwise regular gaps can make their errors grow without end.
    """

    coefficients: Array = field(default_factory=lambda: np.zeros(0))
    differenced: bool = True
    mean: float = 0.0
    revises: bool = False

    @classmethod
    def fit(cls, sequences: Sequence[Array], differenced: bool) -> Self:
        """Least squares, with the order chosen by BIC."""
        sample = [
            one[: np.flatnonzero(~np.isnan(one))[-1] + 1] for one in side_by_side(sequences).T
        ]
        present = [~np.isnan(one) for one in sample]
        # Only successive readings show how a row follows from the last: a slow sensor has none.
        successive = int(np.median([own[0] + np.sum(own[1:] & own[:-1]) for own in present]))
        complete, longest = all(map(np.all, present)), min(MOST_LAGS, successive // 4)
        rounds = 1 if complete or not longest else 3  # each fills the next's regressors
        longest = longest if complete or differenced else max(longest, 1)  # on the last reading
        counted = [own & (np.arange(len(own)) >= longest) for own in present]
        imputer = cls()
        for _ in range(rounds):
            filled = [imputer.fill(one) for one in sample]
            if differenced:
                filled = [np.diff(one, prepend=one[0]) for one in filled]
            values = np.concatenate(filled)
            mean, scale = float(values.mean()), values.std() or 1.0
            fit = _autoregression([(one - mean) / scale for one in filled], counted, longest)
            imputer = cls(_stable(fit.weights[: fit.size]), differenced, mean, revises=True)
        return imputer

    def fill(self, values: Array, memory: Memory | None = None) -> Array:
        """A copy with predictions in the gaps. The sequence starts with a value that is present."""
        memory, order = memory or Memory(), len(self.coefficients)
        before, filled = memory.kept.get("latest", values[:0]), np.array(values, float)
        known, missing, reach = np.append(before, values), np.isnan(values), order * self.revises
        # Of the errors in the latest known values, the newest first.
        covariance = memory.kept.get("covariance", np.zeros((order + 1, order + 1)))
        companion, unsure = self.companion(), np.append(covariance.any(), missing)
        in_or_after_gap = np.convolve(unsure, np.ones(reach + 2 if reach else 1))[1 : len(unsure)]
        for row in np.flatnonzero(in_or_after_gap):
            at = len(before) + row
            recent = known[max(at - order - 1, 0) : at + 1][::-1]  # this row comes first
            terms = (recent[1:-1] - recent[2:] if self.differenced else recent[1:])[:order]
            expected = self.mean + (terms - self.mean) @ self.coefficients[: len(terms)]
            expected += recent[1] if self.differenced and at else 0
            if reach:
                covariance = companion @ covariance @ companion.T
                covariance[0, 0] += 1
            if missing[row]:
                filled[row] = recent[0] = expected
            elif reach:
                gain = covariance[0] / covariance[0, 0]
                recent[1 : order + 1] += gain[1 : len(recent)] * (recent[0] - expected)
                covariance -= np.outer(gain, covariance[0])
                covariance[:, 0] = 0  # exactly, so that it is all zero again after the gap
        memory.kept["latest"], memory.kept["covariance"] = known[-order - 1 :].copy(), covariance
        return filled

    def companion(self) -> Array:
        """The matrix that moves the latest values, the newest first, on by one row."""
        polynomial = np.convolve(np.append(1, -self.coefficients), [1, -1.0 * self.differenced])
        return np.vstack([-polynomial[1:], np.eye(len(self.coefficients), len(polynomial) - 1)])

    def impulse_response(self, steps: int) -> Array:
        """How an innovation of one moves the column, in that row and the later ones."""
        response = lfilter([1.0], np.append(1.0, -self.coefficients), np.eye(1, steps)[0])
        return np.cumsum(response) if self.differenced else response


def _autoregression(
    sequences: Sequence[Array], counted: Sequence[NDArray[np.bool_]], longest: int
) -> Regression:
    """The best order by BIC, for centred sequences without gaps, on the rows that are counted."""
    rows = np.vstack(
        [
            np.column_stack([past(one, longest), one])[own]
            for one, own in zip(sequences, counted, strict=True)
        ]
    )
    penalty = np.log(max(len(rows), 2))
    return best_regression(rows[:, :-1], rows[:, -1], range(longest + 1), penalty)


def _stable(coefficients: Array) -> Array:
    """Roots outside the unit circle would explode in a long gap."""
    radius = np.abs(np.roots(np.append(1.0, -coefficients))).max(initial=1.0)
    return coefficients / radius ** np.arange(1, len(coefficients) + 1)
