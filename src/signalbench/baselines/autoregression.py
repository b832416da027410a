"""Vector autoregression with inputs, on standardised values that may have gaps.

y_t = c + sum_{k=1..p} A_k y_{t-k} + sum_{k=0..p} B_k u_{t-k} + N(0, S)
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from signalbench.baselines.regression import (
    MOST_ROWS,
    Regression,
    apply_weights,
    best_regression,
    lag_limit,
)
from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.gaps import shifted

# A random walk fitted in levels seems to revert to its mean, which ruins predictions once it
# strays, whereas a needless unit root costs little. So levels pay this many times log(rows). A
# drift pays what, with the criterion's own penalty, makes a 5% test.
LEVELS_PENALTY = 2.0
DRIFT_PENALTY = 2.0
LONGEST_GAP = 1_000  # the band stops widening after so many missing rows
SHORT_GAP, MOST_JUMPS = 2, 20  # the rows after so many longer gaps are left out of the fit


@dataclass(frozen=True)
class Process:
    """A fitted autoregression, always written in levels."""

    constant: Array  # c: (dim,)
    own: Array  # A_1..A_p: (order, dim, dim)
    driven: Array  # B_0..B_p: (order + 1, dim, inputs)
    covariance: Array  # S: (dim, dim)

    def predict(self, values: Array, inputs: Array, horizon: int) -> tuple[Array, Array]:
        """The mean and variance of each row given the rows up to `horizon` before it."""
        order, dim, _ = self.own.shape
        forcing = self._forcing(inputs)
        ages = np.minimum(gaps.age(values, horizon), horizon + LONGEST_GAP)
        companion = np.eye(order * dim, k=-dim)
        companion[:dim] = np.hstack(list(self.own))
        # After j steps, the first block of `reach` is the response to a shock j rows earlier.
        reach = np.eye(dim, order * dim)
        mean = np.zeros_like(values)
        growth = []
        for j in range(max(horizon, ages.max())):
            response = reach[:, :dim]
            growth.append(np.diag(response @ self.covariance @ response.T))
            reach = reach @ companion
            if j < horizon:
                mean += apply_weights(shifted(forcing, j), response)
                history = reach
        filled = self.fill(values, inputs)
        for k in range(order):
            mean += apply_weights(shifted(filled, horizon + k), history[:, k * dim : (k + 1) * dim])
        variance = np.take_along_axis(np.cumsum(growth, axis=0), ages - 1, axis=0)
        mean[:horizon], variance[:horizon] = 0.0, 1.0
        return mean, variance

    def fill(self, values: Array, inputs: Array) -> Array:
        """`values` with each missing one replaced by its prediction from the rows before."""
        missing = np.isnan(values)
        filled = np.where(missing, 0.0, values)
        forcing = self._forcing(inputs)
        lags = np.arange(1, len(self.own) + 1)
        for t in np.flatnonzero(missing[1:].any(axis=1)) + 1:
            past = filled[np.maximum(t - lags, 0)]
            predicted = forcing[t] + np.einsum("koi,ki->o", self.own, past)
            filled[t, missing[t]] = predicted[missing[t]]
        return filled

    def _forcing(self, inputs: Array) -> Array:
        forcing = np.tile(self.constant, (len(inputs), 1))
        if inputs.shape[1]:
            for lag, weights in enumerate(self.driven):
                forcing += apply_weights(shifted(inputs, lag), weights)
        return forcing


def fit(values: Array, inputs: Array, order: int | None, differenced: bool | None) -> Process:
    """Least squares, column by column. What is given as None is chosen by AICc."""
    values, inputs = values[-MOST_ROWS:], inputs[-MOST_ROWS:]
    filled = gaps.carry_forward(values, np.zeros(values.shape[1]))
    process = _fit_filled(values, filled, inputs, order, differenced)
    if np.isnan(values).any():
        # Now fill the gaps as they will be filled when predicting.
        process = _fit_filled(values, process.fill(values, inputs), inputs, order, differenced)
    return process


def _fit_filled(
    values: Array, filled: Array, inputs: Array, order: int | None, differenced: bool | None
) -> Process:
    (steps, dim), count = values.shape, inputs.shape[1]
    width = dim + count
    lags = order or lag_limit(np.isfinite(values).sum(axis=0).min(), width)
    if order and steps < 2 * (order + 1):
        raise ValueError(f"order {order} needs {2 * (order + 1)} training rows; there are {steps}")
    both, jumps = np.hstack([filled, inputs]), _jumps(values)
    weights = np.zeros((dim, lags + 1, width))
    constant, variances = np.zeros(dim), np.zeros(dim)
    for column in range(dim):
        rows = _usable_rows(values[:, column], lags, jumps)
        candidates = []
        if not differenced:
            candidates.append(_in_levels(both, dim, column, rows, lags, exact=bool(order)))
        if differenced is not False:
            candidates += _in_changes(both, dim, column, rows, lags, exact=bool(order))
        _, best, weights[column] = min(candidates, key=lambda candidate: candidate[0])
        constant[column], variances[column] = best.weights[0], best.variance
    used = max(1, np.flatnonzero(weights.any(axis=(0, 2))).max(initial=0))
    by_lag = weights.transpose(1, 0, 2)[: used + 1]
    own, driven = by_lag[1:, :, :dim].copy(), by_lag[:, :, dim:].copy()
    errors = values - Process(constant, own, driven, np.eye(dim)).predict(values, inputs, 1)[0]
    return Process(constant, own, driven, _covariance(errors[lags:], variances))


# A penalised criterion, the fit, and its weights on (values, inputs) at lags 0..p, in levels.
Candidate = tuple[float, Regression, Array]
Rows = NDArray[np.intp]


def _jumps(values: Array) -> Rows:
    """The rows that end a column's late start or one of the longest gaps, the longest first."""
    lengths = np.where(gaps.latest_row(values, 1) < 0, len(values), gaps.age(values, 1) - 1)
    longest = np.where(np.isnan(values), 0, lengths).max(axis=1)
    longest[0] = 0
    rows = np.argsort(-longest, kind="stable")[:MOST_JUMPS]
    return rows[longest[rows] > SHORT_GAP]


