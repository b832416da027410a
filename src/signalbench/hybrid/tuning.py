"""Tune a Gaussian filter on the true states, and tell whether particles might do better."""

from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.hybrid.fitted import (
    HEAVY_TAILS,
    FittedFilter,
    can_use_particles,
    guarded,
    is_gaussian,
)
from signalbench.hybrid.model import Corrections
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.search import Levels, amount, search
from signalbench.hybrid.supervised import Supervised

WORK = 2**26  # rows x states³ of one pass
BOUNDS = {"added": (-6.0, 1.0), "inflation": (-3.0, -0.5)}  # powers of ten
STEPS, LEAST_GAIN = (1, 0.3, 0.15), 0.003  # the latter in the mean log score
CALIBRATED = 1.15  # the mean squared error, over the claimed variance, up to which nothing is tuned
FEWEST_CALIBRATING_ROWS = 1000  # errors last from row to row, so a band needs many
RIGID = 0.02  # process noise below this share of the filter's variance is too little for particles


def tuned(data: Supervised, corrections: Corrections) -> FittedFilter:
    """With the added process noise and the inflation under which the true states are likeliest.

    A correction's errors last from row to row, and a tangent has errors of its own. Without this
    allowance for both, a filter on a model with little noise loses the signal.
    """
    plain, rows = FittedFilter(corrections, blank=data.blank), _rows(data)
    squares, variances = data.errors(data.runs(plain, rows))
    linear = data.rows.symbolic.linear_dynamics and not corrections.transition.units
    fragile = not linear and _is_rigid(data, corrections, variances)
    if not fragile and (column_means(squares / variances) < CALIBRATED).all():
        return plain
    unit = np.diag(np.median(variances, axis=0))

    def at(levels: Levels) -> FittedFilter:
        added, inflation = (amount(levels[name], bounds) for name, bounds in BOUNDS.items())
        noisier = corrections.changed(
            "transition", noise=corrections.transition.noise + added * unit
        )
        return FittedFilter(noisier, 1 + inflation, blank=data.blank)

    def log_score(levels: Levels) -> float:
        runs = data.runs(at(levels), rows)
        both = (data.errors(runs, smoothed) for smoothed in (False, True))
        scores = [column_means(squares / claimed + np.log(claimed)) for squares, claimed in both]
        return float(np.mean(scores))

    def loss(levels: Levels) -> float:
        return guarded(lambda: log_score(levels))

    start = {name: low for name, (low, _) in BOUNDS.items()}
    best = at(search(loss, start, BOUNDS, LEAST_GAIN, steps=STEPS))
    scale = guarded(lambda: _smoothed_scale(data, best))
    return replace(best, smoothed_scale=scale) if 0 < scale < np.inf else best


def may_gain_from_particles(
    data: Supervised, corrections: Corrections, gaussian: FittedFilter
) -> bool:
    """They are slow to build and to run, so they are tried only where there is a sign."""
    if not can_use_particles(data.problems[0], corrections):
        return False
    if not is_gaussian(data.problems[0], corrections) or data.fails(gaussian):
        return True
    squares, variances = data.errors(data.runs(gaussian, _rows(data)))
    if _is_rigid(data, corrections, variances):
        return False
    second, fourth = (column_means((squares / variances) ** power) for power in (1, 2))
    needed_tuning = gaussian.corrections is not corrections
    return needed_tuning or bool((fourth > HEAVY_TAILS * second**2).any())


def _smoothed_scale(data: Supervised, candidate: FittedFilter) -> float:
    """The factor on the smoother's variances with which its band holds 95% of the true states.

    Noise that was added to keep the filter safe is not in the signal, and misleads the smoother.
    """
    squares, claimed = data.errors(data.runs(candidate, _rows(data)), smoothed=True)
    erring = (squares > data.rounding**2).any(axis=0)  # a state known exactly needs no band
    if len(squares) < FEWEST_CALIBRATING_ROWS or not erring.any():
        return 1.0
    return float(np.nanquantile((squares / claimed)[:, erring], 0.95)) / Z95**2


def _is_rigid(data: Supervised, corrections: Corrections, variances: Array) -> bool:
    """Whether the process noise is slight beside the filter's variances."""
    own, given = corrections.transition, data.given_noise["transition"].diagonal(axis1=1, axis2=2)
    noise = own.scale**2 * column_means(given) + own.noise.diagonal()
    # A filter that is lost can claim more than all the states' variance.
    typical = np.minimum(np.median(variances, axis=0), own.usual.covariance.diagonal())
    return bool(np.prod(noise / (typical + data.rounding**2)) < RIGID ** len(noise))


def _rows(data: Supervised) -> int:
    return int(np.clip(WORK // data.states.shape[1] ** 3, 1000, 10_000))
