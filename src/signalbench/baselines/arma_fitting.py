"""Maximum likelihood for an `Arma` whose polynomials depend on a few parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import exp, sqrt

import numpy as np

from signalbench.baselines.arma import Arma, whitener
from signalbench.baselines.columns import EachColumn, bridged, latest_pieces, standardised_errors
from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.preparation.regression import LEAST_VARIANCE

MOST_ROWS = 3_000  # the latest so many are fitted, or eight of the longest period
ORIGIN = 30.0  # of the search, since MINPACK's steps are relative and would vanish near zero
PULL = 0.6  # towards the start: one over the standard deviation of a normal prior
MOST_AVERAGED = 6
TEMPERATURE = 3.0  # flattens Akaike's weights, which trust the errors one step ahead too far
LARGEST_AVERAGED = 60  # a model of higher order is slow to run, and stands alone
LEAST_WEIGHT = 0.1  # of a model in the average, relative to the best one's

# The polynomials 1 - a_1 B - ... and 1 + m_1 B + ..., from unconstrained parameters.
Polynomials = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Candidate:
    """A fitted model, and how good it is."""

    model: Arma
    criterion: float  # AICc, on the rows that all of a sample's candidates share


class Sample:
    """One column of the training rows, as a table with a column for each sequence."""

    def __init__(self, series: Series, index: int, periods: Sequence[int], extra_lags: int) -> None:
        """The candidates may use those of the `periods` that are short enough, and `extra_lags`."""
        pieces = latest_pieces(series, index, max(MOST_ROWS, 8 * max(periods, default=0)))
        self.pieces, self.rows = pieces, max(len(column) for column, _ in pieces)
        self.periods = [period for period in periods if 2 * period + 2 <= self.rows]
        self.periods = [p for p in self.periods if p == self.periods[0] or 4 * p <= self.rows]
        self.table = np.zeros((self.rows, len(pieces), 2 + series.inputs.shape[1]))
        seen = np.zeros((self.rows, len(pieces)), bool)
        for number, (column, inputs) in enumerate(pieces):
            filled = bridged(column, max(self.periods, default=1))
            self.table[: len(column), number] = np.column_stack([filled, 0 * filled, inputs])
            seen[: len(column), number] = np.isfinite(column)
        # A guess in a gap has seen the next value, so that value is not scored either.
        unbroken = seen & gaps.shifted(seen, 1)
        self.scored = unbroken if 3 * unbroken.sum() >= seen.sum() else seen
        self.burn = min(sum(self.periods) + extra_lags, max(self.rows - 2, 0))
        self.count = int(self.scored[self.burn :].sum())

    def fit(
        self, polynomials: Polynomials, start: Array, constant: bool = False, inputs: bool = False
    ) -> Candidate:
        """Levenberg-Marquardt from `start`. The constant and the inputs' weights are solved for."""
        from scipy.optimize import leastsq

        used = [0, *([1] if constant else []), *(range(2, self.table.shape[2]) if inputs else [])]
        lags, order = (len(polynomial) - 1 for polynomial in polynomials(start))
        rows, pieces = np.nonzero(self.scored[lags:])
        if len(rows) < len(start) + len(used) + 1 or lags > self.burn:
            return Candidate(Arma(np.ones(1), np.zeros(0), 1.0), np.inf)
        rows += lags
        cells = rows * len(self.pieces) + pieces
        # The innovations of a column of zeros, under a constant of -1, are the constant's feature.
        constants = np.tile(-1.0 * np.equal(used, 1), len(self.pieces))
        whiten = whitener(self.table[:, :, used].reshape(self.rows, -1), constants, lags, order)

        @lru_cache(maxsize=2)  # the search asks twice for its first point, and we for its last
        def errors(moved: bytes) -> tuple[Array, Array, Array]:
            """Standardised, with the solved weights and their own standard deviations."""
            ar, ma = polynomials(start + np.frombuffer(moved))
            whitened, spreads = whiten(-ar[1:], ma[1:])
            whitened = whitened.reshape(-1, len(used)).take(cells, axis=0)
            return *_regressed(whitened[:, 0], whitened[:, 1:]), spreads[rows]

        def residuals(point: Array) -> Array:
            """Their sum of squares falls as the likelihood rises. A slight pull keeps it finite."""
            moved = point - ORIGIN
            found, _, spreads = errors(moved.tobytes())
            found = found * exp(np.log(spreads).sum() / len(found))
            return np.concatenate([found, PULL * sqrt(found @ found / len(found)) * moved])

        point = np.full(count := len(start), ORIGIN)
        if count:
            point, *_ = leastsq(
                residuals,
                point,
                full_output=True,  # or running out of steps would be a warning
                ftol=0.03 / len(rows),
                maxfev=15 * (count + 1),
                epsfcn=1e-13,
                factor=1 / ORIGIN,
                diag=np.ones(count),
            )
        found, weights, spreads = errors((point - ORIGIN).tobytes())
        ar, ma = polynomials(start + (point - ORIGIN))
        size = len(start) + len(weights)
        variance = max(float(found @ found) / max(len(found) - size, 1), LEAST_VARIANCE)
        model = Arma(-ar[1:], ma[1:], variance, weights[0] if constant else 0.0, weights[constant:])
        shared = slice(len(found) - self.count, None)
        return Candidate(model, _aicc(found[shared], spreads[shared], size + 1))

    def rescaled(self, model: Arma) -> Arma:
        """Where gaps were filled, its variance is measured again by the exact filter."""
        if all(np.isfinite(column).all() for column, _ in self.pieces):
            return model
        errors = np.concatenate([standardised_errors(model, *piece) for piece in self.pieces])
        ratio = np.nanmean(errors**2) if np.isfinite(errors).sum() > 2 else 1.0
        return replace(model, variance=max(model.variance * ratio, LEAST_VARIANCE))


