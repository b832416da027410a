"""The parameters to be learned, as a vector of unconstrained numbers, for fitting and sampling.

There are two steps. Each free number maps to a coordinate within an interval, and each parameter's
domain then assembles its entries from its coordinates. For most parameters the coordinates are the
entries; a covariance matrix and a row of probabilities have fewer.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.validation import within
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.constraints import Box, Domain, Interval, Intervals, Symmetric, domain_of
from signalbench.models.prior import Prior, as_prior
from signalbench.models.tracing import SymbolicModel, trace


class Block(NamedTuple):
    """Entries of one field: shared by all series, or with `copies`, a set for each."""

    name: str
    domain: Domain
    copies: int = 1
    priors: tuple[Prior, ...] = ()  # for sampling; their components are one copy's coordinates

    @property
    def intervals(self) -> list[Interval]:
        cut = [zip(one.low, one.high, one.centre, one.spread, strict=True) for one in self.priors]
        own = [Interval(*map(float, numbers)) for prior in cut for numbers in prior]
        return [*(own or self.domain.intervals)] * self.copies


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """Some of a model's parameters. Arrays of free numbers may have any leading axes.

    Where some are fitted to each series, a parameter vector has a row for each.

    >>> import signalbench as sb
    >>> space = ParameterSpace.of(sb.StochasticVolatility(), ["phi", "sigma"])
    >>> space.entries(np.zeros(2))
    array([0., 1.])
    """

    given: Model  # its values of the parameters to be learned are never read
    blocks: tuple[Block, ...]
    series: tuple[Hashable, ...] = ()  # their names, if any block has a copy for each
    _passed: list[Array] = field(default_factory=list, init=False)  # the last allowed parameters

    @classmethod
    def of(
        cls,
        model: Model,
        names: Sequence[str],
        per_series: Sequence[str] = (),
        series: Sequence[Hashable] = (0,),
    ) -> ParameterSpace:
        """For fitting the named fields, or their rows or entries, such as `a[0,1]`."""
        if len(set(names)) < len(names):
            raise InputError("a parameter to fit is named twice")
        own, blocks = _places(model, per_series), []
        for name, places in _places(model, [*names, *per_series]).items():
            whole = domain_of(model, name, identified=True)
            if name in own:
                blocks.append(Block(name, whole.only(own[name]), len(series)))
                places = [place for place in places if place not in blocks[-1].domain.places]
            if places:
                blocks.append(Block(name, whole.only(places)))
        return cls._over(model, blocks, series)

    @classmethod
    def with_priors(
        cls,
        model: Model,
        priors: Mapping[str, Any],
        per_series: Sequence[str] = (),
        series: Sequence[Hashable] = (0,),
    ) -> ParameterSpace:
        """For sampling, in the order of the names. Zero is each prior's typical value.

        A parameter takes one prior for all its entries, or a list with one for each; see
        `Domain.priors`. Each is cut to the values that the model allows.
        """
        if not isinstance(priors, Mapping):
            raise InputError("priors must map each unknown parameter's name to its prior")
        if lacking := [name for name in per_series if name not in priors]:
            raise InputError(f"{lacking[0]} is in per_series, so it needs a prior under that name")
        blocks = []
        for label in sorted(priors, key=str):
            ((name, places),) = _places(model, [label]).items()
            domain = domain_of(model, name).only(places)
            own = tuple(_coordinate_priors(label, domain, priors[label]))
            blocks.append(Block(name, domain, len(series) if label in per_series else 1, own))
        taken = [(block.name, place) for block in blocks for place in block.domain.places]
        if len(set(taken)) < len(taken):
            raise InputError("an entry has two priors")
        return cls._over(model, blocks, series)

    @classmethod
    def _over(cls, model: Model, blocks: list[Block], series: Sequence[Hashable]) -> ParameterSpace:
        apart = any(block.copies > 1 for block in blocks)
        return cls(model, tuple(blocks), tuple(series) if apart else ())

    @cached_property
    def symbolic(self) -> SymbolicModel:
        return trace(self.given)

    @cached_property
    def known(self) -> Array:
        """The model's parameter vector, with NaN for the entries to be learned."""
        vector = self.symbolic.values(self.given)
        vector[self.indices] = np.nan
        return vector

    @cached_property
    def model(self) -> Model:
        """Likewise with NaN."""
        return self.given.unchecked(self.values(self.known))

    @cached_property
    def intervals(self) -> tuple[Interval, ...]:
        """One for each free number."""
        return tuple(interval for block in self.blocks for interval in block.intervals)

    @cached_property
    def maps(self) -> Intervals:
        return Intervals(self.intervals)

    @property
    def size(self) -> int:
        """The number of free numbers, which are the degrees of freedom."""
        return len(self.intervals)

    @property
    def names(self) -> list[str]:
        """Of the fields."""
        return list(dict.fromkeys(block.name for block in self.blocks))

    @cached_property
    def labels(self) -> list[str]:
        """The names of the entries, such as `phi` and `a[0,1]`. A series' name comes first."""
        return [
            f"{name}[{','.join(map(str, index))}]" if index else name
            for name, domain, copies, _ in self.blocks
            for series in ([(key,) for key in self.series] if copies > 1 else [()])
            for place in domain.places
            for index in [(*series, *np.unravel_index(place, domain.shape))]
        ]

    @cached_property
    def indices(self) -> np.ndarray:
        """The entries' places in the model's parameter vector."""
        own = (np.tile(self._places(block), block.copies) for block in self.blocks)
        return np.concatenate([np.empty(0, int), *own])

    @cached_property
    def shared(self) -> ParameterSpace:
        """The same parameters, with one value for all series."""
        blocks = tuple(block._replace(copies=1) for block in self.blocks)
        return replace(self, blocks=blocks, series=()) if self.series else self

    def spread(self, free: Array) -> Array:
        """From a point of the `shared` space."""
        if not self.series:
            return free
        pairs = zip(self.blocks, self.shared._own, strict=True)
        return np.concatenate([np.tile(free[own], block.copies) for block, own in pairs])

    def coordinates(self, free: Array) -> Array:
        return self.maps.values(free)

    def free(self, coordinates: Array) -> Array:
        """The inverse of `coordinates`; not finite for any that is outside its interval."""
        return self.maps.free(coordinates)

    def log_jacobian(self, free: Array) -> Array:
        """Of `coordinates`."""
        return self.maps.log_slopes(free).sum(axis=-1)

    def entries(self, free: Array) -> Array:
        """The values that go with `labels`."""
        return self.assemble(self.coordinates(free))

    def assemble(self, coordinates: Array) -> Array:
        """The entries that have these coordinates."""
        if self._plain:
            return coordinates
        leading = coordinates.shape[:-1]
        parts = [
            block.domain.entries(coordinates[..., own].reshape(*leading, block.copies, -1))
            for block, own in zip(self.blocks, self._own, strict=True)
        ]
        return np.concatenate([part.reshape(*leading, -1) for part in parts], axis=-1)

    def parameters(self, free: Array) -> Array:
        """The model's whole parameter vector."""
        return self._vectors(self.coordinates(free))

    def jacobian(self, free: Array, entry: int | slice = slice(None)) -> Array:
        """(entries, size), of `entries` at one point; or one entry's row of that."""
        return self._pulled_back(self.coordinates(free), np.eye(len(self.indices))[entry])

    def slopes(self, coordinates: Array, by_parameter: Array) -> Array:
        """In the free numbers, from those in the parameter vector."""
        places, entries = self._targets
        by_entry = np.bincount(entries, by_parameter.ravel()[places], len(self.indices))
        return self._pulled_back(coordinates, np.asarray(by_entry, float))

    def locate(self, parameters: Array) -> Array:
        """The free numbers of one parameter vector. A value on a bound is moved just inside."""
        parts = [
            np.tile(block.domain.coordinates(parameters[self._places(block)]), block.copies)
            for block in self.blocks
        ]
        return self.free(self.maps.inside(np.concatenate(parts)))

    def allowed(self, free: Array) -> Array | None:
        """The `parameters`, if the model takes them and none has been rounded onto its bound."""
        return self.allowed_at(self.coordinates(free))

    def allowed_at(self, coordinates: Array) -> Array | None:
        if not self.maps.holds(coordinates):
            return None
        vectors = self._vectors(coordinates)
        if self._valid_by_construction:
            return vectors
        fresh: Iterable[Array] = vectors if self.series else [vectors]
        if self.series and self._passed:
            fresh = vectors[(vectors != self._passed[0]).any(axis=1)]
        for one in fresh:
            if self.symbolic.fault(one) or fails_own_check(self.given, partial(self.values, one)):
                return None
        self._passed[:] = [vectors]
        return vectors

    def log_prior(self, free: Array) -> tuple[float, Array | None]:
        """The log density of one point of free numbers, and its `parameters` if it is allowed."""
        coordinates = self.coordinates(free)
        if (parameters := self.allowed_at(coordinates)) is None:
            return -math.inf, None
        values = iter(coordinates.tolist())
        priors = (prior for block in self.blocks for prior in block.priors * block.copies)
        densities = (prior.log_density(list(islice(values, prior.size))) for prior in priors)
        return sum(densities, float(self.log_jacobian(free))), parameters

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """Parameter vectors from the priors, given that the model allows them."""
        priors = [prior for block in self.blocks for prior in block.priors * block.copies]
        kept: list[Array] = []
        for share in (2, 20, 200):
            drawn = np.hstack([prior.draw(share * count, random) for prior in priors])
            kept += islice((one for one in map(self.allowed_at, drawn) if one is not None), count)
            if len(kept) >= count:
                return np.array(kept[:count])
        raise InputError(f"{self.symbolic.name} allows almost no value that the priors give")

    def values(self, parameters: Array) -> dict[str, Any]:
        """The learned fields, from one series' parameter vector, as `Model.replace` takes them."""
        slots, shapes = self.symbolic.slots, self.symbolic.shapes
        return {name: parameters[slots[name]].reshape(shapes[name]).tolist() for name in self.names}

    def _vectors(self, coordinates: Array) -> Array:
        leading, (places, entries) = coordinates.shape[:-1], self._targets
        vectors = np.empty(
            (*leading, *([len(self.series)] if self.series else []), len(self.known))
        )
        vectors[...] = self.known
        vectors.reshape(*leading, -1)[..., places] = self.assemble(coordinates)[..., entries]
        return vectors

    def _pulled_back(self, coordinates: Array, by_entry: Array) -> Array:
        """The chain rule. A domain's own derivatives come from a step in the complex plane."""
        if self._plain:
            return by_entry * self.maps.slopes(coordinates)
        leading, parts, first = by_entry.shape[:-1], [], 0
        for (_, domain, copies, _), own in zip(self.blocks, self._own, strict=True):
            part = by_entry[..., first : (first := first + copies * len(domain.places))]
            if not isinstance(domain, Box):
                point = coordinates[own].reshape(copies, 1, -1)
                steps = 1e-20 * np.where(point != 0, abs(point), 1).swapaxes(1, 2)
                rises = domain.entries(point + 1j * steps * np.eye(point.shape[2])).imag
                part = (rises / steps) @ part.reshape(*leading, copies, -1, 1)
            parts.append(part.reshape(*leading, -1))
        return np.concatenate(parts, axis=-1) * self.maps.slopes(coordinates)

    def _places(self, block: Block) -> np.ndarray:
        return self.symbolic.slots[block.name].start + np.array(block.domain.places)

    @cached_property
    def _plain(self) -> bool:
        return all(isinstance(block.domain, Box) for block in self.blocks)

    @cached_property
    def _valid_by_construction(self) -> bool:
        """Whether the model takes any coordinates that lie in their intervals."""
        if not self.symbolic.has_matrices:
            own = [self.symbolic.parameters[place] for place in self.indices]
            tied = hasattr(self.given, "__post_init__")
            return not tied and self.symbolic.checker.only_bounds(own)
        # A covariance that is fitted in part is safe only if it is diagonal.
        partial = [block.name for block in self.blocks if isinstance(block.domain, Symmetric)]
        matrices = (np.array(getattr(self.model, name)) for name in partial)
        return all(np.count_nonzero(one) == np.count_nonzero(one.diagonal()) for one in matrices)

    @cached_property
    def _own(self) -> list[slice]:
        """Where each block's coordinates lie."""
        ends = np.cumsum([len(block.intervals) for block in self.blocks]).tolist()
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def _targets(self) -> tuple[np.ndarray, np.ndarray]:
        """Places among all series' parameter vectors, and the entry that goes to each."""
        source, first = np.full((len(self.series) or 1, len(self.known)), -1), 0
        for block in self.blocks:
            last = first + block.copies * len(block.domain.places)
            source[:, self._places(block)] = np.arange(first, last).reshape(block.copies, -1)
            first = last
        return np.flatnonzero(source >= 0), source[source >= 0]


