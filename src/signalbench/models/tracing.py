"""Turn a model into a symbolic model, by calling its methods with generated symbols.

Real-valued parameters, matrices included, become entries of one flat vector that is supplied at
run time. Other fields, and all shapes, are the model's structure. One symbolic model serves every
model of the same class and structure, for as long as what its methods use stays as it was.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import chain, product
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr, Symbol

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.calculus import is_affine
from signalbench.models.distributions import Distribution, Independent, Mixture, Normal, Support
from signalbench.models.distributions.arguments import Requirement, expressions, is_covariance
from signalbench.models.distributions.base import MOST_OUTCOMES
from signalbench.models.distributions.combined import as_distribution
from signalbench.models.distributions.compound import Compound
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.formulas import depends, jacobian, symbols, to_python
from signalbench.models.interpreter import on_arrays, python_function
from signalbench.models.linear import COVARIANCES, MEANS, LinearSystem
from signalbench.models.mistakes import DRAWS_RANDOM_NUMBERS, explained
from signalbench.models.nodes import DT, INDEX, RANDOM, Named, free_symbols
from signalbench.models.regimes import Enumerated, regime_values, support_of
from signalbench.models.requirements import Checker, by_option
from signalbench.models.step import Draw, Step, state_like
from signalbench.models.surroundings import Surroundings, is_built_in

if TYPE_CHECKING:
    from signalbench.models.base import Model

Part = Literal["initial", "transition", "observation"]
PARTS: tuple[Part, ...] = get_args(Part)

# Each parameter becomes a symbol, and the kernels keep a state's matrices on the stack.
MOST_PARAMETERS = 10_000
MOST_COMPONENTS = 100
MOST_COMBINATIONS = 64


class Traced(NamedTuple):
    distribution: Distribution
    draws: list[Draw]


class SymbolicModel:
    """A model's three distributions, in terms of the symbols listed here, INDEX and DT."""

    has_matrices = False  # whether `system` gives it as numbers

    def __init__(self, model: Model, shapes: dict[str, tuple[int, ...]], timed: bool) -> None:
        self.name, self.shapes = type(model).__name__, shapes
        self.slots: dict[str, slice] = {}  # where each real-valued field lies, row by row
        self.parameter_count = 0
        for name, shape in shapes.items():
            self.slots[name] = slice(self.parameter_count, self.parameter_count + math.prod(shape))
            self.parameter_count = self.slots[name].stop
        self._model, self._timed = model, timed
        self._fixed_variances: dict[Hashable, Callable[..., list[float]]] = {}
        self._fixed_covariances: dict[Part, Any] = {}  # the function, or False

    def __reduce__(self) -> tuple[Any, ...]:
        """Traced again on arrival, so that a result can be sent to another process."""
        return trace, (self._model, self._timed)

    @property
    def traceable(self) -> bool:
        """Whether it is small enough for every parameter to become a symbol."""
        return self.parameter_count <= MOST_PARAMETERS

    @cached_property
    def parameters(self) -> tuple[Symbol, ...]:
        if not self.traceable:
            raise InputError(
                f"{self.name} has {self.parameter_count:,} parameters, and the limit is "
                f"{MOST_PARAMETERS:,} wherever they must become symbols; a larger linear model "
                "can be an sb.LinearGaussian, for the Kalman and ensemble filters"
            )
        return symbols("p", self.parameter_count)

    @cached_property
    def state(self) -> tuple[Symbol, ...]:
        return symbols("x", self.state_size)

    @cached_property
    def inputs(self) -> tuple[Symbol, ...]:
        return symbols("u", self.input_size)

    @cached_property
    def state_size(self) -> int:
        return self._initial.distribution.size

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        """Empty if the model gives none."""
        names = self._model.state_names
        listed = isinstance(names, tuple | list)
        if not listed or not all(isinstance(name, str) and name.strip() for name in names):
            raise InputError(
                f'state_names of {self.name} must be a tuple of names, as ("level",), not {names!r}'
            )
        if names and not len(names) == len(set(names)) == self.state_size:
            raise InputError(
                f"state_names of {self.name} must give each of its {self.state_size} states a "
                f"name of its own, not {names!r}"
            )
        return tuple(names)

    @cached_property
    def observation_size(self) -> int:
        return self.observation.size

    @cached_property
    def input_size(self) -> int:
        return len(self.known_inputs) or self._model.input_count

    @cached_property
    def known_inputs(self) -> tuple[Expr, ...]:
        """In terms of INDEX; empty if inputs come from outside."""
        with explained(self._model, "known_inputs"):
            declared = self._with_symbols.known_inputs(Step(INDEX, DT, ()))
            known = tuple(expressions("its result", declared).flat)
            if free_symbols(known) - {INDEX}:
                raise InputError("known inputs may depend on step.index alone")
        return known

    @cached_property
    def initial(self) -> Distribution:
        return self._enumerated("initial") or self._initial.distribution

    @cached_property
    def transition(self) -> Distribution:
        return self._enumerated("transition") or self._as_returned

    @cached_property
    def observation(self) -> Distribution:
        return self._observation.distribution.observed()

    @cached_property
    def periods(self) -> list[float]:
        """A full turn for each observed component that is an angle, and zero for the others."""
        return self.observation.periods

    @cached_property
    def state_periods(self) -> list[float]:
        """The same for the state."""
        return self.transition.periods

    @cached_property
    def observation_support(self) -> list[Support]:
        return self.observation.support

    @cached_property
    def readers(self) -> NDArray[np.bool_]:
        """(1 + observed, inputs): which inputs the transition uses, and then each reading."""
        sensor = self.observation
        used = [self.transition.free_symbols, *map(sensor.symbols_of, range(sensor.size))]
        return np.array([[symbol in free for symbol in self.inputs] for free in used], bool)

    @cached_property
    def state_support(self) -> list[Support]:
        """The transition's, with what `step.draw` adds, and with the values of each regime."""
        if self.transition.is_compound and (cases := self.given_draws("transition")):
            own = Mixture([1 / len(cases)] * len(cases), [case for _, case in cases]).support
        else:
            drawn = {
                value: support
                for draw in self._transition.draws
                for value, support in zip(draw.values, draw.distribution.support, strict=True)
            }
            supports = self.transition.support
            own = [drawn.get(one.low, one) if one.low == one.high else one for one in supports]
        return [
            support_of(self.regimes[i]) if i in self.regimes and not one.discrete else one
            for i, one in enumerate(own)
        ]

    @cached_property
    def regimes(self) -> dict[int, Array]:
        """The values of each component that takes a few whole ones, by its place in the state."""
        if not any(one.discrete for one in self._drawn_supports):
            return {}
        return {i: values for i, values in self._few_values.items() if len(values) > 1}

    @cached_property
    def finite_states(self) -> Array | None:
        """Every value that the state may take, as (count, states), where those are few."""
        if not self.transition.has_density or not self.initial.has_density:
            return None
        first, later = self.initial.outcomes, self.transition.outcomes
        if first is None or later is None:
            return None
        return np.unique(np.concatenate([first, later]), axis=0)

    @cached_property
    def requirements(self) -> list[Requirement]:
        """Of every distribution's arguments, those in `step.draw` included."""
        return [need for needs in self._requirements.values() for need in needs]

    def traced(self, part: Part) -> Traced:
        """What the method returned, and what it drew on the way."""
        return getattr(self, f"_{part}")

    def given_draws(self, part: Part) -> list[tuple[Expr, Distribution]] | None:
        """For each combination of what `step.draw` may give: its probability, and the distribution.

        None unless the draws are outside loops, and have few combinations.
        """
        if not (draws := self.traced(part).draws):
            returned = self.observation if part == "observation" else self.traced(part).distribution
            return [(sympy.S.One, returned)]
        choices = [found for one in draws if (found := one.distribution.outcomes) is not None]
        if len(choices) < len(draws) or any(draw.counters for draw in draws):
            return None
        if math.prod(map(len, choices)) > MOST_COMBINATIONS:
            return None
        cases = []
        for combination in product(*choices):
            values = [list(map(sympy.Integer, outcome)) for outcome in combination]
            with explained(self._model, part):
                case = self._call(part, iter(values))
            if not all(draw.distribution.has_density for draw in case.draws):
                return None
            logs = (draw.distribution.log_density(draw.values)[0] for draw in case.draws)
            returned = case.distribution.observed() if part == "observation" else case.distribution
            cases.append((sympy.exp(Named(sympy.Add(*logs))), returned))
        return cases

    def lacks(self, part: Part, need: Literal["density", "moments"]) -> str:
        """Why one of the distributions cannot give that, or nothing if it can."""
        distribution = getattr(self, part)
        if distribution.has_density if need == "density" else distribution.has_moments:
            return ""
        subject = "initial distribution" if part == "initial" else part
        lack = "density" if need == "density" else "formula for its mean and variance"
        if distribution.is_compound:
            cause = "it draws random values along the way"
        elif distribution.has_moments and any(v.is_zero for v in distribution.variance):
            cause = "it has no noise"
        else:
            cause = f"{distribution.name} gives none"
        return f"{self.name}'s {subject} has no {lack}, since {cause}"

    def values(self, model: Model) -> Array:
        """The model's run-time parameter vector."""
        vector = np.empty(self.parameter_count)
        for name, slot in self.slots.items():
            value = getattr(model, name)
            if len(self.shapes[name]) == 2:
                value = np.fromiter(chain.from_iterable(value), float, slot.stop - slot.start)
            vector[slot] = value if isinstance(value, float) else np.ravel(value)
        return vector

    def system(self, values: Array) -> LinearSystem:
        """The matrices, as views of the parameter vector."""
        raise InputError(f"{self.name} is not given by matrices, as sb.LinearGaussian is")

    def check(self, model: Model) -> None:
        """Refuse parameter values that a distribution cannot take, such as a negative variance."""
        if fault := self.fault(self.values(model)):
            raise InputError(fault)
        self.state_names  # noqa: B018

    def fault(self, values: Array) -> str:
        """Why the distributions cannot take a parameter vector, or nothing if they can."""
        return self.checker(values)

    @cached_property
    def linear_dynamics(self) -> bool:
        """Whether the states alone are a linear-Gaussian process, whatever the parameters."""
        return self.initial.is_normal and self._is_linear_gaussian(self.transition)

    @cached_property
    def linear_gaussian(self) -> bool:
        """Whether the Kalman filter is exact, whatever the parameters."""
        return self.linear_dynamics and self._is_linear_gaussian(self.observation)

    @cached_property
    def uses_dt(self) -> bool:
        return DT in self.transition.free_symbols | self.observation.free_symbols

    def observes_state(self, model: Model) -> bool:
        """Whether the observation's mean is the state, for this model's parameters."""
        sensor = self.observation
        if sensor.size != self.state_size or not sensor.has_moments or any(sensor.periods):
            return False
        # Formulas that agree with the identity at scattered points are the identity.
        arguments = [self.parameters, self.state, self.inputs, INDEX, DT]
        mean, values = to_python(arguments, sensor.mean), self.values(model).tolist()
        random, size = np.random.default_rng(0), self.state_size
        for index, scale in enumerate(np.geomspace(0.01, 1e6, 24).tolist(), 1):
            x, u = np.split(scale * random.standard_normal(size + self.input_size), [size])
            if not np.allclose(mean(values, x.tolist(), u.tolist(), index, 0.7), x, 1e-12, 0):
                return False
        return not depends(jacobian(sensor.mean, self.state), self.state)

    def fixed_variances(self, distribution: Distribution, values: Array) -> list[float]:
        """Those of a distribution's variances that follow from known parameters alone."""
        if not distribution.has_moments:
            return []
        key = tuple(distribution.variance), np.isnan(values).tobytes()
        if key not in self._fixed_variances:
            known = {p for p, value in zip(self.parameters, values, strict=True) if value == value}
            fixed = [v for v in distribution.variance if free_symbols([v]) <= known]
            self._fixed_variances[key] = to_python([self.parameters], fixed)
        return self._fixed_variances[key](values.tolist())

    def fixed_covariance(self, part: Part, values: Array) -> Array | None:
        """That of one of the distributions, if it follows from the parameters alone."""
        if part not in self._fixed_covariances:
            own = getattr(self, part)
            fixed = own.has_moments and free_symbols(own.covariance) <= set(self.parameters)
            self._fixed_covariances[part] = fixed and to_python([self.parameters], own.covariance)
        if evaluate := self._fixed_covariances[part]:
            return np.reshape(evaluate(values.tolist()), (getattr(self, part).size, -1))
        return None

    def is_certain(self, part: Part, values: Array) -> bool:
        """Whether the state's `part` has no noise, whatever the parameters that are NaN."""
        return self.fixed_variances(getattr(self, part), values).count(0) == self.state_size

    def used_by(self, part: Part, mean_only: bool = False) -> np.ndarray:
        """The places of the parameters that enter that part, or its mean if it has one."""
        own = getattr(self, part)
        used = free_symbols(own.mean) if mean_only and own.has_moments else own.free_symbols
        return np.flatnonzero([symbol in used for symbol in self.parameters])

    def declared_inputs(self, steps: int, before: int = 0) -> Array:
        """The known inputs of the rows that follow the first `before`, of shape (steps, count)."""
        inputs = np.empty((steps, len(self.known_inputs)))
        if self.known_inputs:
            with np.errstate(all="ignore"):
                for i, column in enumerate(self._known_inputs(before + np.arange(1.0, steps + 1))):
                    inputs[:, i] = column
        return inputs

    @cached_property
    def _as_returned(self) -> Distribution:
        """The transition, before its regimes are looked for."""
        distribution, draws = self._transition
        if not distribution.is_compound:
            return distribution
        return Compound(distribution, all(_is_gaussian(draw.distribution) for draw in draws))

    @cached_property
    def _few_values(self) -> dict[int, Array]:
        return regime_values(self.state, self._initial.distribution, *self._transition)

    def _enumerated(self, part: Part) -> Distribution | None:
        """With a probability for each value, if it has none as it stands and the state has few."""
        distribution = self.traced(part).distribution
        if distribution.has_density or not any(one.discrete for one in self._drawn_supports):
            return None
        values = list(self._few_values.values())
        if len(values) < self.state_size or math.prod(map(len, values)) > MOST_OUTCOMES:
            return None
        cases = self.given_draws(part)
        return Enumerated(distribution, cases, values) if cases else None

    @property
    def _drawn_supports(self) -> list[Support]:
        """Of everything in the state that is left to chance."""
        (first, _), (later, draws) = self._initial, self._transition
        random = [first, later, *(draw.distribution for draw in draws)]
        return [one for drawn in random for one in drawn.support if one.low != one.high]

    @cached_property
    def _known_inputs(self) -> Callable[[Array], list[Any]]:
        return python_function([INDEX], self.known_inputs, on_arrays(), self.name)

    @cached_property
    def _requirements(self) -> dict[str, list[Requirement]]:
        traced = {part: self.traced(part) for part in PARTS}
        return {
            part: [
                one
                for distribution in (*(draw.distribution for draw in draws), returned)
                for need in distribution.requirements
                for one in by_option(need)
            ]
            for part, (returned, draws) in traced.items()
        }

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.name, self.parameters, self.slots, self._requirements)

    def _is_linear_gaussian(self, distribution: Distribution) -> bool:
        if not distribution.is_normal:
            return False
        spread = distribution.variance if distribution.diagonal else distribution.covariance
        return not depends(spread, self.state) and is_affine(distribution.mean, self.state)

    @cached_property
    def _with_symbols(self) -> Model:
        arrays = {name: np.array(self.parameters[at], object) for name, at in self.slots.items()}
        return self._model.unchecked(
            {name: array.reshape(self.shapes[name])[()] for name, array in arrays.items()}
        )

    @cached_property
    def _initial(self) -> Traced:
        return self._trace("initial")

    @cached_property
    def _transition(self) -> Traced:
        return self._trace("transition")

    @cached_property
    def _observation(self) -> Traced:
        return self._trace("observation")

    def _trace(self, part: Part) -> Traced:
        state = () if part == "initial" else self.state
        ours = {*self.parameters, *state, *self.inputs, INDEX, DT, RANDOM}
        with explained(self._model, part):
            traced = self._call(part)
            if self._call(part) != traced:
                raise InputError(f"it gives another result each time, so {DRAWS_RANDOM_NUMBERS}")
            _check(traced.distribution, part, len(state), ours)
        return traced

    def _call(self, part: Part, stand_ins: Iterator[list[Expr]] | None = None) -> Traced:
        """With arguments made anew, since the method may change them in place."""
        method, dt = getattr(self._with_symbols, part), DT if self._timed else sympy.S.One
        step = Step(INDEX, dt, np.array(self.inputs, object), Randomness(part), stand_ins)
        result = method() if part == "initial" else method(state_like(self.state), step)
        return Traced(as_distribution(result), step.draws)


