"""Find how true states move, as a sparse flow or a sparse map.

The change over an interval is the mean of the flow's terms along the way. So they are evaluated
first at the midpoint, and then as the mean over the fit's own Runge-Kutta stages. That recovers a
differential equation whose map from row to row has no short formula.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.hybrid.recorded import Recorded, stretches
from signalbench.hybrid.sparse import REWEIGHTINGS, Fitted, regress, trusted
from signalbench.hybrid.terms import Library, design, totals
from signalbench.hybrid.thresholds import with_thresholds

DEGREE, MOST_TERMS = 3, 1000
ROUNDS, FINER = 3, 4
LONGEST_GAP = 64  # in rows, between true states


class Spans(NamedTuple):
    """From one row whose state is known to the next. The last axis of each array counts them."""

    first: Array  # (states, intervals)
    change: Array  # likewise, with an angle's wrapped
    dt: Array  # (rows, intervals): of each row on the way, and then zeros
    inputs: Array  # (rows, count, intervals); at uneven times, followed by each over dt
    begins: np.ndarray  # the row of each

    @classmethod
    def of(cls, data: Recorded, states: Array, periods: Array) -> Spans:
        known = np.flatnonzero(np.isfinite(states).all(axis=1))
        begins, gaps = known[:-1], np.diff(known)
        elapsed = np.diff(np.cumsum(np.nan_to_num(data.dt))[known])
        within = (data.series.positions()[known[1:]] >= gaps) & (elapsed > 0)
        longest = min(np.median(gaps[within]), LONGEST_GAP) if within.any() else 0
        if not (within := within & (gaps <= longest)).any():
            raise InputError(
                "identifying a model needs pairs of rows whose states are all known, "
                f"at most {LONGEST_GAP} rows apart"
            )
        begins, gaps = begins[within], gaps[within]
        ahead = np.arange(1, gaps.max() + 1)[:, None]
        rows = begins + np.minimum(ahead, gaps)
        dt, inputs = data.dt[rows] * (ahead <= gaps), data.series.inputs[rows].swapaxes(1, 2)
        change = wrapped(states[begins + gaps] - states[begins], periods)
        moving = dt.any(axis=1)
        if np.ptp(dt[dt > 0]) > 0.01 * data.usual_dt:  # an input may be an amount, and not a rate
            inputs = np.hstack([inputs, inputs / np.where(dt > 0, dt, np.inf)[:, None]])
        return cls(states[begins].T, change.T, dt[moving], inputs[moving], begins)

    @property
    def elapsed(self) -> Array:
        return self.dt.sum(axis=0)

    def variables(self, share: float | Array = 0.0) -> Array:
        """The states so far along a straight line, and the mean inputs."""
        weights = (self.dt / self.elapsed)[:, None]
        return np.vstack([self.first + share * self.change, (self.inputs * weights).sum(axis=0)])

    def follow(
        self, rates: Callable[[Array], Array], substeps: int, of: Callable[[Array], Array]
    ) -> Array:
        """The mean over time of a function of the variables. With no substeps, by Euler's rule."""
        x, total = self.first, 0.0
        stages = ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1), (1 / 6, 0)) if substeps else ((1, 0),)
        for dt, inputs in zip(self.dt, self.inputs, strict=True):
            for h in [dt / max(substeps, 1)] * max(substeps, 1):
                base = point = x
                for weight, onward in stages:
                    slope = rates(variables := np.vstack([point, inputs]))
                    total = total + of(variables) * (weight * h / self.elapsed)
                    x, point = x + slope * (weight * h), base + slope * (onward * h)
        return np.asarray(total)


class Dynamics(NamedTuple):
    fitted: Fitted  # its residuals are for one unit of time
    substeps: int  # Runge-Kutta steps in a row; none for a map, x' = x + dt rates(x)
    begins: np.ndarray  # the row at which each residual's interval begins

    def rates(self, variables: Array) -> Array:
        return totals(self.fitted.sums, self.fitted.weights, variables)

    @property
    def criterion(self) -> float:
        """The extended BIC."""
        residuals = self.fitted.residuals
        value = len(self.begins) * np.log(np.mean(residuals**2, axis=1) + 1e-300).sum()
        return float(value + self.fitted.penalty) if np.isfinite(value) else np.inf


