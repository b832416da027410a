"""Following a column's level from its past. Time runs along the first axis, with no gaps."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from signalbench.core.arrays import Array
from signalbench.core.gaps import past
from signalbench.core.memory import Memory

GAINS = np.geomspace(0.01, 1, 25)
# Dickey and Fuller's t at 0.1%. Mistaking a drift for a stationary series is the costly error.
REVERTS_BELOW = -4.1
TREND_GAIN = 0.15  # the most for a line through one series whose slope does not drift
SHIFT_RUNS = (3, 15)  # the rows whose median innovation shows a large shift, and a small one
QUICK_GAIN = 0.5  # a level that moves this quickly follows a shift by itself
GAIN_AFTER_SHIFT = 0.03  # of a column that had been stationary


def running_mean(values: Array, gain: float, memory: Memory | None = None) -> Array:
    """The mean of the rows so far, with weights that fall by 1 - gain for each row of age."""
    origin, sums, weights = _sums(values, 1 - gain, memory or Memory())
    return origin + sums / weights


def running_line(values: Array, gain: float, memory: Memory | None = None) -> tuple[Array, Array]:
    """The end and the slope of the least-squares line through the rows so far, weighted likewise.

    This is Brown's double exponential smoothing, exact from the second row on.
    """
    discount, kept = 1 - gain, memory or Memory()

    def with_age(sums: Array, name: str) -> Array:
        """From the sums of weight x value, those of weight x age x value."""
        return discount * kept[name]["lag"].delayed(kept[name].discounted_sum(sums, discount), 1)

    origin, sums, weights = _sums(values, discount, kept)
    ages = with_age(weights, "ages")
    totals = sums, weights, ages, with_age(ages, "squares"), with_age(sums, "moment")
    level, slope = line_through(*totals)
    return origin + level, slope


def line_through(
    sums: Array, weights: Array, ages: Array, aged_ages: Array, aged_sums: Array
) -> tuple[Array, Array]:
    """The end and the slope from discounted sums, of which the last three are weighted by age."""
    mean_age = ages / weights
    age_squares = 2 * aged_ages + ages - ages * mean_age  # about their mean; zero for one row
    slope = (mean_age * sums - aged_sums) * (age_squares > 0) / (age_squares + (age_squares <= 0))
    return sums / weights + slope * mean_age, slope


def _sums(values: Array, discount: float, memory: Memory) -> tuple[Array, Array, Array]:
    """The first row, the discounted sums of the rows less it, and those of their weights."""
    origin = memory.kept.setdefault("origin", values[:1].copy()) if len(values) else values
    ones = np.ones((len(values),) + (1,) * (values.ndim - 1))
    sums = memory["sums"].discounted_sum(values - origin, discount)
    return origin, sums, memory["weights"].discounted_sum(ones, discount)


class Track(NamedTuple):
    """What is known once row t is in. The next row is expected at level + slope."""

    level: Array
    slope: Array
    innovations: Array  # each value less what was expected of it


@dataclass(frozen=True)
class Tracker:
    """A constant, a running mean, that with a running mean of its errors, or a running line."""

    centre: float = 0.0  # the training mean
    drifts: bool = False  # whether it strays from the centre for good
    gain: float = 0.0  # zero to stay at the centre
    slope_gain: float = 0.0
    is_line: bool = False
    shift_bounds: tuple[float, ...] = ()  # for each of SHIFT_RUNS; past one, it starts afresh

    @classmethod
    def fit(
        cls, table: Array, centre: float, drifts: bool, most_left: float, least_gain: float
    ) -> Self:
        """From sequences side by side, which end in NaN. `drifts` insists on a level.

        A stationary column gets one too, if that leaves at most `most_left` of its variance.
        """
        gain, share, strays = _follow(table)
        drifts = drifts or strays
        if not drifts and share > most_left:
            return cls(centre)
        best = cls(centre, drifts, max(gain, least_gain))
        errors = best.track(table).innovations[1:]
        count = np.count_nonzero(~np.isnan(errors[1:]))
        if count < 2 or np.nanstd(errors) <= 1e-14 * np.nanmax(np.abs(table)):
            return best
        margin = 1 - 10 / count  # by which a slope has to lower the squared errors
        if drifts:
            slope_gain, _, slope_drifts = _follow(errors)
            # A slow mean has to help too, or a short series' season would pass for a slope.
            slow = np.clip(20 / len(errors), 0.02, 0.2)
            if slope_drifts and _share_left(errors, slow) < margin:
                best = replace(best, slope_gain=slope_gain)
        if drifts or table.shape[1] > 1:
            # A quick line would also suit a smooth cycle, whose shape it hides from the network.
            quickest = 0.99 if best.slope_gain or table.shape[1] > 1 else TREND_GAIN
            gains = np.unique(GAINS.clip(least_gain, quickest)).tolist()
            lines = (cls(centre, drifts, gain, is_line=True) for gain in gains)
            line = min(lines, key=lambda line: line._error(table))
            if line._error(table) < margin * best._error(table):
                return line
        return best

    def watching_for_shifts(self, table: Array) -> Self:
        """With bounds well beyond the runs of innovations in these training rows."""
        if self.gain >= QUICK_GAIN or len(table) <= max(SHIFT_RUNS):
            return self
        innovations, bounds = self.track(table).innovations, []
        for run in SHIFT_RUNS:
            medians = np.abs(_medians(innovations, run))
            # Noise alone moves a median by this much, though few rows may not show it.
            least = 1.25 * np.sqrt(np.nanmean(innovations**2) / run)
            usual = max(np.sqrt(np.nanmean(medians**2)), least, 1e-9 * np.nanmax(np.abs(table)))
            bounds.append(float(max(6 * usual, 1.5 * np.nanmax(medians))))
        return replace(self, shift_bounds=tuple(bounds))

    def track(self, values: Array, memory: Memory | None = None) -> Track:
        """After each level shift in one sequence, it starts afresh from the shift's first rows."""
        memory, longest = memory or Memory(), max(SHIFT_RUNS)
        if not self.shift_bounds:
            return self._unbroken(values, memory)
        rows, run = memory.with_past(values, longest), memory["run"]
        track, moved = np.zeros((3, len(rows))), replace(self, gain=self.gain or GAIN_AFTER_SHIFT)
        start, answered, span = longest, longest, len(values)
        while start < len(rows):  # looking ever further ahead keeps the work linear in the rows
            tracker = moved if "shifted" in memory.kept else self
            part = np.array(tracker._unbroken(rows[start : start + span], run))
            stop = start + part.shape[1]
            track[:, answered:stop] = part[:, answered - start :]
            recent = np.append(run.kept.get("innovations", []), part[-1])
            if found := self._first_shift(recent):
                start, detected = (stop - len(recent) + row for row in found)
                answered, span, memory.kept["shifted"] = max(answered, detected), 256, np.ones(())
                run.clear()
            else:
                start, answered, span = stop, max(answered, stop), 4 * span
                run.kept["innovations"] = recent[1 - longest :]
        return Track(*track[:, longest:])

    def climb(self, slope: Array, horizon: int) -> Array:
        """The change that is expected of the level in so many rows."""
        return (1 + (horizon - 1) * (1 if self.is_line else self.gain)) * slope

    def _unbroken(self, values: Array, memory: Memory) -> Track:
        slope = np.zeros(values.shape)
        if not self.gain:
            return Track(slope + self.centre, slope, values - self.centre)
        if self.is_line:
            level, slope = running_line(values, self.gain, memory["line"])
            innovations = values - memory["expected"].delayed(level + slope, 1, values[:1])
            innovations[memory.rows(len(values)) < 2] *= 0  # it takes two rows to expect anything
            return Track(level, slope, innovations)
        level = running_mean(values, self.gain, memory["level"])
        errors = values - memory["expected"].delayed(level, 1, values[:1])
        if not self.slope_gain:
            return Track(level, slope, errors)
        slope = running_mean(errors, self.slope_gain, memory["slope"])
        return Track(level, slope, errors - memory["climb"].delayed(slope, 1))

    def _first_shift(self, innovations: Array) -> tuple[int, int] | None:
        """The row from which to start afresh, and the later one at which the shift is plain."""
        shifts = []
        for run, bound in zip(SHIFT_RUNS, self.shift_bounds, strict=True):
            if len(innovations) >= run and np.abs(innovations).max() > bound:
                rows = np.flatnonzero(np.abs(_medians(innovations, run)) > bound) + run - 1
                shifts += [(int(row) - run // 2, int(row)) for row in rows[:1]]
        return min(shifts, key=lambda shift: shift[1], default=None)

    def _error(self, table: Array) -> float:
        return float(np.nanvar(self.track(table).innovations[2:]))


def _medians(values: Array, run: int) -> Array:
    """Of every `run` consecutive rows, an odd number."""
    return np.sort(sliding_window_view(values, run, axis=0), axis=-1)[..., run // 2]


def _share_left(table: Array, gain: float) -> float:
    """The mean squared error of the running level as a prediction, over the variance."""
    errors = table[1:] - running_mean(table, gain)[:-1]
    return float(np.nanmean(errors**2) / (np.nanvar(table) or 1.0))


def _follow(table: Array) -> tuple[float, float, bool]:
    """The gain that predicts best, the share of the variance that it leaves, and if they drift."""
    if len(table) < 2:
        return 1.0, 1.0, False
    table = (table - np.nanmean(table)) / (np.nanstd(table) or 1.0)
    shares = [_share_left(table, gain) for gain in GAINS]
    gain, share = float(GAINS[np.argmin(shares)]), float(min(shares))
    return gain, share, share < 1 and not _reverts(table, gain)


def _reverts(table: Array, gain: float) -> bool:
    """The augmented Dickey-Fuller test, on the running level so that noise cannot sway it."""
    levels = running_mean(table, gain)[:-1]
    lags = min(len(levels) // 10, 30)
    rows = np.vstack(
        [
            np.column_stack([np.ones(len(level)), past(errors, lags), level, errors])[lags:]
            for level, errors in zip(levels.T, (table[1:] - levels).T, strict=True)
        ]
    )
    rows = rows[~np.isnan(rows[:, -1])]
    if len(rows) < max(20, lags + 4):
        return False
    (own, shared), (_, residual) = np.asarray(np.linalg.qr(rows, mode="r"))[-2:, -2:]
    freedom = len(rows) - lags - 2
    noise = max(abs(residual) / np.sqrt(freedom), 1e-9)  # above rounding, for an exact pattern
    return bool(np.sign(own) * shared < REVERTS_BELOW * noise)
