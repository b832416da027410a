"""Maximum likelihood for any model, by the best likelihood that applies to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError, unknown
from signalbench.filters.ensemble.filter import ensemble_objection, run_ensemble
from signalbench.filters.gaussian.kalman import gaussian_objection, linear_objection, run_filter
from signalbench.filters.grid.filter import grid_objection, is_finite_chain, run_grid
from signalbench.filters.result import FilterResult
from signalbench.models.base import Model
from signalbench.models.distributions import Distribution
from signalbench.models.problem import Problem, check_count, prepare
from signalbench.models.space import ParameterSpace
from signalbench.parameters.grid_learner import FIRST_POINTS, coarsest_run, grid_learner
from signalbench.parameters.learners import FilterLearner
from signalbench.parameters.maximum_likelihood import Maximum, Search, check_rows
from signalbench.parameters.misfit import FAR_START, standardised_errors, starts_far
from signalbench.parameters.particle_learner import ParticleLearner
from signalbench.parameters.record import STILL_RISING
from signalbench.parameters.starts import starts_around, starts_from_data

if TYPE_CHECKING:
    import pandas as pd

Choice = Literal[
    "auto", "kalman", "grid", "particles", "extended_kalman", "unscented_kalman", "ensemble_kalman"
]

GRID_WORK = 2**25  # rows x points squared; past it, particles are much quicker
MOST_POINTS = 1024
MOST_NOISE = 3.0  # the standard deviation of one estimate of the log-likelihood


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A model that was fitted by maximum likelihood."""

    model: Model  # with the estimates for its parameters
    parameters: pd.DataFrame  # by name: `estimate`, and the `lower` and `upper` of a 95% interval
    log_likelihood: float  # of every row, with every constant
    log_likelihood_error: float  # its Monte Carlo standard error; 0 where it is exact
    degrees_of_freedom: int  # how many numbers were fitted
    likelihood: str  # what computed it
    unreliable: str  # why not to trust the fit, or nothing

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Among models of one series, the lowest is the best."""
        return 2 * self.degrees_of_freedom - 2 * self.log_likelihood

    def __repr__(self) -> str:
        error = f" ± {self.log_likelihood_error:.3f}" if self.log_likelihood_error else ""
        lines = [
            f"{type(self.model).__name__}, fitted by the likelihood of the {self.likelihood}",
            f"Log-likelihood {self.log_likelihood:.3f}{error}, AIC {self.aic:.2f}",
            self.parameters.rename_axis(None).to_string(float_format="{:.5g}".format),
        ]
        return "\n".join([*lines, f"Unreliable: {self.unreliable}"] if self.unreliable else lines)


def fit(
    model: Model,
    y: ArrayLike,
    parameters: Sequence[str],
    seed: int = 0,
    *,
    likelihood: Choice = "auto",
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: float | None = None,
) -> Fit:
    """Fit some of a model's parameters by maximum likelihood, with 95% intervals.

    Args:
        model: Its values of those parameters are one start of the search, among many.
        y: The observations, (steps,) or (steps, dim). NaN is a missing value.
        parameters: The names of the fields to fit: numbers, vectors or matrices.
        seed: Decides every random draw.
        likelihood: `auto` takes the first that applies of `kalman`, `grid` (for regimes, or one
            continuous state) and `particles`. Where particles fail, it takes `unscented_kalman`
            or `ensemble_kalman`. Those two and `extended_kalman` are approximate.
        inputs: (steps, count), for a model that takes inputs.
        times: Each row's time, for a model that uses `step.dt`.
        start_time: The time of x_0; left out, the first step is as long as the second.

    >>> import signalbench as sb
    >>> y = sb.simulate(sb.NoisyAR1(phi=0.8), 2000).observations
    >>> fit = sb.fit(sb.NoisyAR1(), y, parameters=["phi", "noise_variance"])
    >>> round(fit.model.phi, 1), list(fit.parameters.columns)
    (0.8, ['estimate', 'lower', 'upper'])
    """
    import pandas as pd

    check_count("seed", seed, 0)
    if likelihood not in get_args(Choice):
        raise unknown("likelihood", likelihood, get_args(Choice))
    problem = prepare(model, y, inputs, times, start_time)
    space = ParameterSpace.of(model, [parameters] if isinstance(parameters, str) else [*parameters])
    if not space.size:
        raise InputError(f"name the parameters to fit, from: {', '.join(space.symbolic.slots)}")
    check_rows([problem], diffuse=False)
    guess = space.locate(problem.parameters)
    starts = starts_around(space, guess, np.random.default_rng(seed))
    search = Search(space, starts + starts_from_data(space, problem.y), guess, seed, precise=True)
    maximum, reason = _maximise(replace(problem, parameters=space.known), search, likelihood)
    table = np.vstack([space.entries(maximum.point), maximum.intervals]).T
    return Fit(
        model.replace(**space.values(space.parameters(maximum.point))),
        pd.DataFrame(
            table, pd.Index(space.labels, name="parameter"), ["estimate", "lower", "upper"]
        ),
        maximum.log_likelihood,
        maximum.error,
        space.size,
        maximum.how,
        reason or _search_fault(maximum),
    )


def _maximise(problem: Problem, search: Search, choice: Choice) -> tuple[Maximum, str]:
    """The maximum, and why the filter cannot be trusted there, if it cannot."""
    if reason := _objection(problem, choice):
        raise InputError(reason)
    match choice:
        case "kalman" | "extended_kalman" | "unscented_kalman":
            unscented = choice == "unscented_kalman"
            return _by_filter(problem, search, lambda one, seed: run_filter(one, unscented))
        case "ensemble_kalman":
            return _by_filter(problem, search, lambda one, seed: run_ensemble(one, seed=seed), True)
        case "grid":
            return _by_grid(problem, search, MOST_POINTS)
        case "particles":
            return ParticleLearner([problem]).maximise(search), ""
    if problem.symbolic.linear_gaussian:
        return _maximise(problem, search, "kalman")
    return _by_affordable_grid(problem, search) or _by_first_that_works(problem, search)


def _objection(problem: Problem, choice: Choice) -> str:
    symbolic = problem.symbolic
    match choice:
        case "kalman":
            return linear_objection(symbolic)
        case "extended_kalman" | "unscented_kalman":
            return gaussian_objection(symbolic)
        case "ensemble_kalman":
            return ensemble_objection(symbolic, problem.parameters)
        case "grid":
            return grid_objection(symbolic, problem.parameters)
    return ""


def _by_first_that_works(problem: Problem, search: Search) -> tuple[Maximum, str]:
    """Particles, or an approximation where they fail, as for a large state or a perfect sensor."""
    choices: list[Choice] = ["particles"]
    if problem.symbolic.observation.gaussian:
        choices += ["unscented_kalman", "ensemble_kalman"]
        if _particles_would_merge(problem):
            choices.append(choices.pop(0))
    doubtful, errors = [], []
    for choice in choices:
        try:
            maximum, reason = _maximise(problem, search, choice)
        except MachineError:
            raise
        except InputError as error:
            errors.append(error)
            continue
        if not reason:
            return maximum, ""
        doubtful.append((maximum, reason))
    if not doubtful:
        raise errors[0]
    return max(doubtful, key=lambda found: found[0].log_likelihood)


def _particles_would_merge(problem: Problem) -> bool:
    """With a random x_0 and no process noise, nothing parts the copies that resampling makes."""
    symbolic = problem.symbolic

    def certain(distribution: Distribution) -> bool:
        variances = symbolic.fixed_variances(distribution, problem.parameters)
        return list(variances).count(0) == symbolic.state_size

    return certain(symbolic.transition) and not certain(symbolic.initial)


def _by_filter(
    problem: Problem,
    search: Search,
    run: Callable[[Problem, int], FilterResult],
    noisy: bool = False,
) -> tuple[Maximum, str]:
    def log_densities(trial: Problem, seed: int, start: Array | None) -> Array:
        return run(trial, seed).log_densities

    maximum = FilterLearner([problem], log_densities, noisy=noisy).maximise(search)
    fitted = _at(maximum, problem, search)
    last = run(fitted, search.seed)
    how = last.name if problem.symbolic.linear_gaussian else f"{last.name}, an approximation"
    far = starts_far(fitted, standardised_errors(fitted, last.predict(1).observation))
    return replace(maximum, how=how), FAR_START if far else last.unreliable


def _by_grid(problem: Problem, search: Search, most_points: int) -> tuple[Maximum, str]:
    maximum = grid_learner([problem], most_points).maximise(search)
    run = run_grid(_at(maximum, problem, search))  # finer than the search needed
    return replace(maximum, log_likelihood=run.log_likelihood, how=run.name), run.unreliable


def _by_affordable_grid(problem: Problem, search: Search) -> tuple[Maximum, str] | None:
    """Nothing, unless a grid holds the model at its maximum with points to spare."""
    if grid_objection(problem.symbolic, problem.parameters):
        return None
    if is_finite_chain(problem.symbolic):
        return _by_grid(problem, search, MOST_POINTS)
    most = min(2 ** int(np.log2(GRID_WORK / problem.steps) / 2), MOST_POINTS)
    if most < 4 * FIRST_POINTS:
        return None
    try:
        maximum, reason = _by_grid(problem, search, most)
        coarsest_run(_at(maximum, problem, search), most // 2)
    except MachineError:
        raise
    except InputError:
        return None
    return None if reason else (maximum, reason)


def _at(maximum: Maximum, problem: Problem, search: Search) -> Problem:
    return replace(problem, parameters=search.space.parameters(maximum.point))


def _search_fault(maximum: Maximum) -> str:
    if maximum.noise > MOST_NOISE:
        return (
            f"one estimate of the log-likelihood has a standard deviation of {maximum.noise:.1f}, "
            "which is too much to find its maximum by"
        )
    return "" if maximum.converged else STILL_RISING
