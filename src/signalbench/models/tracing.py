"""Turn a model into symbolic form, by calling its methods once with generated symbols.

Real-valued parameters, matrices included, become entries of one flat vector that is supplied at
run time. Other fields, and all shapes, are the model's structure. One form serves every model of
the same class and structure.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.distributions import Distribution, Normal, Poisson, expressions
from signalbench.models.formulas import jacobian, symbols, to_python
from signalbench.models.mistakes import explained
from signalbench.models.requirements import Checker

if TYPE_CHECKING:
    from signalbench.models.base import Model


INDEX = Symbol("step_index", real=True)
DT = Symbol("step_dt", positive=True)

# Each parameter becomes a symbol, and the kernels keep a state's matrices on the stack.
MOST_PARAMETERS = 10_000
MOST_COMPONENTS = 100


@dataclass(frozen=True)
class Step:
    """What is known about row t before it is observed."""

    index: Any  # t, which is 1 for the first observation
    dt: Any  # the time since the previous row; 1 for the first row, and where no times are given
    inputs: Any  # the row's inputs, as an array


@dataclass(frozen=True, eq=False)
class SymbolicModel:
    """A model's three distributions, in terms of the symbols listed here, INDEX and DT."""

    name: str
    parameters: tuple[Symbol, ...]  # p0, p1, ...
    slots: dict[str, slice]  # where each real-valued field lies among them, row by row
    state: tuple[Symbol, ...]  # x0, x1, ...
    inputs: tuple[Symbol, ...]  # u0, u1, ...
    known_inputs: tuple[Expr, ...]  # in terms of INDEX; empty if inputs come from outside
    initial: Distribution
    transition: Distribution
    observation: Distribution

    def __getstate__(self) -> dict[str, Any]:
        """Without the generated functions, so that a result can be sent to another process."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def values(self, model: Model) -> Array:
        """The model's run-time parameter vector."""
        vector = np.empty(len(self.parameters))
        for name, slot in self.slots.items():
            value = getattr(model, name)
            vector[slot] = value if isinstance(value, float) else np.ravel(value)
        return vector

    def check(self, model: Model) -> None:
        """Refuse parameter values that a distribution cannot take, such as a negative variance."""
        if fault := self.fault(self.values(model)):
            raise InputError(fault)

    @cached_property
    def fault(self) -> Callable[[Array], str]:
        """Why the distributions cannot take a parameter vector, or nothing if they can."""
        return Checker(self)

    @cached_property
    def linear_dynamics(self) -> bool:
        """Whether the states alone are a linear-Gaussian process, whatever the parameters."""
        return isinstance(self.initial, Normal) and self._is_linear_gaussian(self.transition)

    @cached_property
    def linear_gaussian(self) -> bool:
        """Whether the Kalman filter is exact, whatever the parameters."""
        return self.linear_dynamics and self._is_linear_gaussian(self.observation)

    @cached_property
    def uses_dt(self) -> bool:
        return DT in self.transition.free_symbols | self.observation.free_symbols

    def observes_state(self, model: Model) -> bool:
        values = dict(zip(self.parameters, map(sympy.Float, self.values(model)), strict=True))
        return self.observation.size == len(self.state) and all(
            bool(sympy.expand(mean.xreplace(values) - x).is_zero)
            for mean, x in zip(self.observation.mean, self.state, strict=True)
        )

    def fixed_variances(self, distribution: Distribution, values: Array) -> list[float]:
        """Those of the law's variances that follow from known parameters alone."""
        pairs = zip(self.parameters, values, strict=True)
        known = {p: sympy.Float(value) for p, value in pairs if not math.isnan(value)}
        return [
            float(v.xreplace(known))
            for v in distribution.variance
            if v.free_symbols <= known.keys()
        ]

    def declared_inputs(self, steps: int) -> Array:
        """The known inputs of rows 1 to `steps`, of shape (steps, count)."""
        if not self.known_inputs:
            return np.empty((steps, 0))
        rows = map(self._known_inputs, range(1, steps + 1))
        return np.fromiter(rows, np.dtype((float, (len(self.known_inputs),))), steps)

    @cached_property
    def _known_inputs(self) -> Callable[[int], list[float]]:
        return to_python([INDEX], self.known_inputs)

    def _is_linear_gaussian(self, distribution: Distribution) -> bool:
        return (
            isinstance(distribution, Normal)
            and not distribution.covariance.has(*self.state)
            and not any(
                part.has(*self.state) for mean in distribution.mean for part in _kinks(mean)
            )
            and not any(jacobian([mean], self.state).has(*self.state) for mean in distribution.mean)
        )


