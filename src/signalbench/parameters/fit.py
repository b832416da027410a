"""Maximum likelihood for any model, by the best likelihood that applies to it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError, unknown
from signalbench.filters.choice import Candidate, candidates, choose, objection
from signalbench.models.base import Model
from signalbench.models.problem import Problem, check_count
from signalbench.models.space import ParameterSpace
from signalbench.models.tracing import PARTS
from signalbench.parameters.data import Data
from signalbench.parameters.diffuse import DiffuseStart, depends_on, sets_start, start_allowance
from signalbench.parameters.grid_learner import FIRST_POINTS, coarsest_run, grid_learner
from signalbench.parameters.kalman_score import has_plain_sensor
from signalbench.parameters.learners import FilterLearner
from signalbench.parameters.likelihood import at_parameters
from signalbench.parameters.maximum_likelihood import (
    Maximum,
    Search,
    check_rows,
    is_certain,
)
from signalbench.parameters.misfit import misfit, signs_of_misfit
from signalbench.parameters.particle_learner import (
    ParticleLearner,
    best_guided,
    has_one_path,
    improves_on,
)
from signalbench.parameters.predictive import CHOOSING_SERIES, Predictive
from signalbench.parameters.starts import starts_around, starts_from_data

if TYPE_CHECKING:
    import pandas as pd

Choice = Literal[
    "auto",
    "kalman",
    "grid",
    "particles",
    "extended_kalman",
    "unscented_kalman",
    "iterated_kalman",
    "switching_kalman",
    "ensemble_kalman",
]

GRID_WORK = 2**25  # rows x points squared; past it, particles are much quicker
MOST_POINTS = 1024


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Predictive):
    """A model that was fitted by maximum likelihood. Each part is computed at first use."""

    data: Data
    maximum: Maximum
    likelihood: str  # what computed it
    used: Candidate | None  # the filter whose likelihood it is, unless that came from particles
    diffuse: bool

    @cached_property
    def model(self) -> Model:
        """With the estimates. Those that differ by series are at their mean; see `models`."""
        return self._with(np.atleast_2d(self.maximum.parameters).mean(axis=0))

    @cached_property
    def models(self) -> dict[Hashable, Model]:
        """Each series' own, by its name or its place in the list."""
        pairs = zip(self.data.names, self._problems, strict=True)
        return {name: self._with(problem.parameters) for name, problem in pairs}

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """By name: `estimate`, the `lower` and `upper` of a 95% interval, and `standard_error`."""
        import pandas as pd

        maximum, columns = self.maximum, ["estimate", "lower", "upper", "standard_error"]
        table = [self.space.entries(maximum.point), *maximum.intervals, maximum.standard_errors]
        return pd.DataFrame(
            np.transpose(table), pd.Index(self.space.labels, name="parameter"), columns
        )

    @property
    def log_likelihood(self) -> float:
        """With every constant. From a diffuse start, given one observed row for each state."""
        return self.maximum.log_likelihood

    @property
    def log_likelihood_error(self) -> float:
        """Its Monte Carlo standard error; 0 where it is exact."""
        return self.maximum.error

    @property
    def degrees_of_freedom(self) -> int:
        """How many numbers were fitted."""
        return self.space.size

    @cached_property
    def aic(self) -> float:
        """Akaike's information criterion. Among models of one series, the lowest is the best.

        An x_0 that is diffuse, or nearly so, counts as fitted numbers; see `start_allowance`.
        """
        fitted = not self.diffuse and sets_start(self.space.symbolic, self.space.names)
        allowance = 0 if fitted else start_allowance(self._problems, self._start)
        return 2 * self.degrees_of_freedom - 2 * (self.log_likelihood + allowance)

    @cached_property
    def unreliable(self) -> str:
        """Why not to trust the fit, or nothing."""
        if reason := self.maximum.unreliable:
            return reason
        runs = self._runs(self.maximum.parameters)
        flags = [run.unreliable for run in runs if run.unreliable]
        # A filter that only stands in for the particles says nothing of their likelihood.
        if self.used and flags and len(flags) >= len(runs) / 10:
            return flags[0]
        signs = {} if flags else signs_of_misfit(runs, self.space, self.diffuse)
        # That a model is too simple is for `check` to say. Without noise, its path may be wrong.
        if not is_certain(runs[0].problem, "transition"):
            signs.pop("autocorrelation", None)
        return misfit(signs)

    @property
    def space(self) -> ParameterSpace:
        return self.maximum.surface.space

    def __repr__(self) -> str:
        error = f" ± {self.log_likelihood_error:.3f}" if self.log_likelihood_error else ""
        lines = [
            f"{type(self.model).__name__}, fitted by the likelihood of the {self.likelihood}",
            f"Log-likelihood {self.log_likelihood:.3f}{error}, AIC {self.aic:.2f}",
            self.parameters.rename_axis(None).to_string(float_format="{:.5g}".format),
        ]
        return "\n".join([*lines, f"Unreliable: {self.unreliable}"] if self.unreliable else lines)

    def _with(self, parameters: Array) -> Model:
        return self.space.given.replace(**self.space.values(parameters))

    @property
    def _estimate(self) -> tuple[Array, Array]:
        return self.maximum.point, self.maximum.top.root

    def _drawn(self, count: int) -> Array:
        return self.maximum.draws.resampled(count)

    def _centres(self, draws: Array) -> Array:
        return self.maximum.point[None]

    @cached_property
    def _filter(self) -> Candidate:
        return self.used or super()._filter

    @cached_property
    def _start(self) -> DiffuseStart | None:
        return DiffuseStart(self.data.problems) if self.diffuse else None


