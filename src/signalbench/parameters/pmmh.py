"""Particle marginal Metropolis-Hastings (Andrieu, Doucet and Holenstein 2010).

A chain moves over the parameters, and a particle filter's unbiased estimate stands in for the
likelihood. The chain keeps each filter's seed, so trajectories are drawn afterwards, by running a
few of the accepted filters again.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.progress import progress
from signalbench.filters.particles.likelihood import ParticleLikelihood, Proposal
from signalbench.filters.result import state_columns
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.parameters.data import Data
from signalbench.parameters.posterior import Posterior
from signalbench.parameters.predictive import Predictive
from signalbench.parameters.sampler import sample

if TYPE_CHECKING:
    import pandas as pd

FILTERS, PATHS_EACH = 250, 4  # behind the state's mean and band
ARVIZ_ROWS, ARVIZ_WORK = 2**24, 2**30  # over all draws: rows, and particle-steps or pairs of points


@dataclass(frozen=True, repr=False, eq=False)
class ParticlePosterior(Posterior, Predictive):
    """Draws of the unknown parameters, and through them the states given all rows."""

    data: Data

    @property
    def proposal(self) -> Proposal:
        return self._likelihood.proposal

    @property
    def particles(self) -> int:
        return self._likelihood.particles

    @cached_property
    def states(self) -> Belief:
        """The posterior mean, variance and 95% band of the state; computed at first use."""
        seeds = self.history.seeds.ravel()
        chosen = np.linspace(0, len(seeds) - 1, min(FILTERS, len(seeds))).astype(int)
        vectors = self.space.parameters(self.points[chosen])
        return self._likelihood.smooth(vectors, seeds[chosen].tolist(), PATHS_EACH)

    @property
    def state_mean(self) -> Array:
        """(steps, states)"""
        return self.states.mean

    @property
    def state_band(self) -> tuple[Array, Array]:
        """The lower and upper limits of the central 95%, each (steps, states)."""
        assert self.states.lower is not None and self.states.upper is not None
        return self.states.lower, self.states.upper

    def state_frame(self) -> pd.DataFrame:
        """The `states`, with the columns of a filter's `to_frame` and the index of a pandas `y`."""
        import pandas as pd

        rows = [pd.RangeIndex(p.steps) if p.index is None else p.index for p in self.data.problems]
        if rows[1:]:
            parts = [pd.Series(index=own, dtype=float) for own in rows]
            rows = [pd.concat(parts, keys=self.data.names, names=["series"]).index]
        return pd.DataFrame(state_columns(self.states), index=rows[0])

    def to_arviz(self) -> Any:
        """An `xarray.DataTree` for ArviZ. Rows of several series are laid end to end.

        `log_likelihood` has each observed row's density given the earlier ones, and
        `posterior_predictive` whole new series. Where they would be too large, they are thinned.
        """
        from arviz_base import from_dict

        history, problems = self.history, self.data.problems
        y = np.concatenate([problem.y for problem in problems])
        work = max(len(y) / ARVIZ_ROWS, self._filter.work(problems) / ARVIZ_WORK)
        kept = np.arange(0, history.seeds.shape[1], max(int(work * history.seeds.size), 1))
        points = history.points[:, kept].reshape(len(history.seeds) * len(kept), -1)
        distinct, places = np.unique(points, axis=0, return_inverse=True)
        densities, seen = [], ~np.isnan(y).all(axis=1)
        with progress("Pointwise likelihoods", len(distinct)) as bar:
            for parameters in self.space.parameters(distinct):
                densities.append(np.concatenate([r.log_densities for r in self._runs(parameters)]))
                bar.update()
        leading = len(history.seeds), len(kept)
        groups = {
            "posterior": {name: self.draws[name] for name in self.space.names},
            "sample_stats": {"lp": history.log_densities, "accepted": history.accepted},
        }
        by_row = {
            "log_likelihood": np.array(densities)[places].reshape(*leading, -1),
            "posterior_predictive": self._replicated(points).reshape(*leading, *y.shape),
        }
        pointwise = {name: {"y": values[:, :, seen]} for name, values in by_row.items()}
        tree, coords = from_dict(groups), {"draw": kept, "row": np.flatnonzero(seen)}
        for name, group in (pointwise | {"observed_data": {"y": y[seen]}}).items():
            wide = name != "log_likelihood" and y.shape[1] > 1
            values = group["y"] if wide or name == "log_likelihood" else group["y"][..., 0]
            dims = {"y": ["row", "column"] if wide else ["row"]}
            tree[name] = from_dict({name: {"y": values}}, coords=coords, dims=dims)[name]
        return tree

    def _replicated(self, points: Array) -> Array:
        """(points, rows, observed): new series from x_0 on, like those of the data."""
        random, rows = np.random.default_rng(self.history.seeds[:, 0]), []
        for number, problem in enumerate(self.data.problems):
            model, vectors = batch.functions(problem.symbolic), self._vectors(number, points)
            x = np.zeros((len(points), problem.symbolic.state_size))
            x = model.initial.draw(x, batch.row(problem, 0, vectors), random)
            for t in range(problem.steps):
                x = model.transition.draw(x, row := batch.row(problem, t, vectors), random)
                rows.append(model.observation.draw(x, row, random))
        return np.stack(rows, axis=1)

    @cached_property
    def _estimate(self) -> tuple[Array, Array]:
        """The draws' median is allowed, unless the model ties its parameters together."""
        points = self.points
        spread = (points - points.mean(axis=0)) / np.sqrt(len(points))
        middle = np.median(points, axis=0)
        if self.space.allowed(middle) is None:
            middle = points[self.history.log_densities.argmax()]
        return middle, np.transpose(np.linalg.qr(spread, mode="r"))

    def _drawn(self, count: int) -> Array:
        return self.points[np.linspace(0, len(self.points) - 1, count).astype(int)]

    @property
    def _likelihood(self) -> ParticleLikelihood:
        return cast(ParticleLikelihood, self.target.likelihood)

    def _heading(self) -> str:
        if self._likelihood.exact:
            return f"{super()._heading()}; exact likelihood"
        return f"{super()._heading()}; {self.proposal} filter of {self.particles:,} particles"


