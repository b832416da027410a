"""Vector autoregression with inputs, on standardised values that may have gaps.

y_t = c + sum_{k=1..p} A_k y_{t-k} + sum_{k=0..p} B_k u_{t-k} + N(0, S)
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from signalbench.baselines.arma import impulse_response
from signalbench.baselines.columns import bridged
from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.gaps import shifted
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.preparation.regression import (
    MOST_ROWS,
    Regression,
    apply_weights,
    best_regression,
    lag_limit,
)

# A random walk fitted in levels seems to revert to its mean, which ruins predictions once it
# strays, whereas a needless unit root costs little. So levels pay this many times log(rows). A
# drift pays what, with the criterion's own penalty, makes a 5% test.
LEVELS_PENALTY = 2.0
DRIFT_PENALTY = 2.0
LARGEST_GROWTH = 4.0  # of a shock's effect, when the time since it doubles
MOST_ECHOES = 12  # the seasonal lags behind which a fit takes further ones
MOST_OPENINGS = 20
LONGEST_GAP = 1_000  # the band stops widening after so many missing rows
SHORT_GAP, MOST_JUMPS = 2, 20  # the rows after so many longer gaps are left out of the fit


@dataclass(frozen=True)
class Process:
    """A fitted autoregression, always written in levels."""

    constant: Array  # c: (dim,)
    own: Array  # A_1..A_p: (order, dim, dim)
    driven: Array  # B_0..B_p: (order + 1, dim, inputs)
    covariance: Array  # S: (dim, dim)
    openings: tuple["Process", ...] = ()  # of orders 1, 2, ..., for rows that have no more history

    @property
    def warm_up(self) -> int:
        return 1 if self.openings else len(self.own)

    def predict(
        self, values: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> list[Belief]:
        """Each row given the rows up to each horizon before it."""
        dim, order = values.shape[1], len(self.own)
        forcing, rows = self._forcing(inputs, memory), memory.rows(len(values))
        filled = self._filled(values, forcing, memory)
        ages = {h: np.minimum(memory[h]["age"].age(values, h), h + LONGEST_GAP) for h in horizons}
        responses, means = list[Array](), {}
        for j, loadings in enumerate(self._loadings(max(age.max() for age in ages.values()))):
            if j in ages:
                forced = _convolved(memory[j]["forcing"].with_past(forcing, j - 1), responses)
                free = _convolved(filled[1:], np.hsplit(loadings, order))
                means[j] = forced + memory[j]["free"].delayed(free, j)
            responses.append(loadings[:, :dim].copy())
        growth = (np.array(responses) @ self.covariance * responses).sum(axis=2).cumsum(axis=0)
        beliefs = []
        for horizon in horizons:
            variance = np.take_along_axis(growth, ages[horizon] - 1, axis=0)
            means[horizon][rows < horizon], variance[rows < horizon] = 0.0, 1.0
            for known, opening in enumerate(self.openings, 1):
                if (count := known + horizon - rows[0]) > 0:
                    early = memory[horizon]["openings"][known]
                    (one,) = opening.predict(values[:count], inputs[:count], [horizon], early)
                    if count <= len(rows) and one.variance is not None:
                        means[horizon][count - 1] = one.mean[-1]
                        variance[count - 1] = one.variance[-1]
            beliefs.append(Belief(means[horizon], variance))
        return beliefs

    def responses(self, steps: int) -> Array:
        """(steps, dim, dim): to a shock in the same row, one row earlier, and so on."""
        return np.array([one[:, : len(self.constant)] for one in self._loadings(steps - 1)])

    def _loadings(self, last: int) -> Iterator[Array]:
        """For j from 0 to `last`, the weights of the latest rows in the prediction j rows ahead."""
        own, dim = np.hstack(list(self.own)), len(self.constant)
        yield (loadings := np.eye(*own.shape))
        for _ in range(last):
            first, rest = np.hsplit(loadings, [dim])
            yield (loadings := first @ own + np.hstack([rest, 0 * first]))

    def fill(self, values: Array, inputs: Array) -> Array:
        """One sequence with each missing value replaced by its prediction from the rows before."""
        return self._filled(values, self._forcing(inputs, Memory()), Memory())[len(self.own) :]

    def _filled(self, values: Array, forcing: Array, memory: Memory) -> Array:
        """After as many earlier rows as it has lags. The first row stands for those before it."""
        missing, order, begins = np.isnan(values), len(self.own), "filled" not in memory.kept
        filled = np.where(missing, 0.0, values)
        filled = np.vstack([memory.kept.get("filled", filled[[0] * order]), filled])
        for t in np.flatnonzero(missing[begins:].any(axis=1)) + begins:
            predicted = forcing[t] + np.einsum("koi,ki->o", self.own, filled[t : t + order][::-1])
            filled[order + t, missing[t]] = predicted[missing[t]]
        memory.kept["filled"] = filled[-order:]
        return filled

    def _forcing(self, inputs: Array, memory: Memory) -> Array:
        past = memory["inputs"].with_past(inputs, len(self.own), inputs[0])
        return self.constant + _convolved(past, list(self.driven))


def _convolved(values: Array, weights: Sequence[Array]) -> Array:
    """The sum over k of weights[k] times row t - k, for the rows t that have all of those."""
    total = np.zeros((len(values) + 1 - len(weights), len(weights[0])))
    for lag in np.flatnonzero(np.any(weights, axis=(1, 2))).tolist():
        total += apply_weights(values[len(weights) - 1 - lag :][: len(total)], weights[lag])
    return total


def fit(
    series: Series, periods: Sequence[int], order: int | None, differenced: bool | None
) -> Process:
    """Least squares, column by column. What is given as None is chosen by AICc.

    The lags around the `periods` are tried as well, unless there is an `order`.
    """
    series = series[-MOST_ROWS:]
    longest = max(rows.stop - rows.start for rows in series.slices())
    if order and longest < (needed := 2 * (order + 1) if len(series.starts) == 1 else order + 2):
        raise ValueError(f"order {order} needs {needed} training rows; there are {longest}")
    values = series.observations
    if order:
        families = [[list(range(1, order + 1))]]
    else:
        rows = np.isfinite(values).sum(axis=0).min()
        width = values.shape[1] + series.inputs.shape[1]
        families = _families(lag_limit(rows, width), longest, periods)
    if periods:
        filled = np.column_stack([bridged(column, periods[0]) for column in values.T])
    else:
        filled = gaps.carry_forward(values, np.zeros(values.shape[1]))
    process = _fit_filled(series, filled, families, bool(order), differenced)
    if np.isnan(values).any():
        # Now fill the gaps as they will be filled when predicting.
        filled = np.vstack([process.fill(s.observations, s.inputs) for s in series.sequences()])
        process = _fit_filled(series, filled, families, bool(order), differenced)
    if order or len(series.starts) == 1:
        return process
    # Many short sequences have many first rows, where a made-up history would mislead it.
    orders = range(1, min(len(process.own), MOST_OPENINGS + 1))
    openings = (
        _fit_filled(series, filled, [[[*range(1, k + 1)]]], False, differenced) for k in orders
    )
    return replace(process, openings=tuple(openings))


# Groups of lags, of which a fit takes the first few.
Family = list[list[int]]


def _families(most: int, rows: int, periods: Sequence[int]) -> list[Family]:
    """The plain lags; and for each period, those behind one or more of its cycles as well."""
    families = [[[lag] for lag in range(1, max(1, min(most, rows // 3)) + 1)]]
    echoes = {0}
    for period in periods:
        for cycles in (1, 2, 4):
            tried = {echo + cycle * period for echo in echoes for cycle in range(cycles + 1)}
            last = min(
                rows // (3 if cycles < 4 else 6) - max(tried), 2 * most // len(tried), period + 2
            )
            if last < 1 or len(tried) > MOST_ECHOES:
                break
            family, taken = [], {0}
            for lag in range(last + 1):
                family.append(sorted({echo + lag for echo in tried} - taken))
                taken.update(family[-1])
            families.append([group for group in family if group])
        echoes |= {echo + period for echo in echoes}
    return families


def _fit_filled(
    series: Series, filled: Array, families: list[Family], exact: bool, differenced: bool | None
) -> Process:
    values, inputs = series.observations, series.inputs
    dim, lags = values.shape[1], max(max(map(max, family)) for family in families)
    both, jumps, late = np.hstack([filled, inputs]), _jumps(values), series.positions() >= lags
    weights = np.zeros((dim, lags + 1, both.shape[1]))
    constant, variances = np.zeros(dim), np.zeros(dim)
    for column in range(dim):
        rows = _usable_rows(values[:, column], late, lags, jumps)
        candidates = []
        for family in families:
            design = _Design(dim, column, rows, family, lags, exact)
            if not differenced:
                candidates.append(design.in_levels(both))
            if differenced is not False:
                candidates += design.in_changes(both)
        if not exact and differenced is not False:  # a random walk, should all others explode
            candidates += _Design(dim, column, rows, [[1]], lags, exact).in_changes(both)
        candidates.sort(key=lambda candidate: candidate[0])
        steady = (one for one in candidates if not _explodes(one[2][1:, 0], len(rows)))
        chosen = candidates[0] if exact or dim > 1 else next(steady, candidates[0])
        _, best, weights[column] = chosen
        constant[column], variances[column] = best.weights[0], best.variance
    used = max(1, np.flatnonzero(weights.any(axis=(0, 2))).max(initial=0))
    by_lag = weights.transpose(1, 0, 2)[: used + 1]
    own, driven = by_lag[1:, :, :dim].copy(), by_lag[:, :, dim:].copy()
    process = Process(constant, own, driven, np.diag(variances))
    if dim == 1:
        return process
    errors = values - process.predict(values, inputs, [1], Memory())[0].mean
    return replace(process, covariance=_covariance(errors[late], variances))


# A penalised criterion, the fit, and its weights on (values, inputs) at lags 0..p, in levels.
Candidate = tuple[float, Regression, Array]
Rows = NDArray[np.intp]


def _explodes(weights: Array, rows: int) -> bool:
    """Whether a shock's effect grows faster than any trend's, which ruins a long forecast."""
    span = 2 * max(min(rows, LONGEST_GAP), len(weights))
    response = np.abs(impulse_response(weights, 2 * span))
    return not response[span:].max() / LARGEST_GROWTH <= response[:span].max() < 1e40


def _jumps(values: Array) -> Rows:
    """The rows that end a column's late start or one of the longest gaps, the longest first."""
    lengths = np.where(gaps.latest_row(values, 1) < 0, len(values), gaps.age(values, 1) - 1)
    longest = np.where(np.isnan(values), 0, lengths).max(axis=1)
    longest[0] = 0
    rows = np.argsort(-longest, kind="stable")[:MOST_JUMPS]
    return rows[longest[rows] > SHORT_GAP]


