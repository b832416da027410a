"""The costs of the model-based methods: one pass of the filter, times the passes that it takes."""

import math
from typing import NamedTuple

from signalbench.execution.costs.base import Cost, Size, cost
from signalbench.filters.ensemble.filter import default_members
from signalbench.filters.ensemble.smoother import LONGEST_LAG
from signalbench.methods import floor
from signalbench.methods.bases.model_based import ModelBased
from signalbench.methods.bootstrap import Bootstrap
from signalbench.methods.ensemble_kalman import EnsembleKalman
from signalbench.methods.floor import Floor
from signalbench.methods.grid_filter import GridFilter
from signalbench.methods.pmmh import Pmmh
from signalbench.methods.sis import Sis
from signalbench.models.tracing import trace
from signalbench.parameters.grid_learner import FIRST_POINTS

CALL_SECONDS = 1e-4  # of Python, around each pass
PARTICLE_SECONDS = 8e-9  # for one component of one particle at one row, for the likelihood alone
SUB_STEPS = 10  # assumed of a transition that draws its own random values
FEW_STATES = 10
MOST_PARTICLES = 100_000  # that a pilot run chooses


class Shape(NamedTuple):
    """What the cost of a filter depends on in its model."""

    states: int = 1
    observed: int = 1
    linear_gaussian: bool = True
    linear_dynamics: bool = True
    draws_inside: bool = False
    regimes: int = 0  # of a model that has only so many states

    @classmethod
    def of(cls, size: Size) -> "Shape":
        if size.model is None:
            return cls()
        symbolic = trace(size.model)
        linear = symbolic.linear_gaussian
        regimes = None if linear else symbolic.finite_states
        return cls(
            symbolic.state_size,
            symbolic.observation_size,
            linear,
            symbolic.linear_dynamics,
            not linear and not symbolic.transition.has_moments,
            0 if regimes is None else len(regimes),
        )

    @property
    def kalman_seconds(self) -> float:
        """For one row."""
        return 1e-7 * (self.states + self.observed) + 2e-9 * (self.states + self.observed) ** 3

    @property
    def particle_seconds(self) -> float:
        """For one particle at one row."""
        return PARTICLE_SECONDS * self.states * (SUB_STEPS if self.draws_inside else 1)


@cost.register
def _floor(method: Floor, size: Size) -> Cost:
    steps, shape = size.test_steps, Shape.of(size)
    row = 1e-4 + 4 * shape.kalman_seconds
    if not shape.linear_gaussian and not shape.regimes and shape.states > 1:
        # Particles are soon given up for a large state, in favour of several Kalman filters.
        most = floor.PARTICLES[1 if shape.states <= FEW_STATES else 0]
        row += 4 * min(most, max(floor.PARTICLE_STEPS / steps, 1024)) * shape.particle_seconds
    seconds = 1 + len(size.tasks) * steps * row
    return Cost(seconds, 200 + min(5e-3 * steps, 1600) + _covariance_megabytes(shape, steps))


@cost.register
def _gaussian(method: ModelBased, size: Size) -> Cost:
    shape = Shape.of(size)
    learning = _evaluations(method, size) * (CALL_SECONDS + size.train_steps * shape.kalman_seconds)
    filtering = _passes(method, size) * size.test_steps * (3e-7 + shape.kalman_seconds)
    return Cost(0.5 + learning + filtering, _covariance_megabytes(shape, size.steps))


