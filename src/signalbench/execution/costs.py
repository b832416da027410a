"""A rough bound on what a cell costs, for each family of methods.

It sizes jobs and their requests to a cluster, where being several times too high does little harm.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Method
from signalbench.models.base import Model
from signalbench.models.tracing import trace

CALL_SECONDS = 1e-4  # of Python, around each pass of a filter
PARTICLE_SECONDS = 1e-8  # for one component of one particle or member, at one row
SIMULATOR_SECONDS = 180  # of training on fresh sequences
FITTED_ROWS = 3_000  # past so many, a forecaster's fit takes no longer


@dataclass(frozen=True)
class Work:
    """What one cell gives its method to do."""

    method: Method
    train_steps: int  # of all sequences together
    test_steps: int
    tasks: tuple[Task, ...] = (Task("predict", 1),)
    model: Model | None = None  # as the method is handed it

    @property
    def steps(self) -> int:
        return self.train_steps + self.test_steps

    @cached_property
    def states(self) -> int:
        return trace(self.model).state_size if self.model else 1

    def setting(self, name: str, default: int) -> int:
        value = getattr(self.method, name, None)
        return value if isinstance(value, int) else default


@dataclass(frozen=True)
class Cost:
    seconds: float  # of CPU time
    megabytes: float  # at the peak, beyond those of the interpreter and its imports


def cost(work: Work) -> Cost:
    own = BOUNDS.get(work.method.family, _forecaster)(work)
    beliefs = 4e-4 * (2 + len(work.tasks)) * work.steps
    return Cost(own.seconds + 1e-5 * len(work.tasks) * work.test_steps, own.megabytes + beliefs)


def _forecaster(work: Work) -> Cost:
    return Cost(0.005 + 3e-4 * min(work.train_steps, FITTED_ROWS), 100)


def _ensemble(work: Work) -> Cost:
    members = getattr(work.method, "lineup", ())
    costs = [cost(Work(one, work.train_steps, work.test_steps, work.tasks)) for one in members]
    return Cost(sum(one.seconds for one in costs), 100 + sum(one.megabytes for one in costs))


def _kalman(work: Work) -> Cost:
    states = work.states
    if hasattr(work.method, "members"):
        members = work.setting("members", 200)
        return _filter(work, 6e-5 + PARTICLE_SECONDS * members * states, 1e-4 * states)
    return _filter(work, 5e-7 * states + 1e-8 * states**3, 3.2e-5 * states**2)


def _grid(work: Work) -> Cost:
    points = work.setting("points", 256)
    return _filter(work, 1e-6 + 1.5e-9 * points**2, 1.7e-5 * points)


def _particles(work: Work) -> Cost:
    """A smoother keeps the particles of about twice the square root of the rows."""
    values = work.setting("particles", 1_000) * work.states
    kept = values * (3e-4 + 1e-4 * math.sqrt(work.test_steps))
    few = work.model is not None and trace(work.model).linear_gaussian  # it learns by twisted ones
    return _filter(work, PARTICLE_SECONDS * values, kept / work.steps, 0.01 if few else 1)


def _filter(
    work: Work, row_seconds: float, row_megabytes: float, learning_share: float = 1
) -> Cost:
    """One pass, times those that it takes to estimate, and the cheaper ones to learn."""
    method, unknowns = work.method, len(getattr(work.method, "unknowns", ()))
    likelihoods = 200 * unknowns
    if getattr(method, "priors", None):
        likelihoods = work.setting("chains", 4) * (500 + work.setting("draws", 1_000))
    filters = 1 + work.setting("averaged_draws", 16) if unknowns else 1
    passes = filters * (2 * len(work.tasks) + max(task.horizon for task in work.tasks))
    learning = likelihoods * (CALL_SECONDS + work.train_steps * row_seconds * learning_share)
    return Cost(
        0.5 + learning + passes * work.test_steps * row_seconds, 100 + work.steps * row_megabytes
    )


def floor_cost(work: Work) -> Cost:
    """Beyond a linear model it tries every filter, and thousands of particles."""
    assert work.model is not None
    row = 2e-6 * work.states + 4e-8 * work.states**3
    if not trace(work.model).linear_gaussian:
        row += 1e-3 * min(work.states, 4)
    megabytes = min(5e-3 * work.test_steps, 1_600) + 3.2e-5 * work.test_steps * work.states**2
    return Cost(0.5 + len(work.tasks) * work.test_steps * row, 200 + megabytes)


def _network(work: Work) -> Cost:
    """Each task is trained anew."""
    units, lags = work.setting("hidden_units", 16), work.setting("lags", 16)
    row = 5e-6 + 4e-10 * lags * units**2 * work.setting("layers", 1)
    seconds = 1 + row * (60 * min(max(work.train_steps, 1_000), 25_000) + work.test_steps)
    if getattr(work.method, "training", "") == "online":
        seconds = 0.1 + row * work.setting("optimizer_steps", 10) * work.test_steps
    if getattr(work.method, "learning_rule", None) in ("rtrl", "ekf"):
        seconds *= units
    if getattr(work.method, "learns_from", "") == "simulator":
        seconds = SIMULATOR_SECONDS
    return Cost(len(work.tasks) * seconds, 150 + (5e-4 + 2e-5 * lags) * work.steps)


def _hybrid(work: Work) -> Cost:
    seconds = SIMULATOR_SECONDS if getattr(work.method, "learns_from", "") == "simulator" else 10
    return Cost(seconds + 3e-4 * work.steps, 250 + (2e-3 + 3.2e-5 * work.states**2) * work.steps)


def _pretrained(work: Work) -> Cost:
    """Of the larger models, since a name need not say which it is."""
    return Cost(10 + 2e-4 * work.setting("context", 512) * work.test_steps, 2_000)


BOUNDS: dict[str, Callable[[Work], Cost]] = {
    "ensemble": _ensemble,
    "kalman": _kalman,
    "grid": _grid,
    "particle": _particles,
    "network": _network,
    "hybrid": _hybrid,
    "pretrained": _pretrained,
}
