"""Tune a filter's levels of noise, on a loss that is rough wherever the filter loses the signal."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

Levels = dict[str, float]  # powers of ten
STEPS = (1, 0.3, 0.1, 0.03)


def search(
    loss: Callable[[Levels], float],
    start: Levels,
    bounds: Mapping[str, tuple[float, float]],
    least_gain: float,
    scan: bool = True,
    steps: Sequence[float] = STEPS,
) -> Levels:
    """Move each level that has `bounds` in turn, while that lowers the loss by `least_gain`.

    With `scan` it first tries every decade, since the loss is flat where a level is far too small.
    """
    measured = cache(lambda *values: loss(dict(zip(start, values, strict=True))))
    best = dict(start)

    def moved(name: str, values: Sequence[float]) -> bool:
        trials = [best | {name: round(float(np.clip(v, *bounds[name])), 6)} for v in values]
        lowest = min(trials, key=lambda trial: measured(*trial.values()))
        if better := measured(*lowest.values()) < measured(*best.values()) - least_gain:
            best.update(lowest)
        return better

    for name, (low, high) in bounds.items() if scan else ():
        moved(name, np.arange(low, high + 0.5).tolist())
    for step in steps:
        for name in bounds:
            while moved(name, [best[name] - step, best[name] + step]):
                pass
    return best


def amount(level: float, bounds: tuple[float, float]) -> float:
    """Ten to that power, but nothing at the lower bound."""
    return 10.0**level if level > bounds[0] else 0.0
