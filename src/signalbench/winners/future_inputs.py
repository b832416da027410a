"""Forecasting past the last measured inputs, whose own future is uncertain."""

from collections.abc import Callable

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95, Belief
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.data.dataset import LEAST_TRAINING_VALUES
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.bases.method import Context, Training

INPUT_ROWS = 1000  # the latest so many rows show how the inputs move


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
    expected, *shocked = (np.vstack([inputs[:first], path]) for path in _paths(past, steps))
    belief = forecast(expected)
    responses = np.array([forecast(one).mean - belief.mean for one in shocked])
    added = np.cumsum(np.sum(responses**2, axis=0), axis=0)
    if (band := belief.band()) is None:
        return belief
    below, above = (np.sqrt((end - belief.mean) ** 2 + Z95**2 * added) for end in band)
    never_negative = ~(observed < 0).any(axis=0) & (band[0] >= 0)
    lower = np.maximum(belief.mean - below, np.where(never_negative, 0, -np.inf))
    return Belief(belief.mean, None, lower, belief.mean + above, belief.unreliable)


def _paths(past: Array, steps: int) -> list[Array]:
    """The expected next rows; then those after each independent shock of one standard deviation."""
    task = Task("predict", 1)
    fitted = Autoregression().fit(Training(_series(past), (task,), Context(0)))
    blank = _series(np.full((steps, past.shape[1]), np.nan))
    belief = fitted.estimate(_series(past).followed_by(blank), task).observation
    assert belief is not None
    expected, errors = belief.mean[len(past) :], np.nan_to_num(past - belief.mean[: len(past)])
    _, sizes, directions = np.linalg.svd(errors[len(past) // 4 :], full_matrices=False)
    shocks = sizes[:, None] * directions / np.sqrt(len(past) - len(past) // 4)
    return [expected] + [
        np.vstack([row, fitted.forecast(_series(np.vstack([past, row])), blank[1:]).mean])
        for row in expected[0] + shocks
    ]


def _series(values: Array) -> Series:
    return Series(values, np.empty((len(values), 0)))
