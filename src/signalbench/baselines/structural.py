"""Harvey's (1989) structural model of one series, on the package's Kalman filter.

y_t = level_t + seasons_t + b . (u_t, ..., u_{t-lags+1}) + noise_t

The level is a random walk, whose slope may be another. A season is a sum of sinusoids whose
amplitudes are random walks. The weights b are constant states, so the filter learns them.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from signalbench.backends.c import build
from signalbench.backends.c.series import invoke
from signalbench.baselines.columns import EachColumn, Pieces, latest_pieces, standardised_errors
from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.preparation.harmonics import MOST_HARMONICS, Season, strongest, with_period

# The variance of every initial state, relative to a step's. The exact diffuse recursions lose all
# precision where states can barely be told apart, as a slope and a long season cannot at first.
DIFFUSE = 1e7
BLOCK = 1_000  # rows filtered at a time, since each keeps a covariance matrix
CHOOSING_ROWS = 2_000  # the latest so many choose the components
FITTING_WORK = 40_000  # rows x states for the final variances
MOST_STATES = 32  # past which no component is added unasked
MOST_PIECES = 20  # of the sequences, the last so many are fitted
INPUT_LAGS = (4, 8)
LOG_RATIO = (-25.0, 12.0)  # bounds on each variance, relative to the noise's


@dataclass(frozen=True)
class Components:
    """Which components there are."""

    trend: bool
    seasons: tuple[Season, ...]
    input_lags: int

    def states(self, inputs: int) -> int:
        waves = sum(season.harmonics for season in self.seasons)
        return 1 + self.trend + 2 * waves + inputs * self.input_lags

    def regressors(self, inputs: Array, memory: Memory) -> Array:
        past = memory.with_past(inputs, self.input_lags - 1, inputs[0])
        return np.hstack([past[first:][: len(inputs)] for first in range(self.input_lags)][::-1])


class _System:
    """The matrices of a form, padded with states that stay at zero."""

    def __init__(self, form: Components, inputs: int) -> None:
        self.own, self.states = form.states(0), form.states(inputs)
        size = 2 ** max(self.states - 1, 3).bit_length()
        size = min(size, self.states + -self.states % 16)
        self.transition, self.loading = np.eye(size), np.eye(1, size)[0]
        self.transition[0, 1] = form.trend
        self.shocked = list(range(2 + form.trend))  # the variance of the noise and of each state
        for number, season in enumerate(form.seasons, 2 + form.trend):
            for angle in 2 * np.pi * np.arange(1, 1 + season.harmonics) / season.period:
                first, cos, sin = len(self.shocked) - 1, np.cos(angle), np.sin(angle)
                self.transition[first : first + 2, first : first + 2] = [[cos, sin], [-sin, cos]]
                self.loading[first], self.shocked = 1, [*self.shocked, number, number]
        self.start = np.vstack(
            [0 * self.loading, DIFFUSE * (np.arange(size) < self.states), np.eye(size)]
        )

    def design(self, regressors: Array) -> Array:
        rows = np.tile(self.loading, (len(regressors), 1))
        rows[:, self.own : self.states] = regressors
        return rows

    def spread(self, variances: Array) -> Array:
        """A form's variances, as that of the noise and then those of the states' shocks."""
        return np.append(variances[self.shocked], np.zeros(len(self.loading) - self.own))

    def filter(
        self,
        values: Array,
        design: Array,
        variances: Array,
        state: Array,
        moments: Array | None = None,
    ) -> Array:
        """(2, steps): the innovations and their variances. It fills `moments` and moves `state`."""
        found, run = np.empty((len(values), 2)), _library(len(self.loading)).filter
        matrices = self.transition, self.spread(variances), design
        invoke(run, len(values), *matrices, values, state, found, moments)
        return found.T

    def ahead(
        self, moments: Array, regressors: Array, variances: Array, horizon: int, memory: Memory
    ) -> tuple[Array, Array]:
        """Each row's mean and variance, from the `moments` of `horizon` rows before."""
        loading, spread = self.loading, self.spread(variances)
        unforeseen = spread[0]
        for _ in range(horizon - 1):
            unforeseen, loading = unforeseen + loading**2 @ spread[1:], loading @ self.transition
        needed = np.vstack([loading, np.eye(len(loading))[self.own : self.states]])
        means = memory["mean"].delayed(
            np.einsum("ki,ti->tk", needed, moments[:, 0]), horizon, np.nan
        )
        covariances = memory["covariance"].delayed(
            needed @ moments[:, 1:] @ needed.T, horizon, np.nan
        )
        weights = np.column_stack([np.ones(len(regressors)), regressors])
        uncertainty = np.einsum("ti,tij,tj->t", weights, covariances, weights)
        return np.einsum("ti,ti->t", weights, means), unforeseen + np.maximum(uncertainty, 0)


