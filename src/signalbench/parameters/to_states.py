"""Tune a filter's parameters so that its estimates come nearest to the true states.

The likelihood rewards foreseeing the next reading. Where a sensor's errors last from row to row,
that is done by believing the sensor, which ruins the states. Here the loss is the geometric mean of
the states' squared errors, as in the ranking, so no state's unit matters.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError
from signalbench.filters.angles import wrapped
from signalbench.filters.result import FilterResult
from signalbench.models.base import Model
from signalbench.models.nodes import free_symbols
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.models.tracing import trace
from signalbench.parameters.search import Top, maximise

ROWS = 1000  # errors last, so a long series counts for no more independent rows than these
CALIBRATION = 0.01  # the bands' weight: enough to settle what the errors leave open
PRIOR_SPREAD = 3.0  # of a logarithm about its given value, so that none drifts to zero for nothing


def noise_parameters(model: Model) -> list[str]:
    """The entries that set the spread of the transition or the observation, and nothing else.

    Those that are zero are left so, and of a matrix only the diagonal counts.
    """
    symbolic = trace(model)
    values, labels = symbolic.values(model), []
    parts = [one for one in (symbolic.transition, symbolic.observation) if one.has_moments]
    spreads = free_symbols(entry for part in parts for entry in part.variance)
    spreads -= free_symbols(entry for part in parts for entry in part.mean)
    for name, slot in symbolic.slots.items():
        indices = np.ndindex(symbolic.shapes[name])
        for index, symbol, value in zip(
            indices, symbolic.parameters[slot], values[slot], strict=True
        ):
            if symbol in spreads and value:
                labels.append(f"{name}[{','.join(map(str, index))}]" if index else name)
    return labels


def tune(
    run: Callable[[Problem], FilterResult],
    problems: Sequence[Problem],
    states: Array,
    space: ParameterSpace,
    starts: Sequence[Array],
    guess: Array | None,
    rough: bool,
) -> Top:
    """`states` are those of all sequences end to end, with NaN where there is no truth.

    A `rough` filter draws random numbers. Given a `guess`, the search starts from it alone.
    """
    columns = np.flatnonzero(np.isfinite(states).any(axis=0))
    if not len(columns):
        raise InputError("fit_to: states needs true states in some training rows, and has none")
    periods = np.broadcast_to(space.symbolic.transition.periods, states.shape[1])[columns]
    truth = np.ascontiguousarray(states[:, columns].T)
    known = np.isfinite(truth)
    weights, truth = known / known.sum(axis=1, keepdims=True), np.nan_to_num(truth)
    rounding = (1e-12 * np.abs(truth).max(axis=1)) ** 2 + 1e-300
    rows = min(known.any(axis=0).sum(), ROWS)

    def objective(free: Array) -> float:
        if (parameters := space.allowed(free)) is None:
            return -math.inf
        try:
            runs = [run(replace(problem, parameters=parameters)) for problem in problems]
            mean = np.concatenate([one.mean.T[columns] for one in runs], axis=1)
            variance = np.concatenate([one.variance.T[columns] for one in runs], axis=1)
        except MachineError:
            raise
        except InputError:
            return -math.inf
        squares = weights * wrapped((mean - truth).T, periods).T ** 2
        overconfidence = np.log((squares / (variance + rounding[:, None])).sum(axis=1) + 1e-9)
        losses = np.log(squares.sum(axis=1) + rounding) + CALIBRATION * np.log1p(overconfidence**2)
        moved = np.zeros(1) if guess is None else (free - guess)[space.maps.bounded] / PRIOR_SPREAD
        return float(-rows / 2 * losses.mean() - moved @ moved / 2)

    starts = starts if guess is None else [guess]
    searches, tolerance = 2 if guess is None else 1, 0.5 if rough else 0.05
    top = maximise(objective, starts, searches=searches, tolerance=tolerance)
    if top.value == -math.inf:
        raise InputError(
            f"the filter cannot run from any starting value of {', '.join(space.names)}"
        )
    return top
