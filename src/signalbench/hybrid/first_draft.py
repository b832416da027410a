"""A model from true states by regression alone, with Gaussian or Poisson noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.hybrid.dynamics import Dynamics, Spans, dynamics_of, white_noise_in
from signalbench.hybrid.equations import Equations
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import Start
from signalbench.hybrid.sensors import sensors_of
from signalbench.models.base import Model

MOST_REGIMES = 8
ROUNDING = 1e-14  # of a variance


def first_draft(data: Recorded, names: Sequence[str]) -> tuple[Model, Start | None]:
    """The model, and the distribution of x_1 if that is known better than the model's x_0 says."""
    assert data.states is not None
    if len(data.known) < len(names):
        lacking = next(name for i, name in enumerate(names) if i not in data.known)
        raise InputError(f"the state {lacking} has no value in the training rows")
    series, follows = data.series, data.series.positions() > 0
    periods = data.periods_of(data.states)
    angles = np.append(periods, data.periods_of(series.inputs))
    states = _bridged(data, periods)
    regimes = [i for i, column in enumerate(data.states.T) if _is_regime(column)]
    moving = ~np.isin(np.arange(len(names)), regimes)
    found = dynamics_of(Spans.of(data, states, periods), angles, moving)
    variables = np.hstack([states, series.inputs]).T
    sensors = sensors_of(variables, angles, len(names), series.observations)
    counts = [i for i, sensor in enumerate(sensors) if sensor.family == "poisson"]
    gaussian = [i for i in range(len(sensors)) if i not in counts]
    errors = np.reshape([sensors[i].residuals for i in gaussian], (-1, len(series)))
    values = {
        "transition_weights": found.fitted.weights,
        "observation_weights": np.concatenate([sensor.weights for sensor in sensors]),
        **_process_noise(found, states[:, moving], moving, data.usual_dt),
        **_noise("noise", errors, series.observations[:, gaussian], independent=bool(counts)),
    }
    for i in regimes:
        values |= _chain(i, data.states[:, i], follows)
    start, initial = _start(data, states, found, moving)
    form = Equations(
        tuple(names),
        series.inputs.shape[1],
        tuple(periods.tolist()),
        tuple(regimes),
        found.fitted.sums,
        found.substeps,
        tuple(sensor.terms for sensor in sensors),
        tuple(sensor.period for sensor in sensors),
        tuple(counts),
    )
    return form.model(values | initial), start


def _bridged(data: Recorded, periods: Array) -> Array:
    """The states, interpolated where others of their row are known, if few rows are whole."""
    assert data.states is not None
    states, seen = data.states.copy(), np.isfinite(data.states)
    if 2 * seen.all(axis=1).sum() >= seen.any(axis=1).sum():
        return states
    clock = np.cumsum(np.nan_to_num(data.dt))
    for rows in data.series.slices():
        for column, known, period in zip(states[rows].T, seen[rows].T, periods, strict=True):
            if known.any():
                values = np.unwrap(column[known], period=period) if period else column[known]
                line = np.interp(clock[rows], clock[rows][known], values, np.nan, np.nan)
                line = line.round() if _is_regime(column) else line
                column[:] = np.where(known | ~seen[rows].any(axis=1), column, line)
    return states


def _is_regime(column: Array) -> bool:
    values = np.unique(column[np.isfinite(column)])
    return 1 < len(values) <= MOST_REGIMES and np.array_equal(values, np.arange(len(values)))


def _chain(index: int, column: Array, follows: np.ndarray) -> dict[str, Array]:
    """Under Jeffreys's prior."""
    pairs = np.column_stack([np.roll(column, 1), column])[follows]
    pairs = pairs[np.isfinite(pairs).all(axis=1)].astype(int)
    counts = np.full((int(np.nanmax(column)) + 1,) * 2, 0.5)
    np.add.at(counts, tuple(pairs.T), 1)
    return {
        f"initial_regime_{index}": counts.sum(axis=0) / counts.sum(),
        f"regime_{index}": counts / counts.sum(axis=1, keepdims=True),
    }


