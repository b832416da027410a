"""The parameters to be learned, as a vector of unconstrained numbers, for fitting and sampling.

There are two steps. Each free number maps to a coordinate within an interval, and each parameter's
domain then assembles its entries from its coordinates. For most parameters the coordinates are the
entries; a covariance matrix and a row of probabilities have fewer.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.validation import within
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.constraints import Box, Domain, Interval, domain_of
from signalbench.models.prior import Prior, as_prior
from signalbench.models.tracing import SymbolicModel, trace


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """Some of a model's parameters. Arrays of free numbers may have any leading axes.

    >>> import signalbench as sb
    >>> space = ParameterSpace.of(sb.StochasticVolatility(), ["phi", "sigma"])
    >>> space.entries(np.zeros(2))
    array([0., 1.])
    """

    symbolic: SymbolicModel
    known: Array  # the model's parameter vector, with NaN for those to be learned
    domains: Mapping[str, Domain]
    intervals: tuple[Interval, ...]  # one for each free number
    model: Model  # likewise with NaN
    priors: tuple[Prior, ...] = ()  # for sampling; their components are the coordinates

    @classmethod
    def of(cls, model: Model, names: Sequence[str]) -> ParameterSpace:
        """For fitting the named parameters. The model's own values of them are not read."""
        if len(set(names)) < len(names):
            raise InputError("a parameter to fit is named twice")
        return cls._over(model, {name: domain_of(model, name, True) for name in model.real(names)})

    @classmethod
    def _over(cls, model: Model, domains: Mapping[str, Domain]) -> ParameterSpace:
        intervals = tuple(one for domain in domains.values() for one in domain.intervals)
        unknown = model.without(domains)
        return cls(trace(model), trace(model).values(unknown), domains, intervals, unknown)

    @classmethod
    def with_priors(cls, model: Model, priors: Mapping[str, Any]) -> ParameterSpace:
        """For sampling, in the order of the names. Zero is each prior's typical value.

        A parameter takes one prior for all its entries, or a list with one for each; see
        `Domain.priors`. Each is cut to the values that the model allows.
        """
        if not isinstance(priors, Mapping):
            raise InputError("priors must map each unknown parameter's name to its prior")
        plain = cls._over(model, {k: domain_of(model, k) for k in sorted(model.real(priors))})
        cut = tuple(
            prior
            for name, domain in plain.domains.items()
            for prior in _coordinate_priors(name, domain, priors[name])
        )
        intervals = tuple(
            Interval(*map(float, numbers))
            for prior in cut
            for numbers in zip(prior.low, prior.high, prior.centre, prior.spread, strict=True)
        )
        return cls(plain.symbolic, plain.known, plain.domains, intervals, plain.model, cut)

    @property
    def size(self) -> int:
        """The number of free numbers, which are the degrees of freedom."""
        return len(self.intervals)

    @property
    def names(self) -> list[str]:
        return list(self.domains)

    @cached_property
    def labels(self) -> list[str]:
        """The names of the entries, such as `phi` and `a[0,1]`."""
        return [
            f"{name}[{','.join(map(str, index))}]" if index else name
            for name, domain in self.domains.items()
            for index in np.ndindex(domain.shape)
        ]

    @cached_property
    def indices(self) -> np.ndarray:
        """The entries' places in the model's parameter vector."""
        slots = [self.symbolic.slots[name] for name in self.domains]
        return np.array([i for slot in slots for i in range(slot.start, slot.stop)], int)

    def coordinates(self, free: Array) -> Array:
        coordinates = np.empty(np.shape(free))
        for i, interval in enumerate(self.intervals):
            coordinates.T[i] = interval.value(free.T[i])  # for one point, quick scalars
        return coordinates

    def free(self, coordinates: Array) -> Array:
        """The inverse of `coordinates`; not finite for any that is outside its interval."""
        free = np.empty(np.shape(coordinates))
        for i, interval in enumerate(self.intervals):
            free[..., i] = interval.free(coordinates[..., i])
        return free

    def log_jacobian(self, free: Array) -> Array:
        """Of `coordinates`."""
        slopes = (one.log_slope(free.T[i].T) for i, one in enumerate(self.intervals))
        return sum(slopes, np.zeros(free.shape[:-1]))

    def entries(self, free: Array) -> Array:
        """The values that go with `labels`."""
        return self.assemble(self.coordinates(free))

    def assemble(self, coordinates: Array) -> Array:
        """The entries that have these coordinates."""
        parts = [domain.entries(coordinates[..., own]) for domain, own in self._blocks]
        return np.concatenate(parts, axis=-1) if parts else coordinates

    def parameters(self, free: Array) -> Array:
        """The model's whole parameter vector."""
        return self._vectors(self.coordinates(free))

    def locate(self, parameters: Array) -> Array:
        """The free numbers of one parameter vector. A value on a bound is moved just inside."""
        slots = self.symbolic.slots
        parts = [domain.coordinates(parameters[slots[k]]) for k, domain in self.domains.items()]
        pairs = zip(self.intervals, np.concatenate(parts), strict=True)
        return self.free(np.array([interval.inside(value) for interval, value in pairs]))

    def allowed(self, free: Array) -> Array | None:
        """The `parameters`, if the model takes them and none has been rounded onto its bound."""
        return self._allowed(self.coordinates(free))

    def log_prior(self, free: Array) -> tuple[float, Array | None]:
        """The log density of one point of free numbers, and its `parameters` if it is allowed."""
        coordinates = self.coordinates(free)
        if (parameters := self._allowed(coordinates)) is None:
            return -math.inf, None
        values = iter(coordinates.tolist())
        densities = (prior.log_density(list(islice(values, prior.size))) for prior in self.priors)
        return sum(densities, float(self.log_jacobian(free))), parameters

    def values(self, parameters: Array) -> dict[str, Any]:
        """The learned fields, from a parameter vector, as `Model.replace` takes them."""
        return {
            name: parameters[self.symbolic.slots[name]].reshape(domain.shape).tolist()
            for name, domain in self.domains.items()
        }

    def _vectors(self, coordinates: Array) -> Array:
        vectors = np.empty((*coordinates.shape[:-1], len(self.known)))
        vectors[...] = self.known
        vectors[..., self.indices] = self.assemble(coordinates)
        return vectors

    def _allowed(self, coordinates: Array) -> Array | None:
        """The parameter vector, if the model takes it."""
        pairs = zip(self.intervals, coordinates.tolist(), strict=True)
        inside = all(interval.low < value < interval.high for interval, value in pairs)
        if not inside or self.symbolic.fault(vector := self._vectors(coordinates)):
            return None
        return vector if self.symbolic.has_matrices or self._passes_own_check(vector) else None

    def _passes_own_check(self, parameters: Array) -> bool:
        """A model's `__post_init__` may tie parameters together, as by putting them in order."""
        if check := getattr(type(self.model), "__post_init__", None):
            try:
                check(self.model.unchecked(self.values(parameters)))
            except ValueError:
                return False
        return True

    @cached_property
    def _blocks(self) -> list[tuple[Domain, slice]]:
        """Each domain, with the place of its coordinates."""
        edges = accumulate((len(domain.intervals) for domain in self.domains.values()), initial=0)
        places = (slice(*ends) for ends in pairwise(edges))
        return list(zip(self.domains.values(), places, strict=True))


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
