"""Regressing an `Observer` on true states, and keeping it only where it is precise."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.gaps import carry_forward
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.networks.aids.observer import Observed, Observer
from signalbench.networks.aids.polynomials import MOST_SAMPLES, Indices, Polynomial

FEWEST_STEPS = 100  # from one true state to the next
FEWEST_SEQUENCES = 30  # from which the way that they start is learned
PRECISE = 0.05  # the most of the states' variance that a useful observer leaves
DEGREE, GAIN_DEGREES = 6, (1, 1, 1, 1, 2, 2, 2, 3, 3, 3)
WIDEST = 16  # among more states and inputs that are not alike, all is linear
FEWEST_SITES, NEIGHBOURS, READ_NEIGHBOURS = 8, 5, 3  # the latter two on each side
SEGMENT, SETTLING, LONGEST_GAP = 250, 25, 64  # rows
SIMPLER = 0.95  # the share of a simpler observer's error that a richer one must get under


class Layout(NamedTuple):
    """Each site's places among the states, the readings and the inputs of a row."""

    states: Indices
    readings: Indices
    inputs: Indices
    reads: Indices  # see `Observer.features`

    @classmethod
    def of(cls, n: int, m: int, count: int, shared: bool) -> "Layout":
        inputs = np.tile(np.arange(count), (m if shared else 1, 1))
        if not shared:
            every = np.arange(3 * n + 2 * m + count)[None]
            reads = np.delete(every, 2 * n + m + every[0, :n], axis=1)  # nothing is fed back
            return cls(every[:, :n], n + every[:, :m], n + m + inputs, reads)

        def around(most: int, width: int) -> Indices:
            """The `width` places of each site within so many of it."""
            side = min(most, (m - 1) // 2)
            places = np.arange(-side * width, (side + 1) * width)
            return (width * np.arange(m)[:, None] + places) % (m * width)

        width = n // m  # the states of a site
        states, readings = around(READ_NEIGHBOURS, width), around(READ_NEIGHBOURS, 1)
        parts = states, readings, states, states, around(0, 1), inputs
        firsts = np.cumsum([0, n, m, n, n, m])
        reads = np.hstack([first + part for first, part in zip(firsts, parts, strict=True)])
        near = around(math.ceil(NEIGHBOURS / width), width)
        return cls(near, n + around(NEIGHBOURS, 1), n + m + inputs, reads)


class Segments(NamedTuple):
    """Stretches of the sequences, as (steps, stretches, columns), with NaN past their ends."""

    states: Array
    readings: Array
    inputs: Array
    starts: Array  # (stretches, states): the state before each; NaN to start from its readings

    def observed(self, observer: Observer) -> Observed:
        return observer.run(self.readings, self.inputs, Memory.of({"x": self.starts}))

    def squares(self, observer: Observer) -> Array:
        return (self.observed(observer).estimates - self.states) ** 2


@np.errstate(all="ignore")
def fit_observer(series: Series, states: Array, cut: int, may_share: bool) -> Observer | None:
    """From the rows before `cut`, chosen and measured on the others."""
    (_, n), (_, m), count = states.shape, series.observations.shape, series.inputs.shape[1]
    known = ~np.isnan(states.sum(axis=1))
    stepped = np.flatnonzero(known[1:cut] & known[: cut - 1] & (series.positions()[1:cut] > 0)) + 1
    table = np.hstack([states, series.observations, series.inputs])
    if len(stepped) < FEWEST_STEPS or np.isnan(table[:cut]).all(axis=0).any():
        return None
    centre, spread = np.nanmean(table[:cut], axis=0), np.nanstd(table[:cut], axis=0)
    spread = np.where(spread > 0, spread, 1.0)
    for rows in series.slices():
        table[rows, n + m :] = carry_forward(series.inputs[rows], centre[n + m :])
    best, lowest = None, PRECISE / SIMPLER
    for shared in (False, True)[: 1 + (may_share and m >= FEWEST_SITES and not n % m)]:
        if shared:
            centre, spread = centre.copy(), spread.copy()
            for part in (centre[:n], centre[n : n + m], spread[:n], spread[n : n + m]):
                part[:] = np.tile(part.reshape(m, -1).mean(axis=0), m)
        fitter = _Fitter(table, centre, spread, series, cut, Layout.of(n, m, count, shared), n)
        for degree in (1, DEGREE)[: 1 + (shared or n + count <= WIDEST)]:
            if found := fitter.fit(stepped, degree):
                loss = fitter.loss(found, fitter.later)
                if loss < SIMPLER * lowest:
                    best, lowest = (fitter, found), loss
    return best[0].measured(best[1]) if best else None


class _Fitter:
    def __init__(
        self,
        table: Array,
        centre: Array,
        spread: Array,
        series: Series,
        cut: int,
        layout: Layout,
        n: int,
    ) -> None:
        self.table, self.centre, self.spread, self.layout = table, centre, spread, layout
        self.n, self.m, self.cut = n, series.observations.shape[1], cut
        firsts, width = table[[row for row in series.starts if row < cut]], n + self.m
        self.knows_start = bool((np.isfinite(firsts).sum(axis=0) >= FEWEST_SEQUENCES).all())
        self.opening_rows = firsts if self.knows_start else table[:cut]
        self.start = np.nanmean(firsts[:, :width], axis=0) if self.knows_start else centre[:width]
        usual = min(cut // len(firsts), len(table) - cut)  # rows in a stretch
        self.skipped = 0 if self.knows_start else min(SETTLING, usual // 4)
        self.earlier, self.later = (
            self._segments(series, *ends) for ends in ((0, cut), (cut, len(table)))
        )

    def fit(self, stepped: Indices, degree: int) -> Observer | None:
        """The gain is regressed on the errors that the last one left, as by Hewer (1971)."""
        (x, y, u, reads), n, m, table = self.layout, self.n, self.m, self.table
        before = np.hstack([table[stepped - 1, :n], table[stepped, n:]])
        moves = table[stepped, :n] - before[:, :n]
        dynamics = Polynomial.fit(before, moves, np.hstack([x, u]), degree)
        rows = table[: self.cut][~np.isnan(table[: self.cut, :n]).any(axis=1)]
        sensor = Polynomial.fit(rows, rows[:, n : n + m], np.hstack([x, u]), degree)
        opening = self._static(self.opening_rows, self.start, np.hstack([y, u]))
        gain = self._static(rows, self.centre[: n + m], y, range(n, n + m))
        best = Observer(
            self.centre, self.spread, self.start, opening, dynamics, sensor, gain, reads
        )
        lowest, step = self.loss(best, self.earlier), 1.0
        truth = self.earlier.states[self.skipped or 1 :].reshape(-1, n)
        for own in (own for own in GAIN_DEGREES if own <= degree):
            seen, estimates = (
                part[self.skipped or 1 :].reshape(len(truth), -1)
                for part in self.earlier.observed(best)[:2]
            )
            updates = estimates + step * (truth - estimates) - seen[:, :n]
            usable = np.isfinite(np.hstack([seen, updates])).all(axis=1)
            if not usable.any():
                return None
            places = y if own == 1 else np.hstack([x, y, u])
            gain = Polynomial.fit(seen[usable], updates[usable], places, own, range(n, n + m))
            if (loss := self.loss(tried := replace(best, gain=gain), self.earlier)) < lowest:
                best, lowest = tried, loss
            elif own > 1:
                step /= 2
        return best

    def loss(self, observer: Observer, segments: Segments) -> float:
        """The geometric mean of the shares of the states' variances that it leaves."""
        shares = self._mean(segments.squares(observer)[self.skipped :]) / self.spread[: self.n] ** 2
        return float(np.nan_to_num(np.exp(np.log(shares + 1e-30).mean()), nan=np.inf))

    def measured(self, observer: Observer) -> Observer:
        """With the sizes of its errors: once it has settled, at its start, and through a gap."""
        n, m, segments = self.n, self.m, self.earlier
        least = (1e-9 * self.spread) ** 2
        error = self._mean(self.later.squares(observer)[self.skipped :]) + least[:n]
        found = segments.observed(observer)
        seen = np.where(np.isnan(segments.readings), np.nan, found.rows[..., n : n + m])
        innovation = np.fmax(self._mean(seen[self.skipped or 1 :] ** 2), least[n : n + m])
        squares = (found.estimates - segments.states) ** 2
        early = np.array([self._mean(row[None]) for row in squares[: self.skipped]]).reshape(-1, n)
        settling = int(np.flatnonzero(np.append(True, (early > 9 * error).any(axis=1)))[-1])
        longest = min(LONGEST_GAP, len(squares) // 2)
        rows = np.arange(len(squares) - longest - 1, len(squares) // 4, -16)  # at which gaps begin
        x, growth = found.estimates[rows], [self._mean(squares[rows]) + least[:n]]
        for age in range(1, longest):
            x = observer.moved(x, found.rows[rows + age])
            growth.append(self._mean((x - segments.states[rows + age]) ** 2))
        return replace(
            observer,
            error=np.sqrt(error),
            innovation=np.sqrt(innovation),
            growth=np.fmax.accumulate(np.nan_to_num(np.array(growth) / growth[0], nan=1.0)),
            settling=settling,
            unsettled=np.fmax.reduce([error, *early, np.nanvar(self.opening_rows[:, :n], axis=0)]),
        )

    def _mean(self, values: Array) -> Array:
        """Of each column's known values; of all the sites' together, where they are alike."""
        sites = len(self.layout.reads)
        alike = values.reshape(-1, values.shape[-1] // sites)
        return np.tile(np.nansum(alike, axis=0) / (~np.isnan(alike)).sum(axis=0), sites)

    def _static(
        self, rows: Array, centre: Array, places: Indices, linear_in: range = range(0)
    ) -> Polynomial:
        """The states from the same row's readings, all less their centres."""
        centred = rows[:, : len(centre)] - centre
        rows = np.hstack([np.nan_to_num(centred), rows[:, len(centre) :]])
        return Polynomial.fit(rows, centred[:, : self.n], places, 1, linear_in)

    def _segments(self, series: Series, first: int, stop: int) -> Segments:
        """An even sample of those between two rows."""
        ends = [(max(one.start, first), min(one.stop, stop)) for one in series.slices()]
        pairs = np.array([(row, b) for a, b in ends for row in range(a, b, SEGMENT)])
        length = min(SEGMENT, np.ptp(pairs, axis=1).max())
        most = max(2 * MOST_SAMPLES // (length * len(self.layout.reads)), 8)
        firsts, stops = pairs[np.unique(np.linspace(0, len(pairs) - 1, most).round()).astype(int)].T
        rows, n, m = firsts + np.arange(length)[:, None], self.n, self.m
        table = self.table[np.minimum(rows, stops - 1)]
        table[rows >= stops, : n + m] = np.nan
        within = self.knows_start & ~np.isin(firsts, series.starts)
        starts = self.table[firsts - 1, :n]
        starts[~within | np.isnan(starts).any(axis=1)] = np.nan
        return Segments(table[..., :n], table[..., n : n + m], table[..., n + m :], starts)
