"""95% intervals for the entries of fitted parameters. One may end on a bound, or be infinite."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.models.space import ParameterSpace
from signalbench.parameters.importance import WeightedDraws
from signalbench.parameters.likelihood import Surface
from signalbench.parameters.search import Climb, Top

DROP = Z95**2 / 2  # of the log-likelihood, at the end of an interval
RIVAL_DROP = 3.0  # for two degrees of freedom, since a choice among peaks is one more
EDGE = 0.25  # the drop, and so the curvature, at the edge of a plateau
LONGEST = 4.0  # step in a logarithm or a logit
FLAT_STEPS = 3  # after so many that change nothing, an interval has no end


def profile_intervals(surface: Surface, top: Top) -> Array:
    """(2, entries): each one's range within `DROP` of the top, and of any nearly as high."""
    peaks = [top, *(rival for rival in top.rivals if rival.value > top.value - RIVAL_DROP)]
    ends = np.vstack([_about(surface, peak) for peak in peaks])
    return np.array([ends.min(axis=0), ends.max(axis=0)])


def _about(surface: Surface, top: Top) -> Array:
    """(3, entries): the estimates at one peak, and the ends on either side of it."""
    space = surface.space
    centre, root = off_plateaus(surface, top)
    jacobian = space.jacobian(centre)

    @cache
    def ends(axis: int, entry: int | None) -> list[float]:
        slope = np.eye(1, space.size, axis)[0] if entry is None else jacobian[entry]
        profile = _Profile(surface, top.value, centre, root, slope, axis, entry)
        return [profile.end(side) for side in (-1, 1)]

    intervals = []
    for entry, (axis, alone) in enumerate(_axes(space)):
        own = ends(axis, None if alone else entry)
        intervals.append([_entry_at(space, centre, entry, axis, c) for c in own] if alone else own)
    return np.vstack([space.entries(top.point), np.transpose(intervals)])


def sampled_intervals(surface: Surface, top: Top, draws: WeightedDraws, noise: float) -> Array:
    """For a log-likelihood whose estimates have the standard deviation `noise`: (2, entries).

    Each is the central 95% of the draws. Along a ridge, that leaves out values that are as likely
    as the estimate, so it is stretched over every draw that is clearly within `DROP` of the top.
    It has no end where the likelihood is still within that far beyond the draws.
    """
    space, inside = surface.space, draws.log_likelihoods > top.value - DROP + 2 * noise
    entries = space.entries(draws.points)
    weights = np.broadcast_to(draws.weights[:, None], entries.shape)
    central = np.quantile(entries, [0.025, 0.975], 0, weights=weights, method="inverted_cdf")
    held = np.vstack([space.entries(top.point), central, entries[inside]])
    intervals = np.array([held.min(axis=0), held.max(axis=0)])
    near = np.vstack([top.point, draws.points[inside]])
    spread = (near - top.point).T @ (near - top.point) + 1e-9 * top.covariance
    for entry, (axis, alone) in enumerate(_axes(space)):
        for side in (-1, 1) if alone else ():
            last = near[(side * near[:, axis]).argmax()]
            far = 2 * LONGEST if space.maps.bounded[axis] else 10 * np.ptp(near[:, axis])
            ways = np.eye(1, space.size, axis)[0], spread[axis] / spread[axis, axis]
            beyond = ([surface(last + side * far * way, k) for k in range(3)] for way in ways)
            if far and max(map(np.mean, beyond)) > top.value - DROP:
                end = _entry_at(space, top.point, entry, axis, side * math.inf)
                intervals[:, entry] = min(intervals[0, entry], end), max(intervals[1, entry], end)
    return intervals


def off_plateaus(surface: Surface, top: Top, drop: float = EDGE) -> tuple[Array, Array]:
    """A point near the top from which a search can move, and a root of the covariance there.

    Where a variance is fitted as zero, the likelihood is flat in its logarithm, and no slope would
    ever raise it again. So it is moved to where the likelihood has begun to `drop`.
    """
    whitening = np.linalg.inv(top.root / top.scales[:, None]) / top.scales
    flat = surface.space.maps.bounded & (np.sum(whitening**2, axis=0) < drop / 2)
    centre = top.point.copy()
    if not flat.any():
        return centre, top.root.copy()
    for axis in np.flatnonzero(flat).tolist():
        unit, least = np.eye(1, len(centre), axis)[0], surface(centre) - drop
        distances = (side * 2.0**power for power in range(11) for side in (1, -1))
        home = [-centre[axis] + side * 3.0**power for power in range(4) for side in (1, -1)]
        falls = (d for d in (*distances, *home) if -math.inf < surface(centre + d * unit) < least)
        near, far = 0.0, next(falls, 0.0)
        while abs(far - near) > 0.5:
            middle = (near + far) / 2
            near, far = (near, middle) if surface(centre + middle * unit) < least else (middle, far)
        centre[axis] += near
    stacked = np.vstack([whitening, math.sqrt(drop) * np.eye(len(centre))[flat]])
    return centre, np.linalg.inv(np.linalg.qr(stacked, mode="r"))


