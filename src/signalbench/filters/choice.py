"""The one way to choose a filter for a model, which fitting, mending and the floor share.

No filter foresees the observations better than the exact one. So among approximations, the nearest
to it has the highest likelihood.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError
from signalbench.filters.ensemble.filter import ensemble_objection, run_ensemble
from signalbench.filters.gaussian.histories import branches
from signalbench.filters.gaussian.iterated import run_iterated
from signalbench.filters.gaussian.kalman import run_filter
from signalbench.filters.gaussian.objections import gaussian_objection, linear_objection
from signalbench.filters.gaussian.switching import run_switching, switching_objection
from signalbench.filters.grid.filter import grid_objection, is_finite_chain, pairs_per_row, run_grid
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.likelihood import objection as particle_objection
from signalbench.filters.particles.likelihood import proposal_objection
from signalbench.filters.result import FilterResult
from signalbench.models.problem import Problem
from signalbench.models.tracing import PARTS, SymbolicModel

Kind = Literal["exact", "converging", "approximate"]
Score = Callable[[Sequence[FilterResult]], float]

CLEAR_GAIN = 5.0  # in log-likelihood
POINTS = (64, 128, 256, 512, 1024, 2048)
PARTICLES = (1024, 8192, 32768)
GUIDED_WORK = 10  # of one particle's step, in those of the bootstrap filter


@dataclass(frozen=True)
class Candidate:
    """A filter with its settings, under the names that a study gives them."""

    method: str
    kind: Kind  # one that is `converging` comes as near to exact as its points or particles allow
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def random(self) -> bool:
        return self.method in ("bootstrap", "guided_particles", "ensemble_kalman")

    @property
    def how(self) -> str:
        """Such as "grid filter with 256 points"."""
        match self.method, self.settings:
            case "grid_filter", {"points": points}:
                return f"grid filter with {points} points"
            case "grid_filter", _:
                return "finite-state filter"
            case "bootstrap", {"particles": particles}:
                return f"particle filter with {particles:,} particles"
            case "guided_particles", {"particles": particles}:
                return f"guided particle filter with {particles:,} particles"
        name = f"{self.method.replace('_', ' ').replace('kalman', 'Kalman')} filter"
        inflation = self.settings.get("inflation")
        return f"{name} with inflation {inflation}" if inflation else name

    def run(self, problem: Problem, seed: int = 0, start: Array | None = None) -> FilterResult:
        """A Kalman filter may `start` from a mean and a flattened covariance, in place of x_0."""
        match self.method:
            case "grid_filter":
                return run_grid(problem, **self.settings)
            case "bootstrap":
                return ParticleFilter(problem, seed=seed, **self.settings)
            case "guided_particles":
                return ParticleFilter(problem, seed=seed, proposal="guided", **self.settings)
            case "iterated_kalman":
                return run_iterated(problem, start=start, **self.settings)
            case "switching_kalman":
                return run_switching(problem, **self.settings)
            case "ensemble_kalman":
                return run_ensemble(problem, seed=seed, **self.settings)
        return run_filter(problem, self.method == "unscented_kalman", start, **self.settings)

    def runs(self, problems: Sequence[Problem], seed: int = 0) -> list[FilterResult]:
        return [self.run(problem, seed + number) for number, problem in enumerate(problems)]

    def finer(self) -> Candidate | None:
        """The same with more points or particles."""
        for name, counts in (("points", POINTS), ("particles", PARTICLES)):
            if more := [count for count in counts if count > self.settings.get(name, math.inf)]:
                return replace(self, settings=self.settings | {name: more[0]})
        return None

    def work(self, problems: Sequence[Problem]) -> int:
        """Over all rows: a grid's pairs of points, or the steps of particles or members."""
        each = self.settings.get("particles") or self.settings.get("members", 1)
        each *= GUIDED_WORK if self.method == "guided_particles" else 1
        if points := self.settings.get("points"):
            each = pairs_per_row(problems[0].symbolic, points)
        return each * sum(problem.steps for problem in problems)


