"""Harvey's (1989) structural model of one series, on statsmodels' Kalman filter.

y_t = level_t + seasons_t + b . (u_t, ..., u_{t-lags+1}) + noise_t

The level is a random walk, whose slope may be another. A season is a sum of sinusoids whose
amplitudes are random walks. The weights b are constant states, so the filter learns them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from signalbench.baselines import seasons
from signalbench.baselines.seasons import Season
from signalbench.core.arrays import Array
from signalbench.core.gaps import shifted

# The variance of every initial state, relative to a step's. The exact diffuse recursions lose all
# precision where states can barely be told apart, as a slope and a long season cannot at first.
DIFFUSE = 1e7
BLOCK = 1_000  # rows filtered at a time, since each keeps a covariance matrix
CHOOSING_ROWS = 2_000  # the latest so many choose the components
FITTING_WORK = 40_000  # rows x states for the final variances
MOST_STATES = 32  # past which no component is added unasked
INPUT_LAGS = (4, 8)
LOG_RATIO = (-25.0, 12.0)  # bounds on each variance, relative to the noise's


@dataclass(frozen=True)
class Form:
    """Which components there are."""

    trend: bool
    seasons: tuple[Season, ...]
    input_lags: int

    def states(self, inputs: int) -> int:
        waves = sum(season.harmonics for season in self.seasons)
        return 1 + self.trend + 2 * waves + inputs * self.input_lags

    def regressors(self, inputs: Array) -> Array:
        return np.hstack([shifted(inputs, lag) for lag in range(self.input_lags)])

    def system(self, values: Array, regressors: Array) -> Any:
        from statsmodels.tsa.statespace.structural import UnobservedComponents

        model = UnobservedComponents(
            values,
            level="lltrend" if self.trend else "llevel",
            freq_seasonal=[season._asdict() for season in self.seasons] or None,
            exog=regressors if regressors.size else None,
            mle_regression=False,
        )
        model.ssm.initialize_approximate_diffuse(DIFFUSE)
        model.ssm.tolerance = 0  # never assume a steady state, which a gap would end
        return model


@dataclass(frozen=True)
class Fit:
    """A form with its variances: of the noise, the level, the slope if any, and each season."""

    form: Form
    variances: Array

    def predict(self, values: Array, inputs: Array, horizon: int) -> tuple[Array, Array]:
        """Each row's mean and variance given the rows up to `horizon` before it.

        Both are NaN until a value has been seen.
        """
        mean, variance = np.full((2, len(values)), np.nan)
        first = int(np.isfinite(values).argmax())
        if np.isnan(values[first]):
            return mean, variance
        scale, regressors = self.variances.sum(), self.form.regressors(inputs)
        ahead = None
        for start in range(first, len(values) - horizon, BLOCK):
            rows = slice(start, min(start + BLOCK, len(values) - horizon))
            model = self.form.system(values[rows] - values[first], regressors[rows])
            model.update(self.variances / scale)
            if ahead is not None:
                model.ssm.initialize_known(*ahead)
            run = model.ssm.filter()
            ahead = run.predicted_state[:, -1], run.predicted_state_cov[:, :, -1]
            later = slice(rows.start + horizon, rows.stop + horizon)
            mean[later], variance[later] = _project(run, regressors[later], horizon)
        return values[first] + mean, scale * variance


def _project(run: Any, regressors: Array, horizon: int) -> tuple[Array, Array]:
    """The observation `horizon` rows after each row of a filter's run."""
    transition, selection = run.transition[:, :, 0], run.selection[:, :, 0]
    shock = selection @ run.state_cov[:, :, 0] @ selection.T
    own = run.design[0, :, 0].copy()
    components = len(own) - regressors.shape[1]
    own[components:] = 0
    spread = run.obs_cov[0, 0, 0]
    for _ in range(horizon - 1):
        spread, own = spread + own @ shock @ own, own @ transition
    loading = np.tile(own, (len(regressors), 1))
    loading[:, components:] = regressors
    states, covariances = run.predicted_state[:, 1:], run.predicted_state_cov[:, :, 1:]
    doubt = np.einsum("ti,ijt,tj->t", loading, covariances, loading)
    return np.einsum("ti,it->t", loading, states), spread + np.maximum(doubt, 0)