def fit(
    model: Model,
    y: Any,
    parameters: Sequence[str],
    seed: int = 0,
    *,
    per_series: Sequence[str] = (),
    start: Literal["model", "diffuse"] = "model",
    likelihood: Choice = "auto",
    inputs: Any = None,
    times: Any = None,
    start_time: Any = None,
) -> Fit:
    """Fit some of a model's parameters by maximum likelihood.

    Args:
        model: Its values of those parameters are one start of the search, among many.
        y: The observations, (steps,) or (steps, dim). NaN is a missing value. Several series come
            as a list, a dictionary, or a pandas object with two index levels.
        parameters: The fields to fit, or their rows or entries, such as "a[0,1]".
        seed: Decides every random draw.
        per_series: Those of the parameters that each series has its own value of.
        start: "diffuse" puts a very wide x_0 in place of a linear-Gaussian model's own.
        likelihood: `auto` takes the first that serves of `kalman`, `grid` (for regimes, or one
            continuous state) and `particles`, and otherwise the best approximation.
            The other filters of the Kalman family go by their names in a study, and approximate.
        inputs: (steps, count), for a model that takes inputs; or a list with one for each series.
        times: Each row's time, for a model that uses `step.dt`; or such a list.
        start_time: The time of x_0; left out, the first step is as long as the second.

    >>> import signalbench as sb
    >>> y = sb.simulate(sb.NoisyAR1(phi=0.8), 2000).observations
    >>> fit = sb.fit(sb.NoisyAR1(), y, parameters=["phi", "noise_variance"])
    >>> round(fit.model.phi, 1), list(fit.parameters.columns)
    (0.8, ['estimate', 'lower', 'upper', 'standard_error'])
    """
    check_count("seed", seed, 0)
    if likelihood not in get_args(Choice):
        raise unknown("likelihood", likelihood, get_args(Choice))
    if start not in ("model", "diffuse"):
        raise unknown("start", start, ("model", "diffuse"))
    data, diffuse = Data.of(model, y, inputs, times, start_time), start == "diffuse"
    names, own = ([one] if isinstance(one, str) else [*one] for one in (parameters, per_series))
    space = ParameterSpace.of(model, names, own, data.names)
    if not space.size:
        raise InputError(f"name the parameters to fit, from: {', '.join(space.symbolic.slots)}")
    if diffuse:
        _check_diffuse(space, likelihood)
    check_rows(data.problems, diffuse)
    guess = space.shared.locate(data.problems[0].parameters)
    starts = starts_around(space, guess, np.random.default_rng(seed))
    starts += starts_from_data(space, np.vstack([problem.y for problem in data.problems]))
    search = Search(space, starts, guess, seed, precise=True)
    problems = at_parameters(data.problems, space.known)
    if likelihood == "auto":
        maximum, used = _by_the_best(problems, search, diffuse)
    else:
        maximum, used = _by_name(problems, search, likelihood, diffuse)
    how = maximum.how if used is None else "grid filter" if "points" in used.settings else used.how
    approximate = used and used.kind == "approximate" and not space.symbolic.linear_gaussian
    return Fit(data, maximum, f"{how}, an approximation" if approximate else how, used, diffuse)


