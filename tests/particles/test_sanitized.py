"""Every entry point of the particle filters under the sanitizers, on awkward sizes and values."""

from sanitizers import run_sanitized

SWEEP = """
import itertools
import numpy as np
import signalbench as sb
from particle_models import Counts, Drifting, Pendulum
from signalbench.core.beliefs import FINE_LEVELS
from signalbench.filters.particles import guides, kernel
from signalbench.filters.particles.swarm import Swarm
from signalbench.models.problem import prepare

kernel.ALIGNMENT = 1  # no slack, so that one element too far is caught
kernel.HISTORY_BYTES = 0  # several stretches even in a short series
guides.ANCHOR_PARTICLES = (48, 96)

def problems(model):
    for steps, count in itertools.product((1, 2, 11), (1, 3, 16, 17, 255, 257, 530)):
        series = sb.simulate(model, steps)
        y = series.observations
        y[1::4, 0], y[2::5], y[8:9] = np.nan, np.nan, 1e300 if count % 2 else 1000
        yield prepare(model, y, series.inputs), count

runs = 0
def sweep(problem, count, guide, *uses, build=None):
    global runs
    for resample_below, use in itertools.product((0, 0.5, 1), uses):
        one = kernel.Filter(problem, count, resample_below, guide, build=build)
        one.watch(), one.keep_weights(), one.start(problem.parameters, runs)
        use(one)
        runs += 1

for problem, count in problems(Pendulum()):
    sweep(
        problem, count, None,
        lambda one: one.filter(FINE_LEVELS, np.empty((problem.steps, 2, 2))),
        lambda one: one.predict([1, 4]),
        lambda one: one.smooth(1),
        lambda one: one.smooth(300),
    )
    guided = kernel.library(problem.symbolic, "guided")
    sweep(problem, count, None, lambda one: one.filter(FINE_LEVELS), build=guided)
for model in (Drifting(), Pendulum()):
    for problem, count in problems(model):
        guide = guides.guide_for(problem, problem.parameters, 0)
        sweep(problem, count, guide, lambda one: list(one.paths(19)))
for problem, count in problems(Counts()):
    swarm, values = Swarm(problem, count, [0], 0), np.linspace(-1, 9, count)[None]
    swarm.begin(values)
    for _ in range(problem.steps):
        values = values[:, swarm.step(values)[0]]
print(runs)
"""


def test_particle_kernels_pass_the_sanitizers():
    assert int(run_sanitized(SWEEP)) == 21 * 3 * (5 + 2)
