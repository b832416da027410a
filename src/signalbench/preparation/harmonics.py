"""Finding a season of sinusoids, whose period need not be whole, in a model's errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.preparation.regression import Regression, best_regression

MOST_HARMONICS = 12
PADDING = 8  # of the periodogram, so that its grid is finer than its peaks


class Season(NamedTuple):
    """Sinusoids at the first few multiples of one frequency."""

    period: float  # in rows; not always whole
    harmonics: int


def strongest(
    errors: Array, longest: float, harmonics: int, likely: Sequence[float]
) -> Season | None:
    """The season that best explains `errors`, which are NaN where missing, if BIC favours any.

    The periodogram's peak may be any harmonic, so each multiple of its period is tried, beside the
    `likely` periods.
    """
    if longest < 2:
        return None
    frequency = _peak(errors, longest)
    cycles = np.arange(1, harmonics + 1) / frequency
    periods = {float(p) for p in (*cycles, *cycles.round(), *likely) if 2 <= p <= longest}
    # A period that is not whole has been fitted, and pays for that like any other parameter.
    penalty = np.log(np.isfinite(errors).sum())
    fits = {period: _regress(errors, period, 0, harmonics) for period in sorted(periods)}
    period = min(fits, key=lambda p: fits[p].criterion + penalty * (not p.is_integer()))
    return Season(period, fits[period].size // 2) if fits[period].size > 1 else None


def with_period(errors: Array, period: float) -> Season:
    """The season of a stated period, with as many harmonics as BIC favours."""
    return Season(period, _regress(errors, period, 1, MOST_HARMONICS).size // 2)


def waves(rows: np.ndarray, period: float, harmonics: int) -> Array:
    """(rows, 2 harmonics): the cosine and the sine of each harmonic in turn."""
    angles = np.outer(2 * np.pi * rows / period, np.arange(1, harmonics + 1))
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(rows), 2 * harmonics)


def _peak(errors: Array, longest: float) -> float:
    from scipy.optimize import minimize_scalar

    centred, size = np.nan_to_num(errors - np.nanmean(errors)), PADDING * 2 * len(errors)
    frequencies = np.fft.rfftfreq(size)
    power = np.where(frequencies * longest >= 1, np.abs(np.fft.rfft(centred, size)), -1)
    rough = frequencies[power.argmax()]
    found = minimize_scalar(
        lambda frequency: _regress(errors, 1 / frequency, 1, 1).criterion,
        bounds=(max(rough - 2 / size, 1 / longest), min(rough + 2 / size, 0.5)),
        options={"xatol": 1e-4 / size},
    )
    return float(found.x)


def _regress(errors: Array, period: float, least: int, most: int) -> Regression:
    rows = np.flatnonzero(np.isfinite(errors))
    most = max(least, min(most, int(period / 2), len(rows) // 4))
    features = np.column_stack([np.ones(len(rows)), waves(rows, period, most)])
    sizes = range(1 + 2 * least, 2 + 2 * most, 2)
    return best_regression(features, errors[rows], sizes, penalty=np.log(max(len(rows), 2)))
