"""Particle marginal Metropolis-Hastings (Andrieu, Doucet and Holenstein 2010).

A chain moves over the parameters, and a particle filter's unbiased estimate stands in for the
likelihood. The chain keeps each filter's seed, so trajectories are drawn afterwards, by running a
few of the accepted filters again.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.filters.particles.likelihood import ParticleLikelihood, Proposal
from signalbench.filters.result import state_columns
from signalbench.models.base import Model
from signalbench.models.problem import Problem, prepare
from signalbench.models.space import ParameterSpace
from signalbench.parameters.posterior import Posterior
from signalbench.parameters.sampler import sample

if TYPE_CHECKING:
    import pandas as pd

FILTERS, PATHS_EACH = 250, 4  # behind the state's mean and band


class ParticlePosterior(Posterior):
    """Draws of the unknown parameters, and through them the states given all rows."""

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

        first, *others = self._likelihood.problems
        return pd.DataFrame(state_columns(self.states), index=None if others else first.index)

    @property
    def _likelihood(self) -> ParticleLikelihood:
        return cast(ParticleLikelihood, self.target.likelihood)

    def _heading(self) -> str:
        if self._likelihood.exact:
            return f"{super()._heading()}; exact likelihood"
        return f"{super()._heading()}; {self.proposal} filter of {self.particles:,} particles"


def pmmh(
    model: Model,
    y: ArrayLike,
    priors: Mapping[str, Any] | None = None,
    seed: int = 0,
    *,
    particles: int | None = None,
    proposal: Proposal | None = None,
    chains: int = 4,
    draws: int | None = None,
    warm_up: int = 500,
    threads: int | None = None,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: Any = None,
) -> ParticlePosterior:
    """Sample the parameters that have priors, and the states. With no priors, the states alone.

    Args:
        model: Its own values of the parameters that have priors are never used.
        y: The observations, (steps,) or (steps, dim). NaN is a missing value.
        priors: By the parameter's name. A vector or matrix takes one prior for all its entries,
            or a list.
        seed: Decides every draw.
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
    return run_pmmh(
        [prepare(model, y, inputs, times, start_time)],
        ParameterSpace.with_priors(model, {} if priors is None else priors),
        seed,
        particles=particles,
        proposal=proposal,
        chains=chains,
        draws=draws,
        warm_up=warm_up,
        threads=threads,
    )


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
    return ParticlePosterior(posterior.target, posterior.history)
