"""Maximum likelihood for any model, by the best likelihood that applies to it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError, unknown
from signalbench.filters.choice import Candidate
from signalbench.models.base import Model
from signalbench.models.problem import check_count
from signalbench.models.space import ParameterSpace
from signalbench.models.tracing import PARTS
from signalbench.parameters.best_likelihood import Choice, by_name, by_the_best
from signalbench.parameters.bias import bias
from signalbench.parameters.data import Data
from signalbench.parameters.diffuse import DiffuseStart, sets_start, start_allowance
from signalbench.parameters.likelihood import at_parameters
from signalbench.parameters.maximum_likelihood import Maximum, Search, check_rows
from signalbench.parameters.misfit import misfit, signs_of_misfit
from signalbench.parameters.predictive import Predictive
from signalbench.parameters.starts import starts_around, starts_from_data

if TYPE_CHECKING:
    import pandas as pd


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
        if reason := self.maximum.unreliable or self.maximum.overtaken:
            return reason
        runs = self._runs(self.maximum.parameters)
        flags = [run.unreliable for run in runs if run.unreliable]
        # A filter that only stands in for the particles says nothing of their likelihood.
        if self.used and flags and len(flags) >= len(runs) / 10:
            return flags[0]
        signs = {} if flags else signs_of_misfit(runs, self.space, self.diffuse)
        # That a model is too simple is for `check` to say. Without noise, its path may be wrong.
        if not runs[0].problem.is_certain("transition"):
            signs.pop("autocorrelation", None)
        if (reason := misfit(signs)) or not _approximates(self.used, self.space):
            return reason
        assert self.used
        return "" if self.used.random else bias(self.maximum, self.data.problems, self.used.run)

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
        maximum, used = by_the_best(problems, search, diffuse)
    else:
        maximum, used = by_name(problems, search, likelihood, diffuse)
    how = maximum.how if used is None else "grid filter" if "points" in used.settings else used.how
    how += ", an approximation" * _approximates(used, space)
    return Fit(data, maximum, how, used, diffuse)


def _approximates(used: Candidate | None, space: ParameterSpace) -> bool:
    return bool(used and used.kind == "approximate" and not space.symbolic.linear_gaussian)


def _check_diffuse(space: ParameterSpace, likelihood: Choice) -> None:
    symbolic = space.symbolic
    if not symbolic.linear_gaussian or likelihood in ("grid", "particles", "ensemble_kalman"):
        raise InputError(
            "a diffuse start needs a linear-Gaussian model and a Kalman likelihood; give x_0 a "
            "wide variance instead"
        )
    used = [symbolic.used_by(part) for part in PARTS[1:]]
    if (idle := ~np.isin(space.indices, np.concatenate(used))).any():
        label = space.labels[idle.argmax()]
        raise InputError(f"{label} can only set x_0, which a diffuse start replaces; do not fit it")