def _process_noise(
    found: Dynamics, states: Array, moving: np.ndarray, dt: float
) -> dict[str, Array]:
    """Less what the errors of the true states have added, as far as that can be told."""
    residuals = found.fitted.residuals[moving]
    if not (white := white_noise_in(residuals, found.begins)).any():
        return _noise("process", residuals, states / np.sqrt(dt), independent=not moving.all())
    variances = np.mean(residuals**2, axis=1)
    least = variances / np.sqrt(len(found.begins))
    return {"process_variance": np.maximum(variances - 2 * white, least)}


def _noise(role: str, residuals: Array, values: Array, independent: bool) -> dict[str, Array]:
    """Variances, or a covariance if the BIC prefers it. `residuals` are (count, rows), with NaN."""
    seen = np.isfinite(residuals)
    squares = column_means(residuals.T**2)
    variances = squares + ROUNDING * np.ma.masked_invalid(values).var(axis=0).filled(0) + 1e-100
    variances = np.where(seen.any(axis=1), variances, 1)
    whole = residuals[:, seen.all(axis=0)] / np.sqrt(variances)[:, None]
    size, rows = whole.shape
    if not independent and rows > 5 * size > 5:
        correlation = (whole @ whole.T / rows + 1e-9 * np.eye(size)) / (1 + 1e-9)
        gain = rows * (np.log(correlation.diagonal()).sum() - np.linalg.slogdet(correlation)[1])
        penalty = np.log(rows) * (1 + size * (size - 1) / 2)
        if gain > penalty and (correlation.diagonal() > 0.1).all():
            return {f"{role}_covariance": correlation * np.sqrt(np.outer(variances, variances))}
    return {f"{role}_variance": variances}


def _start(
    data: Recorded, states: Array, found: Dynamics, moving: np.ndarray
) -> tuple[Start | None, dict[str, Any]]:
    """From the sequences' first states. Where those are few, it reaches from them to all states.

    A spread that was learned from a few runs would be trusted in one that began elsewhere. And a
    filter takes its first tangent at the centre, so that must be where runs begin.
    """
    whole = np.asarray(np.isfinite(states).all(axis=1))
    usual, firsts = states[whole][:, moving], whole & (data.series.positions() == 0)
    count, size = int(firsts.sum()), states.shape[1]
    rounding = ROUNDING * usual.var(axis=0) + 1e-100
    earliest = [states[own][whole[own]][:1, moving] for own in data.series.slices()]
    centre = np.vstack(earliest).mean(axis=0)
    reach = np.mean((usual - centre) ** 2, axis=0) + rounding
    wide = {"initial_mean": centre, "initial_variance": reach}
    if size == moving.sum() == 1 and not _is_linear(found) and np.ptp(usual):
        wide = {"initial_range": [usual.min(), usual.max()]}  # a Gaussian's tail could overflow
    if count < 2 * size + 6 or not moving.all():
        return None, wide
    points = states[firsts].T
    if found.substeps:  # x_0 is one step back along the flow
        inputs = data.series.inputs[firsts].T
        dt, rates = np.full((1, count), -data.usual_dt), inputs / data.usual_dt
        way = Spans(points, points, dt, np.vstack([inputs, rates])[None], np.flatnonzero(firsts))
        points = points - data.usual_dt * way.follow(found.rates, found.substeps, found.rates)
    covariance = np.atleast_2d(np.cov(points)) * (count + 1) / (count - size - 2)  # one more draw
    mean, covariance = points.mean(axis=1), covariance + np.diag(rounding)
    if found.substeps:
        return None, {"initial_mean": mean, "initial_covariance": covariance}
    return Start(tuple(mean.tolist()), tuple(map(tuple, covariance.tolist()))), wide


def _is_linear(found: Dynamics) -> bool:
    terms = [term for own in found.fitted.sums for term in own]
    return all(len(term) < 2 and all(f.kind == "line" for f in term) for term in terms)
