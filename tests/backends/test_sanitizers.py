"""Every entry point of particles.c under the sanitizers, on awkward sizes and values."""

from sanitizers import run_sanitized, sanitized

SWEEP = """
import itertools
import numpy as np
import signalbench as sb
from particle_models import Counts, Drifting
from signalbench.backends.c import particles
from signalbench.models.problem import prepare

particles.ALIGNMENT = 1  # no slack, so that one element too far is caught
particles.HISTORY_BYTES = 0  # several stretches even in a short series
runs = 0
for model, steps, count in itertools.product(
    (Counts(), Drifting()), (1, 2, 11), (1, 3, 16, 17, 255, 257, 530)
):
    series = sb.simulate(model, steps)
    y = series.observations
    y[1::4, 0], y[2::5], y[8:9] = np.nan, np.nan, 1e300 if count % 2 else 1000
    problem = prepare(model, y, series.inputs)
    for guided, resample_below in itertools.product((False, True), (0, 0.5, 1)):
        kernel = particles.Filter(problem, count, resample_below, twisted=True)
        if not guided:
            kernel._guide = None  # the bootstrap filter, without a second build
        kernel.watch()
        kernel.log_likelihood(problem.parameters, 0)
        for use in (
            kernel.filter,
            lambda: kernel.predict(1),
            lambda: kernel.predict(4),
            lambda: list(kernel.paths(1)),
            lambda: list(kernel.paths(19)),
        ):
            kernel.start(problem.parameters, runs)
            use()
            runs += 1
print(runs)
"""

OVERRUN = """
import ctypes, numpy as np
from signalbench.backends.c import build
from pathlib import Path
build.load(Path({source!r})).overrun(np.zeros(5).ctypes)
"""


def test_particle_kernels_pass_the_sanitizers():
    assert int(run_sanitized(SWEEP)) == 2 * 3 * 7 * 6 * 5


def test_the_sanitizers_catch_a_write_just_past_an_array(tmp_path):
    source = tmp_path / "overrun.c"
    source.write_text("void overrun(double *x) { x[5] = 1; }\n")
    assert "heap-buffer-overflow" in sanitized(OVERRUN.format(source=str(source))).stderr