def choose(values: Array, inputs: Array, trend: bool | None, period: float | None) -> Fit:
    """Add components while they predict better. A period of 0 forbids seasons; None looks."""
    window, count = _latest(values, CHOOSING_ROWS), inputs.shape[1]
    recent = values[window], inputs[window]
    seen = int(np.isfinite(recent[0]).sum())
    best = fit(Form(bool(trend), (), 1), *recent)
    if period and seen > 2:
        season = seasons.with_period(_errors(best, *recent), period)
        best = fit(replace(best.form, seasons=(season,)), *recent)
    tried, room = {best.form}, min(MOST_STATES, seen // 2)
    while seen >= 8:
        form = best.form
        # Each form, with the log score that it must gain: more for a season, found by searching.
        forms = {replace(form, input_lags=lags): 2.0 for lags in INPUT_LAGS if count}
        if trend is None:
            forms[replace(form, trend=not form.trend)] = 0.0 if form.trend else 2.0
        if period is None and len(form.seasons) < 2:
            longer = _latest(values, 5 * CHOOSING_ROWS)
            errors = _errors(best, values[longer], inputs[longer])
            harmonics = min(seasons.MOST_HARMONICS, (room - form.states(count)) // 2)
            found = seasons.strongest(errors, seen / 2, harmonics) if harmonics > 0 else None
            if found and all(found.period != season.period for season in form.seasons):
                forms[replace(form, seasons=(*form.seasons, found))] = np.log(seen)
        rivals = [fit(f, *recent) for f in forms if f not in tried and f.states(count) <= room]
        tried |= set(forms)
        gains = [_gain(rival, best, *recent) - forms[rival.form] for rival in rivals]
        if max(gains, default=0) <= 0:
            break
        best = rivals[int(np.argmax(gains))]
    longer = _latest(values, max(CHOOSING_ROWS, FITTING_WORK // best.form.states(count)))
    return best if longer == window else fit(best.form, values[longer], inputs[longer], best)


def fit(form: Form, values: Array, inputs: Array, near: Fit | None = None) -> Fit:
    """Maximum likelihood, given as many first values as there are states. Row 0 has a value."""
    from scipy.optimize import minimize

    count = 2 + form.trend + len(form.seasons)
    burn = _burn(values, form.states(inputs.shape[1]))
    spread = np.mean(np.diff(values[np.isfinite(values)]) ** 2) if len(values) > 1 else 0
    scored = np.isfinite(values[burn:]).sum()
    if scored < 2 or not spread:
        return Fit(form, np.full(count, (spread or (1e-12 if scored else 1)) / count))
    model = form.system((values - values[0]) / np.sqrt(spread), form.regressors(inputs))
    # The variances' sum has a closed form, which leaves their ratios to search for.
    model.ssm.filter_concentrated, model.ssm.loglikelihood_burn = True, burn

    def shares(log_ratios: Array) -> Array:
        ratios = np.exp([0, *log_ratios])
        return ratios / ratios.sum()

    def cost(log_ratios: Array) -> float:
        model.update(shares(log_ratios))
        with np.errstate(all="ignore"):  # an exact fit has no finite likelihood
            return float(np.nan_to_num(-model.ssm.loglike() / scored, nan=-99, neginf=-99))

    starts = [np.array([a, *[b] * (count - 2)]) for a, b in product((-6, -2, 2), (-12, -6, 0))]
    if near:
        starts = [np.log(near.variances[1:] / near.variances[0])]
    start = min(np.unique(starts, axis=0), key=cost)
    options = {"eps": 1e-4, "ftol": 1e-10, "gtol": 1e-2 / scored, "maxfun": 200}
    found = minimize(cost, start, bounds=[LOG_RATIO] * (count - 1), options=options)
    unscaled = Fit(form, shares(found.x))
    scale = np.nanmean(_errors(unscaled, values, inputs) ** 2)
    return Fit(form, unscaled.variances * max(scale, 1e-12 * spread))


def _latest(values: Array, count: int) -> slice:
    """The rows from the first to the last of the latest `count` values."""
    rows = np.flatnonzero(np.isfinite(values))[-count:]
    return slice(rows[0], rows[-1] + 1)


def _burn(values: Array, states: int) -> int:
    """How many rows it takes to see a value for each state."""
    return int(np.flatnonzero(np.isfinite(values))[:states][-1]) + 1


def _errors(found: Fit, values: Array, inputs: Array) -> Array:
    """Standardised one-step errors; NaN while the start is diffuse."""
    mean, variance = found.predict(values, inputs, 1)
    errors = (values - mean) / np.sqrt(variance)
    errors[: _burn(values, found.form.states(inputs.shape[1]))] = np.nan
    return errors


def _gain(rival: Fit, best: Fit, values: Array, inputs: Array) -> float:
    """The rival's lead in log score, on the rows where neither is still diffuse."""
    burn = _burn(values, max(one.form.states(inputs.shape[1]) for one in (rival, best)))

    def score(one: Fit) -> float:
        mean, variance = one.predict(values, inputs, 1)
        return float(-0.5 * np.nansum((np.log(variance) + (values - mean) ** 2 / variance)[burn:]))

    return score(rival) - score(best)