def objection(method: str, problem: Problem) -> str:
    """Why that filter cannot run the problem, or nothing. Unknown parameters are NaN."""
    symbolic, parameters = problem.symbolic, problem.parameters
    match method:
        case "kalman":
            return linear_objection(symbolic)
        case "grid_filter":
            return grid_objection(symbolic, parameters)
        case "bootstrap":
            return particle_objection(symbolic, parameters)
        case "guided_particles":
            return proposal_objection(symbolic, "guided") or objection("bootstrap", problem)
        case "switching_kalman":
            return switching_objection(symbolic)
        case "ensemble_kalman":
            return ensemble_objection(symbolic, parameters)
    return gaussian_objection(symbolic)


def candidates(problem: Problem) -> list[Candidate]:
    """Those that apply, the plainest first. Beside an exact filter there is no other."""
    symbolic = problem.symbolic
    if symbolic.linear_gaussian:
        return [Candidate("kalman", "exact")]
    if is_finite_chain(symbolic) and not objection("grid_filter", problem):
        return [Candidate("grid_filter", "exact")]
    found = [
        Candidate("grid_filter", "converging", {"points": POINTS[0]}),
        Candidate("extended_kalman", "approximate"),
        Candidate("unscented_kalman", "approximate"),
        Candidate("iterated_kalman", "approximate"),
        *([Candidate("switching_kalman", "approximate")] if switches(symbolic) else []),
        Candidate("bootstrap", "converging", {"particles": PARTICLES[0]}),
        Candidate("guided_particles", "converging", {"particles": PARTICLES[0]}),
        Candidate("ensemble_kalman", "approximate"),
    ]
    return [one for one in found if not objection(one.method, problem)]


def switches(symbolic: SymbolicModel) -> bool:
    """Whether it has regimes or mixtures for the switching filter to tell apart."""
    if symbolic.linear_gaussian or switching_objection(symbolic):
        return False
    return any(len(branches(symbolic, part)) > 1 for part in PARTS[1:]) or bool(symbolic.regimes)


def choose(
    problems: Sequence[Problem],
    seed: int = 0,
    among: Iterable[Candidate] | None = None,
    score: Score | None = None,
) -> Candidate:
    """The plainest filter that no other clearly beats. One that is flagged is a last resort.

    Args:
        problems: Independent sequences of one model.
        seed: For the filters that draw random numbers.
        among: The rivals, the plainest first; left out, all `candidates`.
        score: Of a filter's runs, in nats; left out, their log-likelihood.
    """
    rivals = candidates(problems[0]) if among is None else list(among)
    if not rivals:
        raise InputError(f"no filter can run this model: {objection('bootstrap', problems[0])}")
    if len(rivals) == 1:
        return rivals[0]
    counts = any(support.discrete for support in problems[0].symbolic.observation_support)
    trials, refusals = [], []
    for rival in rivals:
        try:
            rival, runs = resolved(rival, problems, seed)
            value = score(runs) if score else sum(run.log_likelihood for run in runs)
            sound = 2 * sum(bool(run.unreliable) for run in runs) < len(runs)
        except MachineError:
            raise
        except InputError as error:
            refusals.append(error)
            continue
        if sound and not score and "points" in rival.settings:
            return rival  # a grid that resolves every row is as good as exact
        # A Gaussian's density is no rival for the probability of a count.
        comparable = bool(score) or not counts or rival.kind != "approximate"
        trials.append(((sound, comparable), -math.inf if math.isnan(value) else value, rival))
    if not trials:
        raise refusals[0]
    league = max(standing for standing, _, _ in trials)
    left = [(value, rival) for standing, value, rival in trials if standing == league]
    least = max(value for value, _ in left) - CLEAR_GAIN
    return next(rival for value, rival in left if value >= least)


def resolved(
    rival: Candidate, problems: Sequence[Problem], seed: int
) -> tuple[Candidate, list[FilterResult]]:
    """With its runs. A grid gains points until it resolves every row."""
    runs = rival.runs(problems, seed)
    while any(getattr(run, "coarse", False) for run in runs) and (finer := rival.finer()):
        rival, runs = finer, finer.runs(problems, seed)
    return rival, runs
