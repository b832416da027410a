"""Iterated filtering (IF2; Ionides, Nguyen, Atchadé, Stoev and King 2015).

Each particle carries parameters of its own, which take a random walk and are resampled with it.
Pass after pass the walk shrinks, and the swarm closes on the maximum of the likelihood. The
transition needs only to be simulated.
"""

import math
from collections.abc import Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.progress import progress
from signalbench.filters.particles.swarm import Swarm
from signalbench.models.problem import Problem
from signalbench.parameters.likelihood import Surface
from signalbench.parameters.search import Climb

PARTICLES = 1000
# How far the walk goes in the first and in the last pass: in a logarithm or a logit, and for any
# other parameter, in units of STANDARD_ERRORS.
FIRST_WALK, LAST_WALK, STANDARD_ERRORS = 0.5, 0.05, 20
CLEAR_OF_NOISE = 5.0  # in log-likelihood
# A long series needs few passes, since each tells more.
ROWS, FEWEST_PASSES, MOST_PASSES = 10_000, 4, 30


def iterated_filtering(
    problems: Sequence[Problem], surface: Surface, start: Array, random: np.random.Generator
) -> Array:
    """The swarm's last mean. Like `start`, it is a point of free numbers.

    The `surface` is a rough likelihood, whose curvature gives the walk its scales.
    """
    space, rows = surface.space, sum(problem.steps for problem in problems)
    passes = min(max(ROWS // rows, FEWEST_PASSES), MOST_PASSES)
    points = np.tile(start, (PARTICLES, 1))
    with progress("Iterated filtering", passes * rows) as bar, np.errstate(all="ignore"):
        for walk in np.geomspace(FIRST_WALK, LAST_WALK, passes):
            scales = np.full(space.size, walk)
            if not space.maps.bounded.all():
                climb = Climb(surface, np.median(points, axis=0), tolerance=CLEAR_OF_NOISE)
                scales *= np.where(space.maps.bounded, 1, STANDARD_ERRORS * climb.measure_axes()[0])
            for problem in problems:
                # A parameter of x_0 can only be learned from the step that it takes before x_0.
                points = _walked(points, scales / math.sqrt(len(problems)), random)
                swarm = Swarm(problem, PARTICLES, space.indices, int(random.integers(2**62)))
                swarm.begin(space.entries(points).T)
                for _ in range(problem.steps):
                    points = _walked(points, scales / math.sqrt(rows), random)
                    ancestors, _ = swarm.step(space.entries(points).T)
                    points = points[ancestors]
                    bar.update(1)
    return points.mean(axis=0)


def _walked(points: Array, scales: Array, random: np.random.Generator) -> Array:
    return points + scales * random.standard_normal(points.shape)
