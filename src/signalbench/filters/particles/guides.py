"""The twists that steer particles with what later rows say, and the models that can be steered."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signalbench.backends.c.series import address, invoke
from signalbench.core.arrays import Array
from signalbench.filters.particles.kernel import Filter, Guide, measure, twisted_library, zeros
from signalbench.models.formulas import depends, is_random, symbols
from signalbench.models.nodes import Loop, Sample, walk
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

NEWTON_STEPS = 100

# A refit costs about the fourth power of the states, and a particle the cube of the noises.
MOST_STATES, MOST_NOISES = 8, 16
MOST_GUIDED = 40  # states or normal draws, for the guided proposal
ANCHOR_PARTICLES, ANCHOR_PATHS = (1024, 8192, 65_536), 32
ANCHOR_WORK = 10**8  # the most particle-steps for which it takes more than the fewest particles
MISS = 10.0  # in log density below the median row's, at a row that about one particle explains
# In posterior standard deviations: how far each refit may move a row's points, and how far they
# may still want to move once the twist is good enough.
ANCHOR_RADII, ANCHOR_SETTLED = (3.0,) * 48, 0.5
RADII, SETTLED = (3.0, 6.0, 12.0, 24.0, 48.0, 96.0), 1.5
ANCHOR_ATTEMPTS, ATTEMPTS = 20, 3
UNTWISTED, RESIDUAL = 0, 1  # places in a `Guide` of controlled.c


def why_no_twist(symbolic: SymbolicModel) -> str:
    """Why the twisted proposal does not apply to a model, or nothing if it does."""
    if symbolic.linear_dynamics:
        return ""
    transition = symbolic.transition
    noise = symbols("z", transition.noise_count)
    draw = transition.draw(noise)
    discrete = any(support.discrete for support in transition.support)
    if discrete or is_random(draw) or not depends(draw, noise):
        return f"the twisted proposal needs Gaussian process noise, which {symbolic.name} lacks"
    if any(transition.periods):
        return (
            f"the twisted proposal cannot steer an angle, and the state of {symbolic.name} has one"
        )
    if transition.size > MOST_STATES or transition.noise_count > MOST_NOISES:
        return (
            f"with nonlinear dynamics the twisted proposal takes up to {MOST_STATES} states and "
            f"{MOST_NOISES} normal draws in a row, and {symbolic.name} has more"
        )
    return ""


def why_not_guided(symbolic: SymbolicModel) -> str:
    """Why the guided proposal does not apply to a model, or nothing if it does."""
    transition = symbolic.transition
    noise = symbols("z", transition.noise_count)
    draw = transition.draw(noise)
    steerable = [x for x, own in zip(draw, symbolic.state_support, strict=True) if not own.discrete]
    sampled = [part for part in walk(draw) if isinstance(part, Sample | Loop) and is_random([part])]
    if not depends(steerable, noise) or depends(sampled, noise):
        return (
            "the guided proposal needs normal process noise on which no other draw depends, "
            f"which {symbolic.name} lacks"
        )
    if max(transition.size, transition.noise_count) > MOST_GUIDED:
        return f"the guided proposal takes up to {MOST_GUIDED} states and normal draws in a row"
    return ""


def guide_for(
    problem: Problem, parameters: Array, seed: int, stop: threading.Event | None = None
) -> Guide:
    """The guide that suits a model. It serves best near the given parameters."""
    if problem.symbolic.linear_dynamics:
        return LaplaceGuide()
    return ControlledGuide.anchored(problem, parameters, seed, stop)


@dataclass(frozen=True)
class LaplaceGuide:
    """For linear-Gaussian dynamics: a Gaussian approximation at the states' mode; see laplace.c."""

    tolerance: float = 0.05  # the gain in log density at which Newton's method stops

    def fit(self, kernel: Filter, rows: Array) -> float:
        where = kernel.address, address(rows)
        if not kernel.problem.symbolic.linear_gaussian:
            log_joint = measure(kernel.library.laplace_start, *where)
            for _ in range(NEWTON_STEPS):
                kernel.check_stop()
                before = log_joint
                log_joint = measure(kernel.library.laplace_improve, *where, before)
                if not log_joint - before > self.tolerance:
                    break
        return measure(kernel.library.laplace_finish, *where)