def local_axes(surface: Surface, top: Top) -> tuple[Array, Array]:
    """A point near the top, and axes along which the likelihood falls by about a half."""
    centre, root = off_plateaus(surface, top)
    least = surface(centre) - 1.5
    for axis in root.T:
        for _ in range(20):  # along a ridge that bends, the curvature at the top says too little
            if min(surface(centre + axis), surface(centre - axis)) > least:
                break
            axis /= 2
    return centre, root


class _Station(NamedTuple):
    """A point of a profile."""

    level: float  # of what is held
    distance: float  # from the top: the root of twice the drop, which is nearly linear in the level
    point: Array


class _Profile:
    """The highest likelihood at each level of one free number, its `axis`.

    With an `entry` that depends on several, it is that which is held, by moving the axis.
    """

    def __init__(
        self,
        surface: Surface,
        top: float,
        centre: Array,
        root: Array,
        slope: Array,
        axis: int,
        entry: int | None,
    ) -> None:
        self._surface, self._space, self._top = surface, surface.space, top
        self._axis, self._entry = axis, entry
        level = centre[axis] if entry is None else self._space.entries(centre)[entry]
        self._first, across = _Station(level, 0.0, centre), slope @ root
        self._error = math.sqrt(across @ across)
        self._direction = root @ across / self._error**2  # of the others, as the level moves
        self._root = root - np.outer(self._direction, across)
        self._longest = LONGEST if entry is None and self._space.maps.bounded[axis] else math.inf

    def end(self, side: int) -> float:
        """Walk outwards by secant steps. Each station starts from the last one that was inside."""
        inside, direction, flat = self._first, self._direction, 0
        step = first_step = min(Z95 * self._error, self._longest)
        for _ in range(60):
            move = side * step
            found = self._station(inside.level + move, inside.point + move * direction)
            rise = found.distance - inside.distance
            if abs(found.distance - Z95) < min(0.03, rise):
                return found.level + move * (Z95 - found.distance) / rise
            if found.distance > Z95:
                step *= min(max((Z95 - inside.distance) / rise, 0.1), 0.97)
                if step < 1e-6 * first_step:  # a wall
                    return inside.level
                continue
            level = abs(found.distance**2 - inside.distance**2) < 0.03 and step >= first_step
            if (flat := flat + 1 if level else 0) == FLAT_STEPS:
                break
            inside, direction = found, (found.point - inside.point) / move
            growth = (Z95 - found.distance) / rise if rise > 0 else math.inf
            step = min(step * min(growth, 3), self._longest)
        return side * math.inf

    def _station(self, level: float, start: Array) -> _Station:
        def gradient(point: Array) -> tuple[float, Array]:
            assert self._surface.gradient
            value, slopes = self._surface.gradient(point := self._held(point, level))
            if self._entry is not None:
                own = self._space.jacobian(point, self._entry)
                slopes = slopes - slopes[self._axis] * own / own[self._axis]
            return value, slopes

        def value(point: Array) -> float:
            return self._surface(self._held(point, level))

        climb = Climb(value, start, self._surface.gradient and gradient)
        if len(start) > 1 and climb.value > -math.inf:
            climb.ascend(self._root, precise=True, least=4e-3)
        distance = math.sqrt(2 * max(self._top - climb.value, 0))
        return _Station(level, distance, self._held(climb.point, level))

    def _held(self, point: Array, level: float) -> Array:
        """With the axis moved to meet the level. An entry is linear in the axis's coordinate."""
        point = point.copy()
        if self._entry is None:
            point[self._axis] = level
            return point
        pair = np.tile(self._space.coordinates(point), (2, 1))
        pair[:, self._axis] = 0, 0.5
        at_zero, at_half = self._space.assemble(pair)[:, self._entry]
        pair[0, self._axis] = (level - at_zero) / (at_half - at_zero) / 2
        point[self._axis] = self._space.free(pair[0])[self._axis]
        return point


def _axes(space: ParameterSpace) -> list[tuple[int, bool]]:
    """For each entry, the last free number that it depends on, and whether that is the only one."""
    used = np.abs(space.jacobian(np.full(space.size, 0.3))) > 1e-12
    return [(int(np.flatnonzero(row)[-1]), row.sum() == 1) for row in used]


def _entry_at(space: ParameterSpace, point: Array, entry: int, axis: int, level: float) -> float:
    """Where the only free number that it depends on has that level, which may be infinite."""
    point = point.copy()
    point[axis] = np.clip(level, -500, 500) if space.maps.bounded[axis] else level
    value = float(space.entries(point)[entry])
    if math.isfinite(level) or 1e-200 < abs(value) < 1e200:
        return value
    return math.copysign(math.inf, value) if abs(value) > 1 else 0.0