class MatrixModel(SymbolicModel):
    """An `sb.LinearGaussian`. Its matrices stay numbers, unless an algorithm asks for formulas."""

    has_matrices = linear_dynamics = linear_gaussian = True
    uses_dt = False
    known_inputs = ()
    finite_states = None

    def __init__(self, model: Model, shapes: dict[str, tuple[int, ...]], timed: bool) -> None:
        super().__init__(model, shapes, timed)
        self.observation_size, self.state_size = shapes["observation_matrix"]
        self.periods, self.state_periods = [0.0] * self.observation_size, [0.0] * self.state_size
        self.observation_support = [Support()] * self.observation_size
        self.state_support, self.regimes = [Support()] * self.state_size, {}
        self.requirements = []  # `fault` checks the matrices as numbers

    @cached_property
    def readers(self) -> NDArray[np.bool_]:
        """By the model's structure, since a zero in a matrix is a parameter like any other."""
        readers = np.full((1 + self.observation_size, self.input_size), True)
        readers[0], readers[1:] = "input_matrix" in self.slots, "feedthrough_matrix" in self.slots
        return readers

    def lacks(self, part: Part, need: Literal["density", "moments"]) -> str:
        return ""

    def system(self, values: Array) -> LinearSystem:
        absent = {
            "input_matrix": np.zeros((self.state_size, 0)),
            "feedthrough_matrix": np.zeros((self.observation_size, 0)),
        }
        return LinearSystem(
            *(
                values[self.slots[name]].reshape(self.shapes[name])
                if name in self.slots
                else absent[name]
                for name in LinearSystem._fields
            )
        )

    def fixed_covariance(self, part: Part, values: Array) -> Array:
        return getattr(self.system(values), COVARIANCES[part])

    def is_certain(self, part: Part, values: Array) -> bool:
        return not self.fixed_covariance(part, values).any()

    def used_by(self, part: Part, mean_only: bool = False) -> np.ndarray:
        names = MEANS[part] if mean_only else (*MEANS[part], COVARIANCES[part])
        return np.r_[tuple(self.slots[name] for name in names if name in self.slots)]

    def fault(self, values: Array) -> str:
        if not np.isfinite(values).all():
            return f"the matrices of {self.name} must be finite"
        for name in COVARIANCES.values():
            if not is_covariance(values[self.slots[name]]):
                return (
                    f"a covariance of {self.name} must be symmetric and positive semi-definite; "
                    f"change {name}"
                )
        return ""

    def observes_state(self, model: Model) -> bool:
        system = self.system(self.values(model))
        identity = np.array_equal(system.observation_matrix, np.eye(self.state_size))
        return identity and not system.feedthrough_matrix.any()