@cache
def _library(states: int) -> ctypes.CDLL:
    return build.load(Path(__file__).with_name("structural.c"), f"#define STATES {states}\n")


@dataclass(frozen=True)
class Fit:
    """A form with its variances: of the noise, the level, the slope if any, and each season."""

    form: Components
    variances: Array

    @property
    def warm_up(self) -> int:
        return self.form.states(0) + self.form.input_lags

    def predict(
        self, column: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> tuple[Array, Array]:
        """Means and variances, (horizons, steps); NaN until a value has been seen."""
        mean, variance = np.full((2, len(horizons), len(column)), np.nan)
        kept, regressors = memory.kept, self.form.regressors(inputs, memory["inputs"])
        first = 0 if kept else int(np.isfinite(column).argmax())
        if not kept and np.isnan(column[first]):
            return mean, variance
        scale, origin = self.variances.sum(), kept.setdefault("origin", np.array(column[first]))
        system, shares = _System(self.form, inputs.shape[1]), self.variances / scale
        kept["state"] = state = np.array(kept.get("state", system.start), order="C")
        for start in range(first, len(column), BLOCK):
            rows = slice(start, start + BLOCK)
            moments = np.empty((len(column[rows]), len(state) - 1, len(state) - 2))
            system.filter(
                column[rows] - origin, system.design(regressors[rows]), shares, state, moments
            )
            for index, horizon in enumerate(horizons):
                found = system.ahead(moments, regressors[rows], shares, horizon, memory[horizon])
                mean[index, rows], variance[index, rows] = found
        return origin + mean, scale * variance


@dataclass(frozen=True)
class Fits(EachColumn):
    columns: tuple[Fit, ...]


def choose(
    series: Series, index: int, trend: bool | None, periods: Sequence[float], search: bool
) -> Fit:
    """Add components to a column's model while they predict better.

    With `search`, the `periods` are tried beside those that the errors show. Otherwise they are
    the seasons.
    """

    def latest(count: int) -> Pieces:
        return sorted(latest_pieces(series, index, count)[:MOST_PIECES], key=lambda p: -len(p[0]))

    recent, count = latest(CHOOSING_ROWS), series.inputs.shape[1]
    seen = int(np.isfinite(recent[0][0]).sum())
    best = fit(Components(bool(trend), (), 1), recent)
    if not search and seen > 2:
        for period in periods:
            season = with_period(_errors(best, *recent[0]), period)
            best = fit(replace(best.form, seasons=(*best.form.seasons, season)), recent)
    tried, room = {best.form}, min(MOST_STATES, seen // 2)
    while seen >= 8:
        form = best.form
        # Each form, with the log score that it must gain: more for a season, found by searching.
        forms = {replace(form, input_lags=lags): 2.0 for lags in INPUT_LAGS if count}
        if trend is None:
            forms[replace(form, trend=not form.trend)] = 0.0 if form.trend else 2.0
        harmonics = min(MOST_HARMONICS, (room - form.states(count)) // 2)
        if search and len(form.seasons) < 2 and harmonics > 0:
            errors = _errors(best, *latest(5 * CHOOSING_ROWS)[0])
            found = strongest(errors, seen / 2, harmonics, periods)
            if found and all(found.period != season.period for season in form.seasons):
                forms[replace(form, seasons=(*form.seasons, found))] = np.log(seen)
        rivals = [fit(f, recent) for f in forms if f not in tried and f.states(count) <= room]
        tried |= set(forms)
        gains = [
            sum(_gain(one, best, *piece) for piece in recent) - forms[one.form] for one in rivals
        ]
        if max(gains, default=0) <= 0:
            break
        best = rivals[int(np.argmax(gains))]
    longer = latest(max(CHOOSING_ROWS, FITTING_WORK // best.form.states(count)))
    more = sum(len(values) for values, _ in longer) > sum(len(values) for values, _ in recent)
    return fit(best.form, longer, best) if more else best


def fit(form: Components, pieces: Pieces, near: Fit | None = None) -> Fit:
    """Maximum likelihood, given as many first values of each piece as there are states."""
    from scipy.optimize import minimize

    count, states = 2 + form.trend + len(form.seasons), form.states(pieces[0][1].shape[1])
    steps = np.concatenate([np.diff(values[np.isfinite(values)]) for values, _ in pieces])
    spread = np.mean(steps**2) if len(steps) else 0
    pieces = [piece for piece in pieces if np.isfinite(piece[0]).sum() >= states + 2]
    if not pieces or not spread:
        return Fit(form, np.full(count, (spread or (1e-12 if pieces else 1)) / count))
    system, prepared = _System(form, pieces[0][1].shape[1]), []
    for values, inputs in pieces:
        counted = np.isfinite(values) & (np.arange(len(values)) >= _burn(values, states))
        design = system.design(form.regressors(inputs, Memory()))
        prepared.append(((values - values[0]) / np.sqrt(spread), design, counted))
    scored = sum(counted.sum() for *_, counted in prepared)

    def shares(log_ratios: Array) -> Array:
        ratios = np.exp([0, *log_ratios])
        return ratios / ratios.sum()

    def cost(log_ratios: Array) -> float:
        """The variances' sum has a closed form, which leaves their ratios to search for."""
        runs = [
            system.filter(values, design, shares(log_ratios), system.start.copy())[:, counted]
            for values, design, counted in prepared
        ]
        errors, variances = np.hstack(runs)
        total = max(np.mean(errors**2 / variances), 1e-80)
        return float(np.log(total) + np.log(variances).mean()) / 2

    starts = [np.array([a, *[b] * (count - 2)]) for a, b in product((-6, -2, 2), (-12, -6, 0))]
    if near:
        starts = [np.log(near.variances[1:] / near.variances[0])]
    # Many forms are fitted, so one rough descent has to do: `minimise` takes five times as long.
    start = min(np.unique(starts, axis=0), key=cost)
    options = {"eps": 1e-4, "ftol": 1e-10, "gtol": 1e-2 / scored, "maxfun": 200}
    found = minimize(cost, start, bounds=[LOG_RATIO] * (count - 1), options=options)
    unscaled = Fit(form, shares(found.x))
    scale = np.nanmean(np.concatenate([_errors(unscaled, *piece) for piece in pieces]) ** 2)
    return Fit(form, unscaled.variances * max(scale, 1e-12 * spread))


def _burn(values: Array, states: int) -> int:
    """How many rows it takes to see a value for each state."""
    return int(np.flatnonzero(np.isfinite(values))[:states][-1]) + 1


def _errors(found: Fit, values: Array, inputs: Array) -> Array:
    """Standardised one-step errors; NaN while the start is diffuse."""
    errors = standardised_errors(found, values, inputs)
    errors[: _burn(values, found.form.states(inputs.shape[1]))] = np.nan
    return errors


def _gain(rival: Fit, best: Fit, values: Array, inputs: Array) -> float:
    """The rival's lead in log score, on the rows where neither is still diffuse."""
    burn = _burn(values, max(one.form.states(inputs.shape[1]) for one in (rival, best)))

    def score(one: Fit) -> float:
        (mean,), (variance,) = one.predict(values, inputs, [1], Memory())
        return float(-0.5 * np.nansum((np.log(variance) + (values - mean) ** 2 / variance)[burn:]))

    return score(rival) - score(best)
