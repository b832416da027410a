"""Test whether residuals are independent and standard normal, as they are under a right model.

Residuals come as one (steps, observed) array for each series, with NaN where there is none.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

LEVEL = 0.05  # the share of true models that any test rejects
FEWEST = 20  # residuals
MOST_LAGS = 24
MOST_AXES = 100  # of the parameters, whose fitting is allowed for
FARTHEST = 8.0  # standard deviations; a row that the model ruled out counts as that far

Residuals = Sequence[Array]


def tests(
    residuals: Residuals, moved: Sequence[tuple[float, Residuals]], names: Sequence[Any] | None
) -> pd.DataFrame:
    """`moved` has the residuals after a step along each axis of the parameters' covariance, and
    the step's length in standard errors. Fitting makes autocorrelations smaller than chance would,
    by as much as those steps change them (Pierce 1982)."""
    import pandas as pd

    size = residuals[0].shape[1]
    rows: dict[tuple[Any, str], tuple[float, float]] = {}
    for column, name in enumerate(names or range(size)):
        own = _column(residuals, column)
        others = [(share, _column(one, column)) for share, one in moved]
        rows |= {(name, test): found for test, found in column_tests(own, others).items()}
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows), ["statistic", "p_value"])
    table["rejected"] = table.p_value < 1 - (1 - LEVEL) ** (1 / table.p_value.count())
    return (
        table.rename_axis(["column", "test"])
        if size > 1
        else table.droplevel(0).rename_axis("test")
    )


def column_tests(
    series: Residuals, moved: Sequence[tuple[float, Residuals]] = ()
) -> dict[str, tuple[float, float]]:
    """Each test's statistic and p-value, for one column of every series."""
    from scipy import stats

    seen = [one[~np.isnan(one)] for one in series]
    pooled = np.concatenate(seen)
    if len(pooled) < FEWEST:
        raise InputError(f"checking a model needs at least {FEWEST} residuals, not {len(pooled)}")
    scores = _lag_scores(series)
    absorbed = sum(np.sum(((_lag_scores(one) - scores) / share) ** 2) for share, one in moved)
    degrees = max(len(scores) - absorbed, len(scores) / 4)
    early = np.concatenate([one[: (len(one) + 1) // 3] for one in seen])
    late = np.concatenate([one[len(one) - (len(one) + 1) // 3 :] for one in seen])
    squares, change = pooled @ pooled, (late @ late) / (early @ early or np.nan)
    return {
        "autocorrelation": (scores @ scores, stats.chi2.sf(scores @ scores, degrees)),
        "periodicity": _periodicity(series),
        "spread": (squares / len(pooled), _two_sided(stats.chi2.cdf(squares, len(pooled)))),
        "change of spread": (change, _two_sided(stats.f.cdf(change, len(late), len(early)))),
        "shape": tuple((stats.shapiro if len(pooled) <= 5000 else stats.normaltest)(pooled)),
    }


def autocorrelations(series: Residuals) -> tuple[Array, Array]:
    """At lags from 1, about zero, and how many pairs each rests on."""
    count, longest = sum(int(np.isfinite(one).sum()) for one in series), max(map(len, series))
    lags = np.arange(1, min(MOST_LAGS, max(count // 5, 1), longest - 1) + 1)
    joined = np.concatenate([np.append(one, np.full(len(lags), np.nan)) for one in series])
    values, seen = np.nan_to_num(joined), np.isfinite(joined).astype(float)
    products, pairs = (np.array([x[lag:] @ x[:-lag] for lag in lags]) for x in (values, seen))
    return products / np.maximum(pairs, 1) / (values @ values / count), pairs


def figure(residuals: Residuals, names: Sequence[Any] | None) -> Figure:
    """A row of three panels for each observed column."""
    from matplotlib.figure import Figure
    from scipy.special import ndtri

    size, guide = residuals[0].shape[1], {"color": "0.55", "linewidth": 0.8, "zorder": 0}
    drawing = Figure((11, 0.5 + 2.6 * size), layout="constrained")
    panels = drawing.subplots(size, 3, squeeze=False, width_ratios=[2, 1.4, 1])
    for column, (in_time, by_lag, shape) in enumerate(panels):
        series = _column(residuals, column)
        joined = np.concatenate(series)
        in_time.plot(joined, ".", markersize=3, rasterized=len(joined) > 5000)
        in_time.axhspan(-Z95, Z95, color="0.92", zorder=0)
        label = f"Residual of {names[column] if names else column}" if size > 1 else "Residual"
        in_time.set(xlabel="Row" if len(series) == 1 else "Row, series after series")
        in_time.set_ylabel(label, parse_math=False)
        correlations, pairs = autocorrelations(series)
        lags, chance = np.arange(1, len(pairs) + 1), Z95 / np.sqrt(np.maximum(pairs, 1))
        by_lag.bar(lags, correlations, 0.5)
        by_lag.fill_between(lags, -chance, chance, color="0.92", zorder=0)
        by_lag.set(xlabel="Lag", ylabel="Autocorrelation")
        by_lag.locator_params("x", integer=True)
        ordered = np.sort(joined[~np.isnan(joined)])
        normal = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
        shape.plot(normal, ordered, ".", markersize=3, rasterized=len(joined) > 5000)
        shape.axline((0, 0), slope=1, **guide)
        shape.set(xlabel="Normal quantile", ylabel="Residual quantile")
    drawing.suptitle(
        "Under a right model, 95% lie in the grey bands, and the quantiles on the line"
    )
    return drawing


def _column(residuals: Residuals, column: int) -> list[Array]:
    return [np.clip(one[:, column], -FARTHEST, FARTHEST) for one in residuals]


def _lag_scores(series: Residuals) -> Array:
    """Standard normal under the model. The sum of their squares is Ljung and Box's statistic."""
    correlations, pairs = autocorrelations(series)
    count = sum(int(np.isfinite(one).sum()) for one in series)
    return (correlations * np.sqrt(pairs * (count + 2) / count))[pairs > 0]


def _periodicity(series: Residuals) -> tuple[float, float]:
    """The period, in rows, of the periodogram's highest peak, and how often chance gives as high a
    one. That is Fisher's test, with the series' periodograms added up."""
    from scipy import stats

    longest = max(map(len, series))
    long = [one for one in series if 2 * np.isfinite(one).sum() > longest]
    if longest < 8 or not long:
        return np.nan, np.nan
    power = sum(
        np.abs(np.fft.rfft(np.nan_to_num(one), longest)[1 : (longest + 1) // 2]) ** 2
        / np.isfinite(one).sum()
        for one in long
    )
    assert isinstance(power, np.ndarray)
    single = stats.beta.sf(power.max() / power.sum(), len(long), len(long) * (len(power) - 1))
    return longest / (power.argmax() + 1), min(len(power) * single, 1)


def _two_sided(probability: float) -> float:
    return 2 * min(probability, 1 - probability)
