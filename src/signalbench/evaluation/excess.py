"""The interval for a method's excess over the floor. docs/ranking.md gives the reasoning."""

import math

from scipy import special

from signalbench.core.arrays import Array
from signalbench.measures.statistics import (
    ALPHA,
    Errors,
    error_across,
    error_along,
    lapse_allowance,
    student,
)


def excess_interval(errors: Errors) -> tuple[float, float] | None:
    """A 95% interval for mean MSE / mean floor MSE - 1, if there is a floor and enough rows."""
    if errors.floor is None or not errors.floor.any() or not errors.has_interval:
        return None
    scale = float(errors.floor.mean())
    excess = errors.total / scale - 1
    low, high = _for_these_fits(errors, errors.floor, excess)
    high += lapse_allowance(errors.loss, errors.floor) / scale
    if errors.trained_on:
        # The root of an excess is a distance, which another training series moves by about
        # 1 / sqrt(rows), however many numbers are fitted.
        root, move = math.sqrt(max(excess, 0)), -special.ndtri(ALPHA / 2) / errors.trained_on**0.5
        down, up = root**2 - max(root - move, 0) ** 2, (root + move) ** 2 - root**2
        low = max(min(low, 0), excess - math.hypot(excess - low, down))
        high = excess + math.hypot(high - excess, up)
    if luck := errors.luck:
        avoidable, margin = errors.avoidable.mean() / scale, float(luck.margin(ALPHA / 2))
        down = avoidable * max(0, -math.expm1(luck.shift - margin))
        up = avoidable * max(0, math.expm1(min(luck.shift + margin, 100)))
        least = min(low, -1.0 if errors.distance is None else 0.0)
        low = max(least, excess - math.hypot(excess - low, down))
        high = excess + math.hypot(high - excess, up)
    # The best possible MSE may lie below the floor's, and never above it.
    return low, high + (1 + high) * errors.floor_error


def _for_these_fits(errors: Errors, floor: Array, excess: float) -> tuple[float, float]:
    scale = floor.mean()

    def margin_of(blocks: Array) -> float:
        """Half the width of Student's 95% interval for their mean, as a share of the floor."""
        if len(blocks) > 1:
            error, freedom = error_across(blocks.mean(axis=1) / scale)
        else:
            error, freedom = error_along(blocks / scale, errors)
        return float(student(freedom) * error)

    margin = margin_of(errors.loss - (1 + excess) * floor)
    # However skewed they are, n independent errors all exceed k times their mean with a chance of
    # at most k**-n (Markov). This holds the lower end up when one replicate dwarfs the rest.
    least = errors.avoidable.mean(axis=1).min() / scale * (ALPHA / 2) ** (1 / len(errors.loss))
    lowest = min(excess, float(least - 1 if errors.distance is None else least))
    if errors.distance is None or not errors.distance.any() or not margin:
        return max(excess - margin, lowest), excess + margin
    # The excess is the distance from the floor, which is positive and skewed to the right, plus
    # symmetric noise. A cube root makes such a distance nearly Gaussian (Wilson and Hilferty).
    distance = float(errors.distance.mean() / scale)
    spread = margin_of(errors.distance)
    share = min(1, spread / margin)  # how much of the margin is due to the distance
    skew = share * spread / distance
    below = margin * (1 - skew / 3 + skew**2 / 27 if skew < 3 else 1 / skew)
    above = max(margin, spread) * (1 + skew / 3 + skew**2 / 27)
    favoured = share**2 * max(distance - excess, 0)  # by test series that happened to suit it
    # Nothing beats an exact floor in expectation.
    return max(excess - below, lowest), max(excess + favoured + above, 0)
