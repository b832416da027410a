"""The simulator, the samplers and batches under the sanitizers, on awkward sizes and values."""

from sanitizers import run_sanitized, sanitized

SWEEP = """
import numpy as np
import signalbench as sb
from signalbench.backends import batch, simulation
from signalbench.models.problem import prepare

simulation.BLOCK = 7  # several blocks even in a short series
for model in (sb.SIR(), sb.LinearGaussian(np.eye(3), input_matrix=np.ones((3, 2)))):
    for steps in (1, 2, 3, 30):
        sb.simulate(model, steps)

problem, random = prepare(sb.SIR(), [1.0]), np.random.default_rng(0)
transition = batch.functions(problem.symbolic).transition
flow = prepare(sb.Lorenz96(sites=11), np.zeros((1, 11)))
for members in (1, 3, 8, 17):
    x = random.choice([0, 1, 500, 1e9, 1e300, -1, np.nan, np.inf], (members, 3))
    transition.draw(x, batch.row(problem, 0), random)
    slopes = batch.functions(flow.symbolic).transition.jacobian(
        random.normal(size=(members, 11)), batch.row(flow, 0)
    )
print(slopes.shape)
"""

OVERRUN = """
import ctypes, numpy as np
from signalbench.backends.c import build
from pathlib import Path
build.load(Path({source!r})).overrun(np.zeros(5).ctypes)
"""


def test_the_back_ends_pass_the_sanitizers():
    assert run_sanitized(SWEEP) == "(17, 11, 11)\n"


def test_the_sanitizers_catch_a_write_just_past_an_array(tmp_path):
    source = tmp_path / "overrun.c"
    source.write_text("void overrun(double *x) { x[5] = 1; }\n")
    assert "heap-buffer-overflow" in sanitized(OVERRUN.format(source=str(source))).stderr
