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
    """Predicts a column, or its differences, from its own past. The default repeats a value."""

    coefficients: Array = field(default_factory=lambda: np.zeros(0))
    differenced: bool = True
    mean: float = 0.0

    @classmethod
    def fit(cls, sequences: Sequence[Array], differenced: bool) -> Self:
        """Least squares, with the order chosen by BIC."""
        sample = [
            one[: np.flatnonzero(~np.isnan(one))[-1] + 1] for one in side_by_side(sequences).T
        ]
        present = [~np.isnan(one) for one in sample]
        longest = min(MOST_LAGS, int(np.median([own.sum() for own in present])) // 4)
        counted = [own & (np.arange(len(own)) >= longest) for own in present]
        imputer = cls()
        for _ in range(1 if all(map(np.all, present)) else 3):  # each fills the next's regressors
            filled = [imputer.fill(one) for one in sample]
            if differenced:
                filled = [np.diff(one, prepend=one[0]) for one in filled]
            values = np.concatenate(filled)
            mean, scale = float(values.mean()), values.std() or 1.0
            fit = _autoregression([(one - mean) / scale for one in filled], counted, longest)
            imputer = cls(_stable(fit.weights[: fit.size]), differenced, mean)
        return imputer

    def fill(self, values: Array, memory: Memory | None = None) -> Array:
        """A copy with predictions in the gaps. The sequence starts with a value that is present."""
        memory, order = memory or Memory(), len(self.coefficients)
        before = memory.kept.get("latest", values[:0])
        filled = np.append(before, values)
        for row in np.flatnonzero(np.isnan(filled)):
            recent = filled[max(row - order - 1, 0) : row]
            terms = (np.diff(recent) if self.differenced else recent)[::-1][:order] - self.mean
            step = self.mean + terms @ self.coefficients[: len(terms)]
            filled[row] = recent[-1] + step if self.differenced else step
        memory.kept["latest"] = filled[-order - 1 :].copy()
        return filled[len(before) :]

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