_traced: dict[Hashable, tuple[SymbolicModel, Surroundings | None]] = {}
_USED = (*PARTS, "known_inputs", "input_count", "state_names")


def trace(model: Model, timed: bool = False) -> SymbolicModel:
    """The symbolic model. Unless `timed`, `step.dt` is 1 and DT does not appear."""
    structure = {f.name: _structure(getattr(model, f.name)) for f in dataclasses.fields(model)}
    key = (type(model), timed, *structure.values())
    old, surroundings = _traced.get(key, (None, None))
    if old and not (surroundings and surroundings.have_changed()):
        return old
    shapes = {name: shape for name, shape in structure.items() if isinstance(shape, tuple)}
    new = (MatrixModel if model._is_given_by_matrices() else SymbolicModel)(model, shapes, timed)
    if old and surroundings and _is_same(old, new, surroundings):
        new = old  # with all that has been printed and compiled for it
    _traced[key] = new, None if is_built_in(type(model)) else Surroundings(model, _USED)
    return new


def _is_same(old: SymbolicModel, new: SymbolicModel, surroundings: Surroundings) -> bool:
    """Whether the methods still give what they gave. A user's own distribution cannot tell."""
    classes = (one for one in surroundings.objects if isinstance(one, type))
    if any(issubclass(cls, Distribution) and not is_built_in(cls) for cls in classes):
        return False

    def given(one: SymbolicModel) -> list[Any]:
        parts = () if one.has_matrices else PARTS
        return [one.state_names, one.input_size, one.known_inputs, *map(one.traced, parts)]

    return given(new) == given(old)


