"""The values that one parameter may take: a box, a covariance matrix, or rows of probabilities."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
import sympy
from pydantic.fields import FieldInfo
from sympy import Expr

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.distributions.arguments import Requirement
from signalbench.models.formulas import depends
from signalbench.models.linear import COVARIANCES
from signalbench.models.prior import Prior, as_prior
from signalbench.models.tracing import trace


class Interval(NamedTuple):
    """An open interval, with a map onto it from the real line that takes zero to `centre`."""

    low: float
    high: float
    centre: float
    spread: float = 1.0  # the map's slope, where there is no bound

    @classmethod
    def between(cls, low: float, high: float) -> "Interval":
        match math.isfinite(low), math.isfinite(high):
            case True, True:
                return cls(low, high, (low + high) / 2)
            case True, False:
                return cls(low, high, low + 1)
            case False, True:
                return cls(low, high, high - 1)
        return cls(low, high, 0.0)

    @property
    def bounds(self) -> int:
        """How many of its ends are finite."""
        return math.isfinite(self.low) + math.isfinite(self.high)


class Intervals:
    """The maps of some intervals, applied along the last axis.

    One with a bound is anchor + width / (exp(-free) / odds + closed), where `closed` is 1 if it has
    two bounds: a logistic curve, and otherwise an exponential.
    """

    def __init__(self, intervals: Sequence[Interval]) -> None:
        self.low, self.high, self._centre, self._spread = np.reshape(intervals, (-1, 4)).T.copy()
        below, above = np.isfinite(self.low), np.isfinite(self.high)
        self.bounded, self._closed = below | above, (below & above).astype(float)
        self._anchor = np.where(below, self.low, np.where(above, self.high, self._centre - 1))
        self._width = np.where(below & above, self.high, self._centre) - self._anchor
        self._odds = 1 / np.where(below & above, self._width / (self._centre - self._anchor) - 1, 1)

    def holds(self, values: Array) -> bool:
        """Whether all are inside, and none so far out that arithmetic on it overflows."""
        least, most = self._usable
        return bool(((least < values) & (values < most)).all())

    @cached_property
    def _usable(self) -> Array:
        return np.sort(self.values(np.outer([-1, 1], np.where(self.bounded, 250, 1e100))), axis=0)

    def values(self, free: Array) -> Array:
        with np.errstate(all="ignore"):  # far out, a value reaches its interval's end
            curved = self._anchor + self._width / (np.exp(-free) / self._odds + self._closed)
        return np.where(self.bounded, curved, self._centre + self._spread * free)

    def free(self, values: Array) -> Array:
        """The inverse of `values`; not finite for one that is outside its interval."""
        with np.errstate(all="ignore"):
            rest = np.where(self._closed, self.high - values, self._width)
            curved = np.log((values - self._anchor) / rest / self._odds)
        return np.where(self.bounded, curved, (values - self._centre) / self._spread)

    def slopes(self, values: Array) -> Array:
        """Of the maps, where they take these values."""
        distance = values - self._anchor
        curved = distance * (1 - self._closed * distance / self._width)
        return np.where(self.bounded, curved, self._spread)

    def log_slopes(self, free: Array) -> Array:
        """Of their size, without the rounding that `slopes` has near a bound."""
        log_odds = free + np.log(self._odds)
        curved = np.log(abs(self._width)) + log_odds - 2 * self._closed * np.logaddexp(0, log_odds)
        return np.where(self.bounded, curved, np.log(self._spread))

    def inside(self, values: Array) -> Array:
        """With any that has reached a bound moved to a point near it."""
        near = self.values(np.where((values >= self.high) & (self._closed > 0), 4.0, -4.0))
        return np.where((self.low < values) & (values < self.high), values, near)


@dataclass(frozen=True)
class Domain(ABC):
    """Entries of a parameter, as a function of coordinates that each lie in an interval."""

    shape: tuple[int, ...]
    intervals: tuple[Interval, ...]
    chosen: tuple[int, ...] = ()  # the entries, counted row by row, if not all

    @property
    def places(self) -> Sequence[int]:
        return self.chosen or range(math.prod(self.shape))

    @abstractmethod
    def only(self, places: Sequence[int]) -> "Domain":
        """The least part of a whole parameter in which those entries can change."""

    @property
    def off_diagonal(self) -> list[bool]:
        """Which coordinates tie one component to another, and so are best started at zero."""
        return [False] * len(self.intervals)

    @abstractmethod
    def entries(self, coordinates: Array) -> Array:
        """Row by row, along the last axis."""

    @abstractmethod
    def coordinates(self, entries: Array) -> Array:
        """The inverse of `entries`, for one value of the parameter."""

    def priors(self, given: Sequence[Prior]) -> list[Prior]:
        """Independent priors for the coordinates, from those that the user gave."""
        return _repeated(given, len(self.intervals), "entry")


class Box(Domain):
    """A number, vector or matrix whose entries are its coordinates."""

    @property
    def off_diagonal(self) -> list[bool]:
        square = len(self.shape) == 2 and self.shape[0] == self.shape[1]
        return [square and place % (self.shape[0] + 1) > 0 for place in self.places]

    def only(self, places: Sequence[int]) -> "Box":
        return Box(self.shape, tuple(self.intervals[place] for place in places), tuple(places))

    def entries(self, coordinates: Array) -> Array:
        return coordinates

    def coordinates(self, entries: Array) -> Array:
        return entries


class Symmetric(Domain):
    """Some entries of a covariance matrix. Its coordinates are those on or below the diagonal."""

    @property
    def off_diagonal(self) -> list[bool]:
        return [not interval.bounds for interval in self.intervals]

    def only(self, places: Sequence[int]) -> "Symmetric":
        rows = self.shape[0]
        lower = sorted({_lower(place, rows) for place in places})
        lows = [-math.inf if place % (rows + 1) else 0 for place in lower]
        both = tuple(place for place in range(rows**2) if _lower(place, rows) in lower)
        return Symmetric(self.shape, tuple(Interval.between(low, math.inf) for low in lows), both)

    def entries(self, coordinates: Array) -> Array:
        return coordinates[..., self._pairing[1]]

    def coordinates(self, entries: Array) -> Array:
        return entries[self._pairing[0]]

    @cached_property
    def _pairing(self) -> tuple[np.ndarray, np.ndarray]:
        """An entry for each coordinate, and the coordinate of each entry."""
        lower = [_lower(place, self.shape[0]) for place in self.places]
        return np.unique(lower, return_index=True, return_inverse=True)[1:]


class Covariance(Domain):
    """Its coordinates are the variances, and then the partial correlations, row by row."""

    @classmethod
    def of(cls, rows: int) -> "Covariance":
        variance, correlation = Interval.between(0, math.inf), Interval.between(-1, 1)
        return cls((rows, rows), (variance,) * rows + (correlation,) * math.comb(rows, 2))

    @property
    def off_diagonal(self) -> list[bool]:
        return [i >= self.shape[0] for i in range(len(self.intervals))]

    def only(self, places: Sequence[int]) -> Domain:
        part = Symmetric(self.shape, ()).only(places)
        return self if 1 < len(part.places) == len(self.places) else part

    def entries(self, coordinates: Array) -> Array:
        rows, leading = self.shape[0], coordinates.shape[:-1]
        partial = np.zeros((*leading, rows, rows), coordinates.dtype) + np.eye(rows)
        partial[..., np.tri(rows, k=-1, dtype=bool)] = coordinates[..., rows:]
        root = partial * np.sqrt(_left_before(partial**2) * coordinates[..., :rows, None])
        return (root @ root.swapaxes(-1, -2)).reshape(*leading, -1)

    def coordinates(self, entries: Array) -> Array:
        matrix = entries.reshape(self.shape)
        scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
        correlation = matrix / np.outer(scale, scale)
        np.fill_diagonal(correlation, 1 + 1e-9)  # a singular matrix moves just inside
        squares = (root := np.linalg.cholesky(correlation)) ** 2
        below = np.tril_indices(len(root), -1)
        left = np.cumsum(squares[:, ::-1], axis=1)[:, ::-1]
        return np.append(matrix.diagonal(), root[below] / np.sqrt(left[below]))

    def priors(self, given: Sequence[Prior]) -> list[Prior]:
        """Those given are for the variances. The correlation matrix is uniform (LKJ with 1)."""
        rows = self.shape[0]
        shapes = [(rows - column) / 2 for column in np.tril_indices(rows, -1)[1].tolist()]
        partial = [as_prior({"beta": {"a": a, "b": a}, "shift": -1, "scale": 2}) for a in shapes]
        return _repeated(given, rows, "variance") + partial


class Simplex(Domain):
    """Rows that each sum to 1. A coordinate is an entry's share of what the earlier ones left."""

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Simplex":
        row = tuple(Interval(0, 1, 1 / left) for left in range(shape[-1], 1, -1))
        return cls(shape, row * math.prod(shape[:-1]))

    def only(self, places: Sequence[int]) -> "Simplex":
        width = self.shape[-1]
        rows = {place // width for place in places}
        chosen = tuple(place for place in self.places if place // width in rows)
        return Simplex(self.shape, self.intervals[: len(rows) * (width - 1)], chosen)

    def entries(self, coordinates: Array) -> Array:
        leading, width = coordinates.shape[:-1], self.shape[-1]
        shares = np.ones((*leading, len(self.places) // width, width), coordinates.dtype)
        shares[..., :-1] = coordinates.reshape(shares[..., :-1].shape)
        return (shares * _left_before(shares)).reshape(*leading, -1)

    def coordinates(self, entries: Array) -> Array:
        rows = entries.reshape(-1, self.shape[-1])
        left = np.cumsum(rows[:, ::-1], axis=1)[:, ::-1]
        return np.divide(rows, left, out=np.full(rows.shape, 0.5), where=left > 0)[:, :-1].ravel()

    def priors(self, given: Sequence[Prior]) -> list[Prior]:
        """A Dirichlet distribution: that of gamma weights, each divided by its row's total."""
        weights = _repeated(given, len(self.places), "entry")
        rows = np.reshape([_concentration(prior) for prior in weights], (-1, self.shape[-1]))
        return [
            as_prior({"beta": {"a": row[i], "b": sum(row[i + 1 :])}})
            for row in rows.tolist()
            for i in range(len(row) - 1)
        ]


def domain_of(model: Model, name: str, identified: bool = False) -> Domain:
    """From the parameter's annotation, and from its use in the model's distributions.

    To be `identified`, one that is only ever squared must also be positive.
    """
    symbolic, shape = trace(model), np.shape(getattr(model, name))
    low, high = -math.inf, math.inf
    for limit in _limits(type(model).__pydantic_fields__[name]):  # type: ignore[attr-defined]
        low = getattr(limit, "gt", getattr(limit, "ge", low))
        high = getattr(limit, "lt", getattr(limit, "le", high))
    if symbolic.has_matrices:
        box = Box(shape, (Interval.between(low, high),) * math.prod(shape))
        return Covariance.of(shape[0]) if name in COVARIANCES.values() else box
    own, needs = tuple(symbolic.parameters[symbolic.slots[name]]), symbolic.requirements
    matrices = [need.entries for need in needs if need.argument == "covariance"]
    if len(shape) == 2 and any(_proportional(entries, own) for entries in matrices):
        return Covariance.of(shape[0])
    rows = {tuple(need.entries) for need in needs if need.rule == "probabilities that sum to 1"}
    if shape and all(own[i : i + shape[-1]] in rows for i in range(0, len(own), shape[-1])):
        return Simplex.of(shape)
    positive, shares = _signed(needs)
    if identified and high > 0:
        positive |= {symbol for symbol in own if _only_squared(symbol, needs)}
    lows = [max(low, 0) if symbol in positive | shares else low for symbol in own]
    highs = [min(high, 1) if symbol in shares else high for symbol in own]
    return Box(shape, tuple(map(Interval.between, lows, highs)))


def _limits(annotation: Any) -> Iterator[Any]:
    """Whatever annotates a field, at any depth of `Annotated`, unions and tuples."""
    yield annotation
    inner = get_args(annotation)
    if isinstance(annotation, FieldInfo):
        inner = (*annotation.metadata, annotation.annotation)
    for part in inner:
        yield from _limits(part)


def _lower(place: int, rows: int) -> int:
    """That place in a square matrix, or its mirror image if that is the lower."""
    return max(place, place % rows * rows + place // rows)


def _signed(needs: Sequence[Requirement]) -> tuple[set[Expr], set[Expr]]:
    """The factors of what cannot be negative, and whatever must lie between 0 and 1."""
    positive: set[Expr] = set()
    shares: set[Expr] = set()
    for need in needs:
        entries = list(need.entries)
        if need.argument == "covariance":
            entries = entries[:: math.isqrt(len(entries)) + 1]
        if need.rule in ("from 0 to 1", "probabilities that sum to 1"):
            shares |= {*entries, *(1 - entry for entry in entries)}
        if need.rule != "finite":
            positive |= {factor for entry in entries for factor in sympy.Mul.make_args(entry)}
    return positive, shares


def _only_squared(symbol: Expr, needs: Sequence[Requirement]) -> bool:
    factors = {f for need in needs for entry in need.entries for f in sympy.Mul.make_args(entry)}
    return {factor for factor in factors if depends([factor], [symbol])} == {symbol**2}


def _proportional(entries: Sequence[Expr], own: Sequence[Expr]) -> bool:
    """Whether the entries are the parameter's, times one factor such as the time step."""
    if len(entries) != len(own):
        return False
    ratios = {entry / symbol for entry, symbol in zip(entries, own, strict=True)}
    return len(ratios) == 1 and not any(ratio.is_zero or depends([ratio], own) for ratio in ratios)


def _left_before(shares: Array) -> Array:
    """What is left of 1 before each is taken, where each takes its share of the rest."""
    left = np.ones_like(shares)
    left[..., 1:] = np.cumprod(1 - shares[..., :-1], axis=-1)
    return left


def _repeated(given: Sequence[Prior], count: int, what: str) -> list[Prior]:
    if len(given) not in (1, count):
        raise InputError(f"give one prior, or one for each {what} ({count}), not {len(given)}")
    return list(given) * (count // len(given))


def _concentration(prior: Prior) -> float:
    """The shape of a gamma prior, read from the slope of its log density. A flat prior has 1."""
    points = 2.0 ** np.arange(-4, 0)
    covered = prior.low[0] <= 0 and prior.high[0] >= 1
    logs = [prior.log_density([point]) if covered else math.nan for point in points.tolist()]
    terms = np.column_stack([np.log(points), points, np.ones(4)])
    weights = np.linalg.pinv(terms) @ logs
    if not np.allclose(terms @ weights, logs, rtol=1e-9, atol=1e-9):
        raise InputError(
            "probabilities that sum to 1 have a Dirichlet prior; give its concentration as the "
            "shape of a gamma prior, such as {gamma: {shape: 1, scale: 1}}"
        )
    return float(weights[0] + 1)