@cost.register
def _ensemble(method: EnsembleKalman, size: Size) -> Cost:
    shape = Shape.of(size)
    members = method.members or default_members(shape.states, method.localisation is not None)
    update = 4e-10 * members * shape.states * (shape.observed + 4)  # of one row's members
    row = 6e-5 + members * shape.particle_seconds + 2 * update
    rows = _evaluations(method, size) * size.train_steps + _passes(method, size) * size.test_steps
    smooths = any(task.kind == "smooth" for task in size.tasks)
    lag = min(method.lag or LONGEST_LAG // 2, size.test_steps) if smooths else 0
    smoothing = (1 + method.averaged_draws if method.unknowns else 1) * size.test_steps * lag
    # Covariances are kept only if they are small, and the members outnumber the states.
    covariances = min(_covariance_megabytes(shape, size.steps), 600)
    moments = 1e-4 * size.steps * (shape.states + shape.observed)
    window = 3.2e-5 * (1 + lag) * members * shape.states
    return Cost(1 + rows * row + smoothing * 2 * update, covariances + moments + window)


@cost.register
def _grid(method: GridFilter, size: Size) -> Cost:
    regimes = Shape.of(size).regimes
    points, coarse = regimes or method.points, regimes or min(2 * FIRST_POINTS, method.points)
    learning = _evaluations(method, size) * (CALL_SECONDS + 3e-9 * size.train_steps * coarse**2)
    filtering = _passes(method, size) * size.test_steps * (1e-6 + 1.5e-9 * points**2)
    rows = max(size.test_steps, size.train_steps if method.unknowns else 0)
    # The filtered grids, and a copy to smooth or to predict with.
    return Cost(1 + learning + filtering, (1e-3 + 1.7e-5 * points) * rows)


@cost.register
def _sis(method: Sis, size: Size) -> Cost:
    return _by_particles(method, size, method.particles, "auto", None)


@cost.register
def _bootstrap(method: Bootstrap, size: Size) -> Cost:
    return _by_particles(method, size, method.particles, method.proposal, None)


@cost.register
def _pmmh(method: Pmmh, size: Size) -> Cost:
    filtering = _by_particles(
        method, size, method.filter_particles, method.proposal, method.particles
    )
    if method.fitted_parameters or all(task.kind != "smooth" for task in size.tasks):
        return filtering
    shape, steps = Shape.of(size), size.test_steps
    particles = method.particles or _particles_needed(shape, steps, method.proposal)
    runs = 1000 + (_iterations(method) if method.priors else 0)
    return Cost(
        filtering.seconds + runs * _likelihood_seconds(shape, steps, particles),
        filtering.megabytes + _history_megabytes(shape, steps, particles),
    )


def _by_particles(
    method: ModelBased, size: Size, particles: int, proposal: str, learning_particles: int | None
) -> Cost:
    shape, rows = Shape.of(size), size.train_steps
    needed = learning_particles or _particles_needed(shape, rows, proposal)
    learning = _evaluations(method, size) * _likelihood_seconds(shape, rows, needed)
    filtering = _passes(method, size) * size.test_steps * particles * shape.particle_seconds
    return Cost(
        1 + learning + filtering + 4e-5 * size.test_steps,
        100
        + _history_megabytes(shape, size.test_steps, particles)
        + 1e-3 * shape.states * size.steps,
    )


def _particles_needed(shape: Shape, steps: int, proposal: str) -> int:
    """For a log-likelihood with a variance of 1.

    Only linear dynamics are sure to be twisted well. The bootstrap filter's variance grows with
    the rows, and with the state's size.
    """
    if shape.linear_dynamics and proposal != "bootstrap":
        return 8 if shape.linear_gaussian else 100 + steps // 50
    return min(2 * steps * shape.states, MOST_PARTICLES)


def _likelihood_seconds(shape: Shape, steps: int, particles: int) -> float:
    return CALL_SECONDS + steps * particles * shape.particle_seconds


def _evaluations(method: ModelBased, size: Size) -> int:
    """Of the training series' likelihood."""
    if method.priors:
        return _iterations(method) + 1000  # the evidence takes those
    if not method.unknowns:
        return 10 if "model" in method.assume else 0
    numbers = method.parameter_space(size.model).size if size.model else len(method.unknowns)
    return 200 + 50 * numbers + 70 * numbers**2


def _iterations(method: ModelBased) -> int:
    return method.chains * (method.warm_up + (method.draws or 1000))


def _passes(method: ModelBased, size: Size) -> int:
    """Over the test series. Each row ahead that it predicts counts as another."""
    kinds = {task.kind for task in size.tasks}
    filters = 1 + method.averaged_draws if method.unknowns else 1
    return filters * (2 * len(kinds) + max((task.horizon for task in size.tasks), default=0))


def _covariance_megabytes(shape: Shape, steps: int) -> float:
    return steps * (1e-3 + 3.2e-5 * shape.states**2)


def _history_megabytes(shape: Shape, steps: int, particles: int) -> float:
    """A smoother keeps about twice the square root of the rows."""
    return particles * shape.states * (3e-4 + 1e-4 * math.sqrt(steps))
