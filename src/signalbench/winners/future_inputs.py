"""Forecasting past the last measured inputs, whose own future is uncertain."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from signalbench.baselines.autoregression import Process
from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95, Belief
from signalbench.core.memory import Memory
from signalbench.core.packing import unpack
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.data.dataset import LEAST_TRAINING_VALUES
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.bases.method import Context, Estimator, Training
from signalbench.preparation.series import Preparation

INPUT_ROWS = 1000  # the latest so many rows show how the inputs move
MOST_SHOCKS = 6  # each costs a forecast
AUTOREGRESSION, ONE_STEP = Autoregression(calibrated=False), Task("predict", 1)


def with_future_inputs(
    forecast: Callable[[Array], Belief], inputs: Array, observed: Array
) -> Belief:
    """`forecast(inputs)` of the rows after the `observed`, with the blank last inputs filled in.

    An autoregression continues them. Its shocks widen the band by the forecast's response to each,
    which is exact where the forecast is linear in the inputs.
    """
    given = np.flatnonzero(np.isfinite(inputs).any(axis=1))
    first = max(len(observed), given.max(initial=-1) + 1)
    past, steps = inputs[:first][-INPUT_ROWS:], len(inputs) - first
    # The last row's inputs come too late for any row.
    if steps < 2 or np.isfinite(past).sum(axis=0).min() < LEAST_TRAINING_VALUES:
        return forecast(inputs)
    path, shocks = _paths(past, steps)
    expected = np.vstack([inputs[:first], path])
    if len(shocks) > MOST_SHOCKS:
        shocks = _strongest(shocks, expected, observed)
    belief = forecast(expected)
    moved = (np.vstack([inputs[:first], path + shock]) for shock in shocks)
    responses = np.array([forecast(one).mean - belief.mean for one in moved])
    added = np.cumsum(np.sum(responses**2, axis=0), axis=0)
    if (band := belief.band()) is None:
        return belief
    below, above = (np.sqrt((end - belief.mean) ** 2 + Z95**2 * added) for end in band)
    never_negative = ~(observed < 0).any(axis=0) & (band[0] >= 0)
    lower = np.maximum(belief.mean - below, np.where(never_negative, 0, -np.inf))
    return Belief(belief.mean, None, lower, belief.mean + above, belief.unreliable)


def _paths(past: Array, steps: int) -> tuple[Array, Array]:
    """The expected next rows, and how independent shocks of one standard deviation move them."""
    fitted, blank = _fitted(_series(past)), _series(np.full((steps, past.shape[1]), np.nan))
    belief = fitted.estimate(_series(past).followed_by(blank), ONE_STEP).observation
    assert belief is not None
    expected, errors = belief.mean[len(past) :], np.nan_to_num(past - belief.mean[: len(past)])
    _, sizes, directions = np.linalg.svd(errors[len(past) // 4 :], full_matrices=False)
    shocks = sizes[:, None] * directions / np.sqrt(len(past) - len(past) // 4)
    # What a step of the prepared values is worth in their own units.
    preparation, process = unpack(Preparation, fitted.learned), unpack(Process, fitted.learned)
    prepared = preparation.training(_series(expected)).observations
    squares = preparation.restore(Belief(prepared, np.ones_like(prepared))).variance
    assert squares is not None
    units = np.sqrt(squares)
    return expected, np.einsum("joi,ki->kjo", process.responses(steps), shocks / units[0]) * units


def _strongest(shocks: Array, inputs: Array, observed: Array) -> Array:
    """The few independent mixtures of the shocks that move a linear forecast the most."""
    values = np.pad(observed, [(0, len(inputs) - len(observed)), (0, 0)], constant_values=np.nan)
    series = Series(values, gaps.shifted(inputs, 1))[max(len(observed) - INPUT_ROWS, 0) :]
    past, future = series[: -shocks.shape[1]], series[-shocks.shape[1] :]
    fitted, memory = _fitted(past), Memory()
    AUTOREGRESSION.resume(fitted, past, [1], memory)

    def mean(shock: Array) -> Array:
        moved = replace(future, inputs=future.inputs + gaps.delayed(shock, 1))
        belief = AUTOREGRESSION.resume(fitted, moved, [1], memory.copy())[0].observation
        assert belief is not None
        return (belief.mean / fitted.learned["scale"][: values.shape[1]]).ravel()

    responses = np.array([*map(mean, shocks)]) - mean(0 * shocks[0])
    return np.tensordot(
        np.linalg.svd(responses, full_matrices=False)[0][:, :MOST_SHOCKS].T, shocks, 1
    )


def _fitted(series: Series) -> Estimator:
    return AUTOREGRESSION.fit(Training(series, (ONE_STEP,), Context(0)))


def _series(values: Array) -> Series:
    return Series(values, np.empty((len(values), 0)))