@dataclass(frozen=True)
class ControlledGuide:
    """For nonlinear dynamics: controlled SMC; see controlled.c.

    Every fit starts from the same `anchor`, so the estimate's distribution depends on the
    parameters alone, as PMMH requires, and near the anchor one refit is enough.
    """

    anchor: Array

    @classmethod
    def anchored(
        cls, problem: Problem, parameters: Array, seed: int, stop: threading.Event | None = None
    ) -> ControlledGuide:
        """Fit the twist about one of a bootstrap filter's paths, and check it on its particles."""
        build = twisted_library(problem.symbolic)
        fewest, *more = ANCHOR_PARTICLES
        counts = [fewest, *(count for count in more if count * problem.steps <= ANCHOR_WORK)]
        # Resampling at every row makes each cloud an even sample, given the rows before it.
        kernels = [Filter(problem, count, 1, stop=stop, build=build) for count in counts]
        on_track = (one for one in kernels[:-1] if not _misses_a_row(one, parameters, seed))
        paths = _whole_paths(next(on_track, kernels[-1]), parameters, seed)

        kernel = kernels[0]
        kernel.start(parameters, seed)
        rows = zeros(problem.steps + 1, invoke(build.guide_row_size))
        _place_points(rows, paths, _suits_logarithm(kernel, paths[..., 0]))
        _settle(kernel, rows, ANCHOR_RADII, ANCHOR_SETTLED, ANCHOR_ATTEMPTS)
        scratch = zeros(2, kernel.width)
        for t, x in kernel.clouds():
            invoke(build.controlled_defend, kernel.address, rows, t, x, kernel.width, scratch)
        return cls(rows)

    def fit(self, kernel: Filter, rows: Array) -> float:
        rows[:] = self.anchor
        # The twist's normalising constant is part of x_0's weight.
        return 0.0 if _settle(kernel, rows, RADII, SETTLED, ATTEMPTS) else math.nan


def _misses_a_row(kernel: Filter, parameters: Array, seed: int) -> bool:
    """The filter's paths may then run through a slight mode. A twist fitted there gives estimates
    that are steady, and far too low."""
    records = kernel.watch()
    kernel.log_likelihood(parameters, seed)
    log_density = records["log_density"]
    return bool(((records["ess"] < 2) & (log_density < np.median(log_density) - MISS)).any())


def _whole_paths(kernel: Filter, parameters: Array, seed: int) -> Array:
    """(steps + 1, states, paths), from x_0."""
    kernel.start(parameters, seed)
    paths = np.empty((kernel.problem.steps + 1, kernel.states, ANCHOR_PATHS))
    paths[0] = kernel.cloud()[:, :ANCHOR_PATHS]
    for stretch, x in kernel.paths(ANCHOR_PATHS):
        paths[1:][stretch] = x
    return paths


def _settle(
    kernel: Filter, rows: Array, radii: Sequence[float], tolerance: float, attempts: int
) -> bool:
    """Refit until the points lie where the twist leads, and say whether they came to.

    A twist that leads away from its own points can miss the posterior altogether. So each further
    attempt starts afresh, with no twist at the rows that would not settle.
    """
    start = rows.copy()
    for _ in range(attempts):
        for radius in radii:
            kernel.check_stop()
            residual = measure(kernel.library.controlled_refit, kernel.address, rows, radius)
            if residual < tolerance:
                return True
        start[rows[:, RESIDUAL] >= tolerance, UNTWISTED] = 1
        rows[:] = start
    return False


def _suits_logarithm(kernel: Filter, path: Array) -> np.ndarray:
    """For each component, whether its noise is more nearly additive on the logarithmic scale."""
    bends, steps = np.zeros((2, kernel.states)), kernel.problem.steps
    for t in np.unique(np.linspace(0, steps - 1, 16).astype(int)).tolist():
        invoke(kernel.library.controlled_bend, kernel.address, t, path[t].copy(), bends)
    return (bends[1] < bends[0] / 2) & (path[1:] > 0).all(axis=0)


def _place_points(rows: Array, paths: Array, logarithmic: np.ndarray) -> None:
    """Write the first fields of each `Guide`. The points lie close about the first path, so that
    the first fit is a Newton step towards that path's own mode."""
    states = paths.shape[1]
    with np.errstate(all="ignore"):
        u = np.where(logarithmic[:, None], np.log(paths), paths)
        u = np.where(np.isfinite(u), u, 0)
    sd = 0.1 * u.std(axis=-1) + 1e-6 * np.abs(u[..., 0])
    axes = (sd[..., None] * np.eye(states)).reshape(len(u), -1)
    no_constant = np.full((len(u), 1), -np.inf)
    fields = np.hstack([np.broadcast_to(logarithmic, sd.shape), u[..., 0], axes, no_constant])
    rows[:, RESIDUAL + 1 :][:, : fields.shape[1]] = fields