def _kinks(mean: Expr) -> set[sympy.Basic]:
    """The parts that may bend or jump. A choice among lines does so only through its tests."""
    return mean.atoms(sympy.Function, sympy.Rel) - mean.atoms(sympy.Piecewise)


_traced: dict[Hashable, SymbolicModel] = {}


def trace(model: Model, timed: bool = False) -> SymbolicModel:
    """The model's symbolic form. Unless `timed`, `step.dt` is 1 and DT does not appear."""
    structure = {f.name: _structure(getattr(model, f.name)) for f in dataclasses.fields(model)}
    key = (type(model), timed, *structure.values())
    if key not in _traced:
        shapes = {name: shape for name, shape in structure.items() if isinstance(shape, tuple)}
        _traced[key] = _trace(model, shapes, DT if timed else sympy.S.One)
    return _traced[key]


def _structure(value: Any) -> tuple[int, ...] | str:
    """The shape of a real-valued parameter, or the text of any other value."""
    if isinstance(value, float):
        return ()
    if isinstance(value, tuple | list) and value:
        first, *others = map(_structure, value)
        if isinstance(first, tuple) and all(other == first for other in others):
            return (len(value), *first)
    return repr(value)


def _trace(model: Model, shapes: dict[str, tuple[int, ...]], dt: Expr) -> SymbolicModel:
    owner, count = type(model).__name__, sum(map(math.prod, shapes.values()))
    if count > MOST_PARAMETERS:
        raise InputError(f"{owner} has {count:,} parameters; the limit is {MOST_PARAMETERS:,}")
    parameters = symbols("p", count)
    slots, fields, start = {}, {}, 0
    for name, shape in shapes.items():
        slots[name] = slot = slice(start, start + math.prod(shape))
        fields[name] = np.array(parameters[slot], dtype=object).reshape(shape)[()]
        start = slot.stop
    symbolic = model.unchecked(fields)

    with explained(f"{owner}.known_inputs", INDEX):
        declared = symbolic.known_inputs(Step(INDEX, DT, ()))
        known = tuple(expressions("its result", declared).flat)
        if any(term.free_symbols - {INDEX} for term in known):
            raise InputError("known inputs may depend on step.index alone")
    inputs = symbols("u", len(known) or model.input_count)

    def arguments(state: tuple[Symbol, ...]) -> tuple[Any, ...]:
        """Made anew for each call, which may change them in place."""
        x = state[0] if len(state) == 1 else np.array(state, dtype=object)
        return (x, Step(INDEX, dt, np.array(inputs, dtype=object))) if state else ()

    def call(method: str, state: tuple[Symbol, ...] = ()) -> Distribution:
        with explained(f"{owner}.{method}", INDEX):
            distribution = getattr(symbolic, method)(*arguments(state))
            _check(distribution, method, len(state), {*parameters, *state, *inputs, INDEX, DT})
            if (
                getattr(symbolic, method)(*arguments(state)).requirements
                != distribution.requirements
            ):
                raise InputError(
                    "it gives another result each time, so it must be drawing random numbers. "
                    "Leave the noise to the distribution that it returns"
                )
        return distribution

    initial = call("initial")
    state = symbols("x", initial.size)
    transition, observation = call("transition", state), call("observation", state)
    return SymbolicModel(
        owner, parameters, slots, state, inputs, known, initial, transition, observation
    )


def _check(distribution: object, method: str, states: int, ours: set[Symbol]) -> None:
    if not isinstance(distribution, Distribution):
        raise InputError(
            f"it returned {distribution!r}; return a distribution, such as sb.Normal(mean=..., "
            "variance=...)"
        )
    if distribution.size > MOST_COMPONENTS:
        raise InputError(f"it has {distribution.size} components; the limit is {MOST_COMPONENTS}")
    if isinstance(distribution, Poisson) and method != "observation":
        raise InputError("Poisson is for observations; the state must be continuous")
    if method == "transition" and distribution.size != states:
        raise InputError(
            f"wrong shape: its distribution has {distribution.size} components, but initial() "
            "gives the "
            f"state {states}; give one mean per component of the state"
        )
    if strangers := sorted(map(str, distribution.free_symbols - ours)):
        raise InputError(f"the symbol {strangers[0]} has no value; make it a field of the model")