def _structure(value: Any) -> tuple[int, ...] | str:
    """The shape of a real-valued parameter, or the text of any other value."""
    if isinstance(value, float):
        return ()
    if isinstance(value, tuple | list) and value:
        if set(map(type, value)) == {float}:
            return (len(value),)
        first, *others = map(_structure, value)
        if isinstance(first, tuple) and all(other == first for other in others):
            return (len(value), *first)
    return repr(value)


def _is_gaussian(distribution: Distribution) -> bool:
    """Given the draws before it."""
    if isinstance(distribution, Independent):
        return all(map(_is_gaussian, distribution.parts))
    return isinstance(distribution, Normal)


def _check(distribution: Distribution, part: Part, states: int, ours: set[Symbol]) -> None:
    if distribution.size > MOST_COMPONENTS:
        raise InputError(f"it has {distribution.size} components; the limit is {MOST_COMPONENTS}")
    if not distribution.can_draw:
        raise InputError(f"{distribution.name} has no sampler, so it can serve only as a prior")
    if part == "transition" and distribution.size != states:
        raise InputError(
            f"wrong shape: its distribution has {distribution.size} components, but initial() "
            f"gives the state {states}; give one mean per component of the state"
        )
    if strangers := sorted(map(str, distribution.free_symbols - ours)):
        raise InputError(f"the symbol {strangers[0]} has no value; make it a field of the model")
