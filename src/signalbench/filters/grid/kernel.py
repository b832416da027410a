"""Lay a model's state out on a grid, and build grid.c for it."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import sympy
from sympy import Expr

from signalbench.backends import batch
from signalbench.backends.c import build, vectorised
from signalbench.backends.c.series import invoke
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, levels_for
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.finite.arrays import discrete_belief
from signalbench.filters.finite.readings import moment_formulas
from signalbench.filters.grid.branches import Branch, branches
from signalbench.filters.particles.header import defined
from signalbench.models.formulas import depends, symbols, to_python
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX, Part, SymbolicModel

SOURCE = Path(__file__).with_name("grid.c")
MOST_POINTS = 4096
MOST_REGIMES = 16
MOST_BRANCHES = 256
POINTS_MULTIPLE = 8  # the widest vector
HEADING = 6  # the numbers before a grid's weights; see `Grid` in grid.c
# Neighbouring points disagree by this much where a sum over a Gaussian is off by at most 0.1%.
COARSE = 0.3
FAINT = 0.1
# x_0 is spread only once, so it can afford the points that a very wide start needs.
INITIAL_POINTS = 16384
INITIAL_RADIUS = 30  # standard deviations, of an x_0 that is not Gaussian
_GAUSSIAN = np.exp(-(np.linspace(-8, 8, INITIAL_POINTS) ** 2) / 2)
_GAUSSIAN /= _GAUSSIAN.sum()


@dataclass(frozen=True, eq=False)
class Layout:
    """A state of one continuous component, and of others that together name a regime."""

    symbolic: SymbolicModel
    axis: int  # the continuous component
    initial: list[Branch]  # empty if x_0 is no mixture of Gaussians, and only has a density
    transition: list[Branch]

    @cached_property
    def regimes(self) -> list[tuple[float, ...]]:
        """The values of the other components. Without any, there is one empty regime."""
        return sorted({self._regime(branch) for branch in (*self.initial, *self.transition)})

    @cached_property
    def library(self) -> ctypes.CDLL:
        return build.load(SOURCE, self.header)

    @property
    def period(self) -> float:
        return max(branch.components[self.axis].period for branch in self.transition)

    @cached_property
    def header(self) -> str:
        symbolic, sensor, axis = self.symbolic, self.symbolic.observation, self.axis
        value, seen = symbols("y", sensor.size), symbols("seen", sensor.size)
        terms = self._terms(self.transition)
        constants = {
            "AXIS": axis,
            "LOGARITHMIC": self.transition[0].components[axis].logarithmic,
            "PERIOD": self.period,
            "STATE_PERIODS": [self.period * (i == axis) for i in range(symbolic.state_size)],
            "OBSERVED_PERIODS": symbolic.periods,
            "REGIMES": len(self.regimes),
            "LABELS": [(*one[:axis], 0, *one[axis:]) for one in self.regimes],
            "BRANCHES": len(self.transition),
            "DESTINATIONS": self._destinations(self.transition),
            "PARAMETERS": symbolic.parameter_count,
            "STATIONARY": not (self.period or depends(terms, [*symbolic.inputs, INDEX])),
            "USES_DT": depends(terms, [DT]),
            "MOST_COARSE": COARSE,
            "MOST_FAINT": FAINT,
        }
        vector = {"observation_density": sensor.log_density(value, seen)}
        scalars = {"transition": terms, "observation": moment_formulas(symbolic)}
        return defined(constants) + vectorised.source(symbolic, vector, scalars, (), value + seen)

    def states(self, rows: Array) -> Array:
        """(rows, states, weights): the state that each weight of some rows' grids is about."""
        count, (low, step, logarithmic) = int(rows[0, 0]), rows.T[1:4, :, None]
        coordinate = low + step * np.tile(np.arange(count), len(self.regimes))
        value = np.exp(coordinate) if logarithmic[0] else wrapped(coordinate, self.period)
        labels = np.repeat(self.regimes, count, axis=0).T
        others = np.broadcast_to(labels, (len(rows), *labels.shape))
        return np.insert(others, [self.axis], value[:, None], axis=1)

    def cells(self, rows: Array) -> tuple[Array, Array]:
        """The `states` followed by the widths of their cells, and their weights."""
        x, step = self.states(rows), rows[:, 2, None, None]
        widths = step * (x[:, [self.axis]] if rows[0, 3] else np.ones_like(x[:, :1]))
        return np.concatenate([x, widths], axis=1), rows[:, HEADING:]

    def by_regime(self, rows: Array) -> Array:
        return rows[:, HEADING:].reshape(len(rows), len(self.regimes), -1).sum(axis=2)

    def belief(self, rows: Array) -> Belief:
        """About the state, from some rows' grids."""
        shape = len(rows), self.symbolic.state_size
        levels = levels_for(*shape)
        (mean, variance), quantiles = np.empty((2, *shape)), np.empty((len(rows), 1, len(levels)))
        arrays = rows, len(levels), np.array(levels), mean, variance, quantiles
        invoke(self.library.summarise, len(rows), int(rows[0, 0]), *arrays)
        if self.period:  # a circle has no lowest value to count quantiles from
            return Belief(mean, variance)
        if self.regimes[0]:
            others = discrete_belief(np.array(self.regimes), self.by_regime(rows), levels).quantiles
            assert others is not None
            quantiles = np.insert(others, [self.axis], quantiles, axis=1)
        return Belief.of_quantiles(mean, variance, quantiles)

    def initial_grid(self, problem: Problem) -> Array:
        terms = np.array(self._initial_terms(problem.parameters.tolist()), float)
        if not self.initial:
            return _tabulated(problem, *terms)
        terms = terms.reshape(-1, 3)
        logarithmic = self.initial[0].components[self.axis].logarithmic
        if len(terms) == len(self.regimes) == 1 and terms[0, 2] > 0:
            radius = 8 * terms[0, 2] ** 0.5
            spacing = terms[0, 1] - radius, 2 * radius / (INITIAL_POINTS - 1)
            return np.append([INITIAL_POINTS, *spacing, logarithmic, 0, 0], _GAUSSIAN)
        means, radii = terms[:, 1], 8 * np.sqrt(terms[:, 2])
        low, high = (means - radii).min(), (means + radii).max()
        x, step = np.linspace(low, high, INITIAL_POINTS, retstep=True) if high > low else ([low], 0)
        weights = np.zeros((len(self.regimes), len(x)))
        for regime, (share, mean, variance) in zip(
            self._destinations(self.initial), terms, strict=True
        ):
            # A branch with no spread of its own, beside others, is shared among a few points.
            density = np.exp(-((x - mean) ** 2) / (2 * max(variance, step**2) or 1))
            weights[regime] += share * density / density.sum()
        return np.append([len(x), low, step, logarithmic, 0, 0], weights)

    @cached_property
    def _initial_terms(self) -> Callable[[list[float]], list[float]]:
        """Those of its branches; or without any, its mean, variance and bounds."""
        start = self.symbolic.initial
        bounds = sympy.sympify([start.support[0].low, start.support[0].high])
        terms = self._terms(self.initial) or [*start.mean, *start.variance, *bounds]
        return to_python([self.symbolic.parameters], terms)

    def _terms(self, mixture: list[Branch]) -> list[Expr]:
        """Each branch's probability, mean and variance."""
        return [
            term for one in mixture for term in (one.probability, *one.components[self.axis][:2])
        ]

    def _destinations(self, mixture: list[Branch]) -> list[int]:
        return [self.regimes.index(self._regime(branch)) for branch in mixture]

    def _regime(self, branch: Branch) -> tuple[float, ...]:
        return tuple(float(one.mean) for i, one in enumerate(branch.components) if i != self.axis)


