"""Readings for an exported filter, and the answers that Python gives to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.stepping import Stepper
from signalbench.errors import InputError
from signalbench.models.tracing import SymbolicModel

ROWS = 40
ROUNDING = 1e-6  # what another compiler and library may change, in standard deviations
TIME_STEPS = (1.0, 1e-2, 1e-4)  # the first that the filter can take; a model does not say its unit


class Example(NamedTuple):
    dt: Array  # (rows,)
    y: Array  # (rows, observed)
    inputs: Array  # (rows, inputs)
    mean: Array  # (rows, states)
    variance: Array
    spread: Array  # (states,): the usual standard deviation, in which gaps are measured
    tolerance: float  # of the root mean square gap


def example_of(symbolic: SymbolicModel, stepper: Stepper, twins: Sequence[Stepper]) -> Example:
    """From a fresh filter. A random one has `twins`, with other seeds, to show its own error."""
    start = stepper.state()
    for usual in TIME_STEPS:
        try:
            rows = _readings(symbolic, stepper, usual)
            break
        except InputError:
            if usual == TIME_STEPS[-1]:
                raise
        finally:
            stepper.restore(start)
    mean, variance = _answers(stepper, *rows)
    spread = np.sqrt(variance.mean(axis=0) + (1e-6 * mean).var(axis=0) + (1e-9 * mean[-1]) ** 2)
    spread[spread == 0] = 1
    turns = np.where(symbolic.state_periods, symbolic.state_periods, np.inf)

    def gap(other_mean: Array, other_variance: Array) -> float:
        """As in main.c."""
        apart = np.abs(other_mean - mean) % turns
        widths = np.sqrt(other_variance) - np.sqrt(variance)
        return float(
            np.sqrt(np.mean((np.minimum(apart, turns - apart) ** 2 + widths**2) / spread**2))
        )

    tolerance = max([ROUNDING, *(3 * gap(*_answers(twin, *rows)) for twin in twins)])
    return Example(*rows, mean, variance, spread, tolerance)


def _readings(
    symbolic: SymbolicModel, stepper: Stepper, usual: float
) -> tuple[Array, Array, Array]:
    """Each is drawn about what the filter expects of it. A few are missing."""
    random = np.random.default_rng(0)
    dt = usual * random.uniform(0.5, 1.5, ROWS) if symbolic.uses_dt else np.ones(ROWS)
    inputs = random.uniform(0.8, 1.2, (ROWS, symbolic.input_size))
    if symbolic.known_inputs:
        inputs = symbolic.declared_inputs(ROWS)
    low, high = np.transpose([one.numeric() for one in symbolic.observation_support])
    whole = [one.discrete for one in symbolic.observation_support]
    y = random.standard_normal((ROWS, symbolic.observation_size))
    for t, row in enumerate(y):
        expected = stepper.predict(inputs[t : t + 1], dt[t : t + 1]).observation
        assert expected is not None and expected.variance is not None
        drawn = expected.mean + row * np.nan_to_num(np.sqrt(expected.variance), posinf=1)
        drawn = np.where((low < drawn) & (drawn < high), drawn, expected.mean)
        row[:] = np.where(whole, drawn.round(), drawn)
        if t % 10 == 9:
            row[t // 10 % len(row)] = np.nan
        stepper.update(row, inputs[t], dt[t])
    return dt, y, inputs


def _answers(stepper: Stepper, dt: Array, y: Array, inputs: Array) -> tuple[Array, Array]:
    beliefs = []
    for row in zip(y, inputs, dt, strict=True):
        stepper.update(*row)
        beliefs.append(stepper.filtered())
    return np.array([one.mean for one in beliefs]), np.array([one.variance for one in beliefs])
