"""A corrected model as a traced one, which the bootstrap particle filter can run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from signalbench.core.packing import pack, unpack
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.hybrid.model import FARTHEST_FEATURE, PARTS, Corrections, Part
from signalbench.models.base import Model, Vector
from signalbench.models.distributions import Distribution, Normal
from signalbench.models.distributions.angles import Wrapped
from signalbench.models.nodes import Named
from signalbench.models.problem import Problem
from signalbench.models.step import Step
from signalbench.models.tracing import SymbolicModel, trace

FARTHEST_PARTICLE = 30  # standard deviations from the training states

_named = np.frompyfunc(Named, 1, 1)


def particle_run(
    problem: Problem, corrections: Corrections, particles: int, seed: int
) -> ParticleFilter:
    """A part that is not corrected keeps its own distribution, Gaussian or not."""
    if corrections.changes_nothing:
        inputs = np.ascontiguousarray(problem.inputs[:, : problem.symbolic.input_size])
        return ParticleFilter(replace(problem, inputs=inputs), particles, seed)
    for part in PARTS:
        corrections = corrections.changed(part, draws=np.zeros(0))
    numbers = np.concatenate([problem.parameters, corrections.numbers()])
    structure = _Structure(problem.symbolic, corrections, problem.inputs.shape[1])
    symbolic = trace(Corrected(numbers=tuple(numbers.tolist()), structure=structure))
    return ParticleFilter(replace(problem, symbolic=symbolic, parameters=numbers), particles, seed)


@dataclass(frozen=True)
class _Structure:
    """Its text, by which traced models are told apart, leaves out the learned numbers."""

    given: SymbolicModel
    corrections: Corrections
    inputs: int

    def __repr__(self) -> str:
        arrays = pack(self.corrections).values()
        shapes = [array.tolist() if _is_structural(array) else array.shape for array in arrays]
        return f"{id(self.given)} {self.inputs} {shapes}"

    def with_symbols(self, numbers: Any) -> Corrections:
        arrays, at = pack(self.corrections), self.given.parameter_count
        for name, array in arrays.items():
            own = numbers[at : (at := at + array.size)].reshape(array.shape)
            arrays[name] = array if _is_structural(array) else own
        return unpack(Corrections, arrays)


def _is_structural(array: np.ndarray) -> bool:
    """Whether it is compiled into the formulas: an index, or all zeros or all ones."""
    return array.dtype.kind != "f" or not array.any() or bool((array == 1).all())


class Corrected(Model):
    """Its parameters and inputs begin with the given model's, so the two share their symbols."""

    numbers: Vector
    structure: Any

    @property
    def input_count(self) -> int:
        return self.structure.inputs

    def initial(self) -> Distribution:
        return self.structure.given.initial

    def transition(self, x: Any, step: Step) -> Distribution:
        return self._corrected("transition", x, step)

    def observation(self, x: Any, step: Step) -> Distribution:
        return self._corrected("observation", x, step)

    def _corrected(self, part: Part, x: Any, step: Step) -> Distribution:
        given = getattr(self.structure.given, part)
        corrections = self.structure.with_symbols(self.numbers)
        own, first = corrections[part], corrections.first if part == "transition" else None
        if first is None and self.structure.corrections[part].changes_nothing:
            return given
        sources, angular, centre, gain = corrections.features
        scaled = (np.append(x, step.inputs)[sources] - centre) * gain
        features = [Named(sympy.sin(z) if a else z) for z, a in zip(scaled, angular, strict=True)]
        affine = np.array([1, *features], object)
        units = [s / sympy.sqrt(1 + s**2) for s in _named(affine @ own.hidden)]
        mean = given.mean + _product(own.weights, [*affine, *map(Named, units)])
        if part == "transition" and own.units:  # or one unstable direction would overflow
            reach = [FARTHEST_PARTICLE * sympy.sqrt(v) for v in own.usual.covariance.diagonal()]
            mean = _recalled(_named(mean), own.usual.mean, reach)
        held = [sympy.Max(-FARTHEST_FEATURE, sympy.Min(z, FARTHEST_FEATURE)) for z in features]
        spread = [sympy.exp(exponent) for exponent in _product(own.noise_slopes, held)]
        covariance = np.outer(own.scale, own.scale) * np.array(given.covariance)
        covariance = covariance + np.outer(spread, spread) * own.noise
        if first is not None:
            at_first = np.frompyfunc(
                lambda then, later: sympy.Piecewise((then, step.index < 2), (later, True)), 2, 1
            )
            mean = at_first(first.mean, _named(mean))
            covariance = at_first(first.covariance, covariance)
        normal = Normal(_named(mean), covariance=covariance)
        return Wrapped(normal, given.periods) if any(given.periods) else normal


def _recalled(mean: Any, centre: Any, reach: Any) -> Any:
    """With each component that is out of reach of the centre put back there."""
    return [
        sympy.Piecewise((x, abs(x - at) < far), (at, True))
        for x, at, far in zip(mean, centre, reach, strict=True)
    ]


def _product(matrix: Any, vector: list[Any]) -> Any:
    """Each row is summed at once, since SymPy would sort a growing sum again at every term."""
    return np.array([sympy.Add(*(row * np.array(vector, object))) for row in matrix])