def _places(model: Model, labels: Iterable[str]) -> dict[str, list[int]]:
    """By field, the entries that names such as `a`, `a[1]` and `a[1,0]` stand for."""
    found: dict[str, set[int]] = {}
    for label in labels:
        indexed = re.fullmatch(r"(\w+)\[(\d+(?:, ?\d+)*)\]", str(label))
        (name,) = model.real([indexed[1] if indexed else label])
        shape = trace(model).shapes[name]
        index = tuple(map(int, indexed[2].split(","))) if indexed else ()
        if len(index) > len(shape) or any(i >= size for i, size in zip(index, shape, strict=False)):
            raise InputError(f"there is no {label}: {name} has the shape {shape}, counted from 0")
        places = np.arange(math.prod(shape)).reshape(shape)[index]
        found.setdefault(name, set()).update(np.ravel(places).tolist())
    return {name: sorted(places) for name, places in found.items()}


def read_priors(name: str, given: Any) -> list[Prior]:
    """One parameter's prior, or its nested lists of them, as a flat list."""
    with within(name):
        return [as_prior(one) for one in _flattened(given)]


def _coordinate_priors(name: str, domain: Domain, given: Any) -> Iterator[Prior]:
    """One for each coordinate, or one for all of them if they are not independent."""
    priors = read_priors(name, given)
    with within(name):
        joint = len(priors) == 1 and not priors[0].distribution.independent
        if joint and isinstance(domain, Box) and priors[0].size == len(domain.intervals):
            for interval in domain.intervals:
                priors[0].within(interval.low, interval.high)  # refuses, since it cannot be cut
            yield priors[0]
            return
        priors = domain.priors([one for prior in priors for one in prior.components()])
    for prior, (low, high, _, _) in zip(priors, domain.intervals, strict=True):
        if prior.low[0] >= high or prior.high[0] <= low:
            raise InputError(f"the prior of {name} allows no value from {low:g} to {high:g}")
        yield prior.within(low, high)


def _flattened(given: Any) -> list[Any]:
    if isinstance(given, list | tuple):
        return [one for part in given for one in _flattened(part)]
    return [given]


def fails_own_check(model: Model, changes: Callable[[], Mapping[str, Any]]) -> bool:
    """A model's `__post_init__` may tie parameters together, as by putting them in order.

    The `changes` to its fields are worked out only if it has one.
    """
    if check := getattr(type(model), "__post_init__", None):
        try:
            check(model.unchecked(changes()))
        except ValueError:
            return True
    return False