def dynamics_of(intervals: Spans, angles: Array, moving: np.ndarray) -> Dynamics:
    """Of the states that are `moving`; the others are regimes, which have no rates.

    `angles` has the period of each state and input.
    """
    angles = np.pad(angles, (0, len(variables := intervals.variables()) - len(angles)))
    library = Library.of(variables, angles, DEGREE, MOST_TERMS)
    kept = stretches(len(intervals.begins), library.most_rows // len(intervals.dt))
    intervals = Spans(*(part[..., kept] for part in intervals))
    targets, shares = intervals.change / intervals.elapsed * moving[:, None], intervals.elapsed**0.5
    library = with_thresholds(library, intervals.variables(), targets)
    terms = library.terms

    def judged(fitted: Fitted, substeps: int) -> Dynamics:
        found = Dynamics(fitted, substeps, intervals.begins)
        residuals = (targets - intervals.follow(found.rates, substeps, found.rates)) * shares
        return found._replace(fitted=fitted._replace(residuals=residuals))

    def refined(found: Dynamics, rounds: int) -> Dynamics:
        tried = [found]
        for _ in range(rounds):
            table = intervals.follow(found.rates, found.substeps, lambda v: design(terms, v))
            if not np.isfinite(table).all():
                break
            trust = trusted(found.fitted.residuals)
            weights = shares if trust is None else shares * trust
            fitted = regress(library, table, targets, weights, reweightings=0)
            tried.append(found := judged(fitted, found.substeps))
            if fitted.sums == tried[-2].fitted.sums and len(tried) > 2:
                break
        return min(tried, key=lambda one: one.criterion)

    def from_point(share: float, substeps: int, reweightings: int) -> Dynamics:
        table = design(terms, intervals.variables(share * moving[:, None]))
        return judged(regress(library, table, targets, shares, reweightings), substeps)

    with np.errstate(all="ignore"):
        flow = refined(from_point(0.5, 1, 1), ROUNDS)
        finer = judged(flow.fitted, FINER)
        gap = np.std(finer.fitted.residuals - flow.fitted.residuals, axis=1)
        if (gap > 0.1 * flow.fitted.residuals.std(axis=1)).any():
            flow = min(flow, refined(finer, ROUNDS), key=lambda one: one.criterion)
        mapped = refined(from_point(0, 0, 0), ROUNDS if len(intervals.dt) > 1 else 0)
        if flow.criterion < mapped.criterion - np.log(len(shares)):
            return flow
        if len(intervals.dt) == 1 and trusted(mapped.fitted.residuals) is not None:
            return from_point(0, 0, REWEIGHTINGS)
    return mapped


def white_noise_in(residuals: Array, begins: np.ndarray) -> Array:
    """For each state, the variance of the error in its true values; zero unless it is plain.

    Such an error enters two successive changes with opposite signs. It is found at half of the
    residuals' variance or less, since the model's own noise is not anticorrelated.
    """
    gaps = np.diff(begins)
    adjacent = gaps == (gaps.min() if len(gaps) else 0)
    if (count := int(adjacent.sum())) < 10 or not len(residuals):
        return np.zeros(len(residuals))
    signs = np.sign(residuals - np.median(residuals, axis=1, keepdims=True))
    agreement = np.mean((signs[:, 1:] * signs[:, :-1])[:, adjacent], axis=1)
    pooled = agreement.mean() * np.sqrt(count * len(signs))
    plain = (agreement * np.sqrt(count) < -3.5) | (pooled < -3.5)
    correlation = np.clip(np.sin(np.pi / 2 * agreement), -0.5, 0)
    return -correlation * np.mean(residuals**2, axis=1) * plain