def _usable_rows(column: Array, lags: int, jumps: Rows) -> Rows:
    """Observed rows with a full history: if there are enough, only those not just after a gap.

    The step from a long gap's guesses back to the values is far larger than any real one. Among a
    row's lags it would pull their weights to zero.
    """
    seen = np.isfinite(column)
    rows = np.flatnonzero(seen[lags:]) + lags
    unbroken = rows[seen[rows - 1]]
    rows = unbroken if 2 * len(unbroken) >= len(rows) else rows
    fewest = len(rows) / 2
    for jump in jumps:
        clear = rows[(rows < jump) | (rows > jump + lags)]
        rows = clear if len(clear) >= fewest else rows
    return rows


def _features(both: Array, dim: int, rows: Rows, lags: int) -> Array:
    """A constant, the row's own inputs, then the values and inputs of each earlier row."""
    earlier = [both[rows - lag] for lag in range(1, lags + 1)]
    return np.column_stack([np.ones(len(rows)), both[rows, dim:], *earlier])


def _sizes(both: Array, dim: int, lags: int, exact: bool) -> list[int]:
    width = both.shape[1]
    sizes = [1 + width - dim + lag * width for lag in range(lags + 1)]
    return sizes[-1:] if exact else [1, *sizes]


def _by_lag(found: Regression, dim: int, width: int) -> Array:
    return np.concatenate([np.zeros(dim), found.weights[1:]]).reshape(-1, width)


def _in_levels(both: Array, dim: int, column: int, rows: Rows, lags: int, exact: bool) -> Candidate:
    features = _features(both, dim, rows, lags)
    found = best_regression(features, both[rows, column], _sizes(both, dim, lags, exact))
    penalty = LEVELS_PENALTY * np.log(max(len(rows), 1))
    return found.criterion + penalty, found, _by_lag(found, dim, both.shape[1])


def _in_changes(
    both: Array, dim: int, column: int, rows: Rows, lags: int, exact: bool
) -> list[Candidate]:
    """The fits to the changes from row to row, without a drift and with one."""
    changes = both - shifted(both, 1)
    features = _features(changes, dim, rows, lags - 1)
    sizes = _sizes(both, dim, lags - 1, exact)
    candidates = []
    for drift in (True, False):
        features[:, 0] = drift
        found = best_regression(features, changes[rows, column], sizes)
        on_changes = _by_lag(found, dim, both.shape[1])
        weights = np.diff(on_changes, axis=0, prepend=0, append=0)
        weights[1, column] += 1
        # Without a drift, the criterion has charged 2 for a constant that is not there.
        candidates.append((found.criterion + (DRIFT_PENALTY if drift else -2), found, weights))
    return candidates


def _covariance(errors: Array, variances: Array) -> Array:
    """The errors' correlation, scaled to the given variances."""
    errors = np.nan_to_num(errors)
    products = errors.T @ errors + 1e-30 * np.eye(len(variances))
    spread = np.sqrt(variances / np.diag(products))
    return products * np.outer(spread, spread)