def _check_diffuse(space: ParameterSpace, likelihood: Choice) -> None:
    symbolic = space.symbolic
    if not symbolic.linear_gaussian or likelihood in ("grid", "particles", "ensemble_kalman"):
        raise InputError(
            "a diffuse start needs a linear-Gaussian model and a Kalman likelihood; give x_0 a "
            "wide variance instead"
        )
    used = [depends_on(symbolic, part, mean_only=False) for part in PARTS[1:]]
    if (idle := ~np.isin(space.indices, np.concatenate(used))).any():
        label = space.labels[idle.argmax()]
        raise InputError(f"{label} can only set x_0, which a diffuse start replaces; do not fit it")


Found = tuple[Maximum, Candidate | None]


def _by_name(problems: Sequence[Problem], search: Search, choice: Choice, diffuse: bool) -> Found:
    method = {"grid": "grid_filter", "particles": "bootstrap"}.get(choice, choice)
    if reason := objection(method, problems[0]):
        raise InputError(reason)
    if choice == "particles":
        return ParticleLearner(problems).maximise(search), None
    if choice == "grid" and problems[0].symbolic.finite_states is None:
        return _by_grid(problems, search, MOST_POINTS)
    exact = choice in ("kalman", "grid")
    return _by(Candidate(method, "exact" if exact else "approximate"), problems, search, diffuse)


def _by_the_best(problems: Sequence[Problem], search: Search, diffuse: bool) -> Found:
    """An exact filter, a grid or particles, and where none of those serves, an approximation."""
    first, rivals = problems[0], candidates(problems[0])
    methods = {rival.method for rival in rivals}
    if rivals and rivals[0].kind == "exact":
        return _by(rivals[0], problems, search, diffuse)
    if has_one_path(first) and "bootstrap" in methods:
        return ParticleLearner(problems).maximise(search), None
    search = best_guided(search, problems)
    approximations = [rival for rival in rivals if rival.kind == "approximate"]
    approximations = [rival for rival in approximations if not rival.random] or approximations
    try:
        if "grid_filter" in methods and (found := _by_affordable_grid(problems, search)):
            return found
        if not approximations or ("bootstrap" in methods and _wants_particles(problems, search)):
            return ParticleLearner(problems).maximise(search), None
    except InputError as error:
        if isinstance(error, MachineError) or not approximations:
            raise
    near = search.guide.point if search.guide else search.points[0]
    trial = at_parameters(problems, search.space.parameters(near))
    return _by(choose(trial[:CHOOSING_SERIES], search.seed, approximations), problems, search)


def _wants_particles(problems: Sequence[Problem], search: Search) -> bool:
    """Not where they would merge for lack of noise, or cost much and show no gain."""
    first, guide = problems[0], search.guide
    if is_certain(first, "transition") and not first.symbolic.linear_dynamics:
        return False
    if guide and has_plain_sensor(first.symbolic):
        return improves_on(guide, problems, search.seed)
    return True


def _by(
    used: Candidate, problems: Sequence[Problem], search: Search, diffuse: bool = False
) -> Found:
    return FilterLearner(problems, used.run, diffuse, used.random).maximise(search), used


def _by_grid(problems: Sequence[Problem], search: Search, most_points: int) -> Found:
    maximum = grid_learner(problems, most_points).maximise(search)
    fitted = at_parameters(problems, maximum.parameters)
    points = _points_needed(fitted, most_points)
    used = Candidate("grid_filter", "converging", {"points": 2 * points})  # finer than it needed
    value = sum(run.log_likelihood for run in used.runs(fitted))
    return replace(maximum, log_likelihood=value), used


def _points_needed(problems: Sequence[Problem], most_points: int) -> int:
    return max(getattr(coarsest_run(most_points, one), "points", 0) for one in problems)


def _by_affordable_grid(problems: Sequence[Problem], search: Search) -> Found | None:
    """Nothing, unless a grid holds the model at its maximum with points to spare."""
    rows = sum(problem.steps for problem in problems)
    most = min(2 ** int(np.log2(GRID_WORK / rows) / 2), MOST_POINTS)
    if most < 4 * FIRST_POINTS:
        return None
    if search.guide:  # on its way, a search would try values that need the finest grids
        needed = FIRST_POINTS
        with suppress(InputError):
            needed = _points_needed(at_parameters(problems, search.guide.parameters), most // 2)
        most = min(most, 4 * needed)
    try:
        maximum, used = _by_grid(problems, search, most)
        assert used is not None
        runs = used.runs(at_parameters(problems, maximum.parameters))
    except MachineError:
        raise
    except InputError:
        return None
    sound = used.settings["points"] <= most and not any(run.unreliable for run in runs)
    return (maximum, used) if sound and not maximum.unreliable else None
