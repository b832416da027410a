"""Filling one column's gaps from its past, by a small autoregression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.signal import lfilter

from signalbench.core.arrays import Array

LONGEST_ORDER = 60
MOST_ROWS = 20_000  # the latest ones; more would not sharpen so few coefficients


def past(values: Array, lags: int) -> Array:
    """(steps, lags): row t holds values t - 1, t - 2, ..., and zeros before the start."""
    return sliding_window_view(np.concatenate([np.zeros(lags), values]), lags)[:-1, ::-1]


@dataclass(frozen=True)
class Filler:
    """Predicts a column, or its differences, from its own past. The default repeats a value."""

    coefficients: Array
    differenced: bool = True
    mean: float = 0.0

    @classmethod
    def fit(cls, values: Array, differenced: bool) -> Self:
        """Least squares, with the order chosen by BIC. `values` starts with one that is present."""
        values = values[np.flatnonzero(~np.isnan(values))[-MOST_ROWS:][0] :]
        present = ~np.isnan(values)
        filler = cls(np.zeros(0))
        for _ in range(1 if present.all() else 3):  # each fit fills the next one's regressors
            filled = filler.fill(values)
            series = np.diff(filled, prepend=filled[0]) if differenced else filled
            mean = float(series.mean())
            filler = cls(_autoregression(series - mean, present), differenced, mean)
        return filler

    def fill(self, values: Array) -> Array:
        """A copy with predictions in the gaps. `values` starts with one that is present."""
        filled, order = values.copy(), len(self.coefficients)
        for row in np.flatnonzero(np.isnan(values)):
            recent = filled[max(row - order - 1, 0) : row]
            terms = (np.diff(recent) if self.differenced else recent)[::-1][:order] - self.mean
            step = self.mean + terms @ self.coefficients[: len(terms)]
            filled[row] = recent[-1] + step if self.differenced else step
        return filled

    def growth(self, steps: int) -> Array:
        """The variance of its predictions 1 to `steps` ahead, as multiples of the first."""
        response = lfilter([1.0], np.append(1.0, -self.coefficients), np.eye(1, steps)[0])
        return np.cumsum((np.cumsum(response) if self.differenced else response) ** 2)


def _autoregression(series: Array, present: NDArray[np.bool_]) -> Array:
    longest = min(LONGEST_ORDER, int(present.sum()) // 4)
    table = np.column_stack([past(series, longest), series])[longest:][present[longest:]]
    if not table.any():
        return np.zeros(0)
    triangle = np.asarray(np.linalg.qr(table / np.abs(table).max(), mode="r"))
    squares = np.cumsum(triangle[::-1, -1] ** 2)[::-1]  # of the residuals, at each order
    penalty = np.arange(len(squares)) * np.log(len(table)) / len(table)
    order = int(np.argmin(np.log(squares + 1e-12 * squares[0] + 1e-300) + penalty))
    coefficients = np.linalg.lstsq(triangle[:order, :order], triangle[:order, -1])[0]
    # Roots outside the unit circle would explode in a long gap.
    radius = np.abs(np.roots(np.append(1.0, -coefficients))).max(initial=1.0)
    return coefficients / radius ** np.arange(1, order + 1)