@dataclass(frozen=True)
class Average:
    """The best few models of one column, with Akaike's weights, tempered."""

    models: tuple[Arma, ...]
    weights: Array

    @classmethod
    def of(cls, candidates: Sequence[Candidate], sample: Sample, sporadic: bool) -> "Average":
        best = sorted(candidates, key=lambda candidate: candidate.criterion)[:MOST_AVERAGED]
        if len(best[0].model.ar) > LARGEST_AVERAGED:
            best = best[:1]
        if np.isinf(best[0].criterion):
            return cls((sample.rescaled(best[0].model),), np.ones(1))
        temperature = 1 if sporadic else TEMPERATURE  # there the simplest model has to prevail
        weights = np.exp([(best[0].criterion - one.criterion) / (2 * temperature) for one in best])
        weights = weights[weights >= LEAST_WEIGHT]
        models = tuple(sample.rescaled(one.model) for one in best[: len(weights)])
        return cls(models, weights / weights.sum())

    @property
    def warm_up(self) -> int:
        return max(model.warm_up for model in self.models)

    def predict(
        self, column: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> tuple[Array, Array]:
        """The mixture's means and variances, (horizons, steps)."""
        found = [m.predict(column, inputs, horizons, memory[i]) for i, m in enumerate(self.models)]
        means, variances = np.stack(found, 1)
        weights = self.weights[:, None, None]
        mean = (weights * means).sum(axis=0)
        return mean, (weights * (variances + (means - mean) ** 2)).sum(axis=0)


@dataclass(frozen=True)
class Averages(EachColumn):
    columns: tuple[Average, ...]


def _regressed(target: Array, features: Array) -> tuple[Array, Array]:
    """What least squares leaves, and its weights. A search calls it often, with few features."""
    if not features.shape[1]:
        return target, np.zeros(0)
    if features.shape[1] == 1:
        weights = target @ features / (features[:, 0] @ features + 1e-14)
    else:
        weights = np.asarray(np.linalg.lstsq(features, target, rcond=1e-9)[0], float)
    return target - features @ weights, weights


def _aicc(errors: Array, spreads: Array, size: int) -> float:
    if not (rows := len(errors)):
        return np.inf
    variance = max(float(errors @ errors) / rows, LEAST_VARIANCE)
    deviance = rows * np.log(variance) + 2 * np.log(spreads).sum()
    return float(deviance + 2 * size * rows / max(rows - size - 1, 0.5))