def _usable_rows(column: Array, late: NDArray[np.bool_], lags: int, jumps: Rows) -> Rows:
    """Observed rows with a full history: if there are enough, only those not just after a gap.

    The step from a long gap's guesses back to the values is far larger than any real one. Among a
    row's lags it would pull their weights to zero.
    """
    seen = np.isfinite(column)
    rows = np.flatnonzero(seen & late)
    unbroken = rows[seen[rows - 1]]
    rows = unbroken if 2 * len(unbroken) >= len(rows) else rows
    fewest = len(rows) / 2
    for jump in jumps:
        clear = rows[(rows < jump) | (rows > jump + lags)]
        rows = clear if len(clear) >= fewest else rows
    return rows


@dataclass(frozen=True)
class _Design:
    """The regressions of one column on one family of lags."""

    dim: int
    column: int
    rows: Rows
    family: Family
    longest: int  # the longest lag of any family
    exact: bool  # whether every group must be taken

    def in_levels(self, both: Array) -> Candidate:
        found, weights = self._regress(both, self.family, constant=True)
        return found.criterion + LEVELS_PENALTY * np.log(max(len(self.rows), 1)), found, weights

    def in_changes(self, both: Array) -> list[Candidate]:
        """The fits to the changes from row to row, with a drift and without one."""
        changes, last = both - shifted(both, 1), max(map(max, self.family))
        shorter = [[lag for lag in group if lag < last] for group in self.family]
        candidates = []
        for drift in (True, False):
            found, on_changes = self._regress(changes, [group for group in shorter if group], drift)
            weights = np.diff(on_changes, axis=0, prepend=0)
            weights[1, self.column] += 1
            # Without a drift, the criterion has charged 2 for a constant that is not there.
            candidates.append((found.criterion + (DRIFT_PENALTY if drift else -2), found, weights))
        return candidates

    def _regress(self, both: Array, family: Family, constant: bool) -> tuple[Regression, Array]:
        """On a constant, the row's own inputs, then the values and inputs at each lag."""
        rows, width = self.rows, both.shape[1]
        lags = [lag for group in family for lag in group]
        first = 1 + width - self.dim
        features = np.empty((len(rows), first + len(lags) * width))
        features[:, 0], features[:, 1:first] = constant, both[rows, self.dim :]
        lagged = both[rows[:, None] - np.array(lags, int)]
        features[:, first:] = lagged.reshape(len(rows), len(lags) * width)
        sizes = list(accumulate((len(group) * width for group in family), initial=first))
        found = best_regression(
            features, both[rows, self.column], sizes[-1:] if self.exact else [1, *sizes]
        )
        weights = np.zeros((self.longest + 1, width))
        weights[0, self.dim :] = found.weights[1:first]
        weights[lags] = found.weights[first:].reshape(-1, width)
        return found, weights


def _covariance(errors: Array, variances: Array) -> Array:
    """The errors' correlation, scaled to the given variances."""
    errors = np.nan_to_num(errors)
    products = errors.T @ errors + 1e-30 * np.eye(len(variances))
    spread = np.sqrt(variances / np.diag(products))
    return products * np.outer(spread, spread)