def pmmh(
    model: Model,
    y: Any,
    priors: Mapping[str, Any] | None = None,
    seed: int = 0,
    *,
    per_series: Sequence[str] = (),
    particles: int | None = None,
    proposal: Proposal | None = None,
    chains: int = 4,
    draws: int | None = None,
    warm_up: int = 500,
    threads: int | None = None,
    inputs: Any = None,
    times: Any = None,
    start_time: Any = None,
) -> ParticlePosterior:
    """Sample the parameters that have priors, and the states. With no priors, the states alone.

    Args:
        model: Its own values of the parameters that have priors are never used.
        y: The observations, (steps,) or (steps, dim). NaN is a missing value. Several series come
            as for `fit`, and so do their `inputs` and `times`.
        priors: By the parameter's name. A vector or matrix takes one prior for all its entries,
            or a list.
        seed: Decides every draw.
        per_series: Those of the priors' names that each series has its own value of.
        particles: Of the filter inside the chains; left out, chosen by pilot runs.
        proposal: "twisted" or "bootstrap"; left out, whichever the pilot runs find cheaper.
        chains: How many chains to run.
        draws: Of each chain, after the warm-up; left out, as many as the chains need to agree.
        warm_up: The iterations of each chain in which its steps adapt.
        threads: Changes only the speed.
        inputs: (steps, count), for a model that takes inputs.
        times: Each row's time, for a model that uses `step.dt`.
        start_time: The time of x_0; left out, the first step is as long as the second.

    >>> import signalbench as sb
    >>> y = sb.simulate(sb.NoisyAR1(phi=0.7), 3000).observations
    >>> posterior = sb.pmmh(sb.NoisyAR1(), y, {"phi": sb.Uniform(-1, 1)})
    >>> posterior.draws["phi"].mean().round(1).item(), posterior.unreliable
    (0.7, '')
    """
    data = Data.of(model, y, inputs, times, start_time)
    own = [per_series] if isinstance(per_series, str) else [*per_series]
    posterior = run_pmmh(
        data.problems,
        ParameterSpace.with_priors(model, {} if priors is None else priors, own, data.names),
        seed,
        particles=particles,
        proposal=proposal,
        chains=chains,
        draws=draws,
        warm_up=warm_up,
        threads=threads,
    )
    return replace(posterior, data=data)


def run_pmmh(
    problems: Sequence[Problem],
    space: ParameterSpace,
    seed: int = 0,
    *,
    particles: int | None = None,
    proposal: Proposal | None = None,
    **settings: Any,
) -> ParticlePosterior:
    """`pmmh` on independent sequences that share their parameters. `settings` go to `sample`."""
    stop = threading.Event()
    unknown = [replace(problem, parameters=space.known) for problem in problems]
    rough = ParticleLikelihood(unknown, particles, proposal, stop)
    posterior = sample(rough, space, seed, tune=rough.tuned, stop=stop, **settings)
    data = Data(space.given, unknown, range(len(problems)), [np.nan] * len(problems))
    return ParticlePosterior(posterior.target, posterior.history, data)
