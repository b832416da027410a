"""Judge a model by its filter's errors against true states, and tune its noise to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, joined
from signalbench.filters.angles import wrapped
from signalbench.filters.result import FilterResult
from signalbench.hybrid.evidence import Evidence, Free, attempt
from signalbench.hybrid.noise import column_means, is_heavy_tailed, rounding_of
from signalbench.hybrid.recorded import Mask, Recorded
from signalbench.hybrid.sparse import rows_per_value
from signalbench.models.tracing import SymbolicModel

TUNED = ("process_noise", "process_scale", "sensor_scale")
LEAST_GAIN = 0.01  # in the loss, for a move of the noise
STRIDES = (2.0, 0.7)  # in the logarithm of a variance
FURTHEST = 24  # likewise
STRETCHES = 16  # of rows, whose means give a standard error
LONGEST_MEMORY = 50  # in rows
FEWEST_FOR_BANDS = 100


class StateErrors(NamedTuple):
    """Arrays are (rows, states with truth), with NaN where there is none."""

    squares: Array
    variances: Array  # that the filter claims

    @classmethod
    def of(cls, runs: Sequence[FilterResult], data: Recorded) -> StateErrors:
        assert data.states is not None
        truth, periods = data.states[:, data.known], runs[0].problem.symbolic.state_periods
        errors = np.vstack([run.mean for run in runs])[:, data.known] - truth
        variances = np.vstack([run.variance for run in runs])[:, data.known]
        least = rounding_of(truth) ** 2
        return cls(wrapped(errors, np.take(periods, data.known)) ** 2 + least, variances + least)

    def within(self, rows: Mask) -> StateErrors:
        return StateErrors(np.where(rows[:, None], self.squares, np.nan), self.variances)

    @property
    def loss(self) -> float:
        """The logarithm of the mean squared error, averaged over the states."""
        means = column_means(self.squares)
        return float(np.log(means[means != 0]).mean()) if means.any() else 0.0

    @property
    def robust_loss(self) -> float:
        """Halfway to that of the mean absolute error, so that one episode does not decide it."""
        return self.loss / 2 + self._replace(squares=np.sqrt(self.squares)).loss

    @property
    def is_calibrated(self) -> bool:
        """Whether its errors are of the size that it claims, as they are under a right model."""
        ratios = column_means((self.squares / self.variances).T)[
            np.isfinite(self.squares).any(axis=1)
        ]
        stretches = [one.mean() for one in np.array_split(ratios, min(len(ratios), STRETCHES))]
        error = np.std(stretches) / np.sqrt(len(stretches))
        return bool(abs(ratios.mean() - 1) < min(0.1 + 2 * error, 0.4))

    @property
    def suit_particles(self) -> bool:
        """Whether they have heavy tails, and pass soon enough for particles not to merge."""
        sizes = np.sqrt(self.squares / self.variances)
        columns = (own[np.isfinite(own)] for own in sizes.T)
        lasting = max(rows_per_value(own - own.mean()) for own in columns if len(own))
        return is_heavy_tailed(sizes) and lasting < LONGEST_MEMORY

    def gain_over(self, other: StateErrors) -> tuple[float, float]:
        """How much lower its loss is, and the standard error of that."""
        scales = (column_means(self.squares) + column_means(other.squares)) / 2 + 1e-300
        rows = column_means(((other.squares - self.squares) / scales).T)
        rows = rows[np.isfinite(self.squares).any(axis=1)]
        stretches = [one.mean() for one in np.array_split(rows, min(len(rows), STRETCHES))]
        return other.loss - self.loss, float(np.std(stretches) / np.sqrt(len(stretches) - 0.99))


def widening_of(beliefs: Sequence[Belief], data: Recorded, symbolic: SymbolicModel) -> Array:
    """For each state, the factor on its variances with which its band holds 95% of the truth.

    It is 1 unless the band's own share is clearly another. A count's band is left alone.
    """
    assert data.states is not None
    size, belief = data.states.shape[1], joined(beliefs)
    assert belief is not None
    mean, (lower, upper) = belief.mean[:, :size], belief.band() or (belief.mean,) * 2
    errors = wrapped(data.states - mean, symbolic.state_periods[:size])
    edges = np.where(errors > 0, upper[:, :size] - mean, mean - lower[:, :size])
    distances, factors = (
        np.abs(errors) / (np.maximum(edges, 0) + rounding_of(data.states)),
        np.ones(size),
    )
    for state in (i for i in data.known if not symbolic.state_support[i].discrete):
        own = distances[np.isfinite(distances[:, state]), state]
        if len(own) >= FEWEST_FOR_BANDS and own.any():
            stretches = [np.mean(one < 1) for one in np.array_split(own, STRETCHES)]
            chance = 0.05 * 0.95 * rows_per_value(own - own.mean()) / len(own)
            error = np.sqrt(max(np.var(stretches) / STRETCHES, chance))
            if abs(np.mean(own < 1) - 0.95) > max(2.5 * error, 0.01):
                factors[state] = max(np.quantile(own, 0.95) ** 2, 0.01)
    return factors


def errors_at(evidence: Evidence, free: Free, data: Recorded) -> StateErrors | None:
    """Of its filter on the observations alone, unless that fails."""
    found = attempt(lambda: StateErrors.of(evidence.runs(free), data))
    return (
        found if found and np.isfinite(found.variances).all() and np.isfinite(found.loss) else None
    )


def tuned(evidence: Evidence, data: Recorded) -> Free:
    """The sizes of the noise under which the counted true states are best estimated.

    A model's errors last from row to row, and a tangent has errors of its own. So the noise that
    is likeliest in one step is seldom the best, and with too little a filter loses the signal.
    """
    known: dict[tuple[float, ...], float] = {}
    directions = [one for name in TUNED for one in evidence.amended.whole(name)]
    for whole in evidence.amended.whole("process_scale"):  # that of the hidden states apart
        if hidden := tuple(sorted(set(whole.places) - set(data.known))):
            directions.append(whole._replace(places=hidden))

    def free(point: tuple[float, ...]) -> Free:
        return {one: step for one, step in zip(directions, point, strict=True) if step}

    def loss(point: tuple[float, ...]) -> float:
        if point not in known:
            found = errors_at(evidence, free(point), data)
            known[point] = found.within(data.counted).robust_loss if found else np.inf
        return known[point]

    def moved(point: tuple[float, ...], shift: Array) -> tuple[float, ...]:
        return tuple(np.clip(point + shift, lowest, FURTHEST).round(6).tolist())

    lowest = [0 if evidence.amended.is_on_bound(one) else -FURTHEST for one in directions]
    best, axes = (0.0,) * len(directions), np.eye(len(directions))
    for axis in axes[np.equal(lowest, 0)]:  # the loss is flat where added noise is far too small
        trial = min((moved(best, step * axis) for step in range(3, FURTHEST, 3)), key=loss)
        best = trial if loss(trial) < loss(best) - LEAST_GAIN else best
    for stride in STRIDES if directions else ():
        before = None
        while before != best:
            before = best
            for shift in (*axes, *-axes, (together := 1.0 * np.not_equal(lowest, 0)), -together):
                while loss(trial := moved(best, stride * shift)) < loss(best) - LEAST_GAIN:
                    best = trial
    return free(best)
