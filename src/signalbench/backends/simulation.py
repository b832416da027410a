"""Draw series from a model, without compiled code, so that they do not depend on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.distributions import Distribution
from signalbench.models.formulas import symbols, to_python
from signalbench.models.problem import check_count, check_request, schedule
from signalbench.models.tracing import DT, INDEX, SymbolicModel, trace

BLOCK = 4096  # rows held as Python floats at a time


@dataclass(frozen=True)
class Simulation:
    """Rows 1 to `steps`. Every array is (steps, dim)."""

    observations: Array
    states: Array
    inputs: Array


def simulate(
    model: Model,
    steps: int,
    seed: int = 0,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
) -> Simulation:
    """Draw states and observations. With the same seed, a longer series extends a shorter one.

    Inputs that are neither given nor declared by the model are standard normal white noise.
    """
    check_request(model, steps)
    check_count("seed", seed, 0)
    random, input_random = np.random.default_rng(seed).spawn(2)
    if inputs is None and model.input_count and not trace(model).known_inputs:
        inputs = input_random.standard_normal((steps, model.input_count))
    symbolic, inputs, dt = schedule(model, steps, inputs, times)
    start, move, observe = (
        _sampler(symbolic, distribution)
        for distribution in (symbolic.initial, symbolic.transition, symbolic.observation)
    )
    p, split = symbolic.values(model).tolist(), symbolic.transition.noise_count
    size = len(symbolic.state)
    rows = np.full((steps, size + symbolic.observation.size), np.nan)
    noise = random.standard_normal(symbolic.initial.noise_count).tolist()
    x = start(p, [0.0] * size, inputs[0], 0, 1.0, noise)
    try:
        for first in range(0, steps, BLOCK):
            block = slice(first, first + BLOCK)
            noises = random.standard_normal((BLOCK, split + symbolic.observation.noise_count))
            known = zip(inputs[block].tolist(), dt[block].tolist(), noises.tolist(), strict=False)
            for t, (u, gap, noise) in enumerate(known, first + 1):
                x = move(p, x, u, t, gap, noise[:split])
                rows[t - 1] = x + observe(p, x, u, t, gap, noise[split:])
    except (ArithmeticError, ValueError, TypeError):
        pass  # overflow, or a root of a negative number: this row stays NaN and is reported below
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise InputError(
            f"simulating {symbolic.name} gave no finite value at row {finite.argmin() + 1}: its "
            "state "
            "diverges, or a variance or rate turns negative. Check the parameters"
        )
    return Simulation(rows[:, size:].copy(), rows[:, :size].copy(), inputs)


@cache
def _sampler(symbolic: SymbolicModel, distribution: Distribution) -> Callable[..., list[float]]:
    noise = symbols("noise", distribution.noise_count)
    return to_python(
        [symbolic.parameters, symbolic.state, symbolic.inputs, INDEX, DT, noise],
        distribution.draw(noise),
    )