@cache
def layout(symbolic: SymbolicModel) -> Layout:
    """Raises InputError, with the cause, for a model that no grid holds."""
    name, states = symbolic.name, symbolic.state_size
    too_many = f"a grid takes one state besides any regimes, and {name} has {{}}; use particles"
    if symbolic.has_matrices and states > 1:
        raise InputError(too_many.format(states))
    transition, start = _mixture(symbolic, "transition"), symbolic.initial
    if states == 1 and start.has_density and start.has_moments and not start.discrete:
        initial = branches(symbolic, "initial") or []
    else:
        initial = _mixture(symbolic, "initial")
    continuous = [
        i for i in range(states) if not all(b.components[i].is_label for b in transition + initial)
    ]
    if len(continuous) > 1:
        raise InputError(too_many.format(len(continuous)))
    axis = continuous[0] if continuous else 0
    if any(branch.components[axis].variance.is_zero for branch in transition):
        raise InputError(f"{name}'s transition has no noise, so it has no density on a grid")
    for mixture in (initial, transition):
        if len({branch.components[axis].logarithmic for branch in mixture}) > 1:
            raise InputError(f"{name} mixes normal and log-normal states, which no one grid holds")
    found = Layout(symbolic, axis, initial, transition)
    if len(found.regimes) > MOST_REGIMES or len(transition) > MOST_BRANCHES:
        raise InputError(f"{name} has too many regimes for a grid; use particles")
    return found


def _mixture(symbolic: SymbolicModel, part: Part) -> list[Branch]:
    if found := branches(symbolic, part):
        return found
    if reason := symbolic.lacks(part, "density"):
        raise InputError(f"{reason}; a grid needs one, so use particles")
    raise InputError(
        f"the {getattr(symbolic, part).name} in {symbolic.name}.{part} is not normal, log-normal "
        "or a mixture of those, and a grid cannot follow tails that are too heavy or a density "
        "that has an edge; use particles"
    )


def _tabulated(problem: Problem, mean: float, variance: float, low: float, high: float) -> Array:
    """The grid of x_0 from its density, by the midpoint rule."""
    radius = INITIAL_RADIUS * np.sqrt(variance)
    low, high = np.fmax(low, mean - radius), np.fmin(high, mean + radius)
    with np.errstate(all="ignore"):
        step = (high - low) / INITIAL_POINTS
        x = low + step * (np.arange(INITIAL_POINTS)[:, None] + 0.5)
        start = batch.functions(problem.symbolic).initial
        weights = step * np.exp(start.log_density(x, x, batch.row(problem, 0)))
    if not abs(weights.sum() - 1) < 1e-5:
        raise InputError(
            f"the {problem.symbolic.initial.name} in {problem.symbolic.name}.initial has tails too "
            "heavy or a peak too sharp for a grid; use particles"
        )
    return np.append([INITIAL_POINTS, x[0, 0], step, False, 0, 0], weights / weights.sum())
