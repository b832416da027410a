"""Tell from a particle filter's records whether it can be trusted."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from signalbench.backends.diagnosis import why_impossible
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.filters.angles import wrapped
from signalbench.filters.divergence import lost_signal
from signalbench.filters.pooling import sampling_errors
from signalbench.models.formulas import is_random, symbols
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

Records = NDArray[np.void]  # of `kernel.record_type`

# A filter recovers from the odd row at which its weights fall onto one particle. So that counts
# only if it happens often, or at a row that the particles missed by far. Each limit is a constant
# and so much for each row, since a longer series meets more such rows by chance.
MOST_COLLAPSES = 2, 0.02
WORST_MISS = 30, 0.3  # in log density, below the median row's
MOST_SAMPLING_ERROR = 0.2  # the share that it may add to the MSE
FEW_ROWS = 50  # a shorter series is allowed as much noise in its log-likelihood
FEW_PATHS, FEW_PATHS_SHARE = 4, 0.1  # too few effective paths, in too large a share of the rows


def diagnose(problem: Problem, runs: Sequence[Records], resample_below: float) -> str:
    """Why the even mixture of some filters cannot be trusted, or nothing.

    `problem` has the parameters of one of them.
    """
    records = runs[0][None] if len(runs) == 1 else np.array(runs)
    return (
        undefined_states(problem, runs)
        or _weights_collapsed(records, resample_below, problem.first_scored)
        or _impoverished(records["impoverished"], problem.symbolic.state_size)
        or _lost(problem, records)
    )


def _lost(problem: Problem, records: Records) -> str:
    observation, means = problem.symbolic.observation, records["mean"]
    if not (observation.can_draw or observation.known_moments):
        return ""  # nothing can be predicted
    with np.errstate(invalid="ignore"):
        shifts = wrapped(means - means[0], observation.periods)
        variance = records["variance"].mean(axis=0) + shifts.var(axis=0)
    mean = means[0] + shifts.mean(axis=0)
    return lost_signal(problem.y, mean, variance, observation.periods, problem.first_scored)


def _weights_collapsed(records: Records, resample_below: float, first_scored: int) -> str:
    """Healthy runs dip to an ESS of 2 to 4, but there the runners-up still have some weight."""
    ess = records["ess"].mean(axis=0)
    alone = (records["ess"] < 3) & (records["survivors"] <= 10)
    rows = np.flatnonzero((ess < 1.05) | alone.all(axis=0))
    if not len(rows := rows[rows >= first_scored]):
        return ""
    most, worst = (base + rate * len(ess) for base, rate in (MOST_COLLAPSES, WORST_MISS))
    log_density = records["log_density"].max(axis=0)
    missed = ~(log_density[rows] > np.median(log_density) - worst)
    if missed.any():
        rows = rows[missed.argmax() :]
    elif len(rows) <= min(most, len(ess) / 4):
        return ""
    first, later = rows[0], len(rows) - 1
    others = f", and at {later:,} later {'row' if later == 1 else 'rows'}" if later else ""
    if not ess[first]:
        return f"no particle could explain row {first + 1}{others}; check the model and that value"
    remedy = "look for an outlier there, or use more particles"
    if not resample_below:
        remedy = "without resampling they always do in time, which the bootstrap filter prevents"
    return (
        f"the weights collapsed at row {first + 1} (effective sample size {ess[first]:.1f})"
        f"{others}; {remedy}"
    )


def _impoverished(stuck: Array, states: int) -> str:
    """Noise can take a row for each state to reach one of them, as a position through its speed."""
    if not stuck.any():
        return ""
    so_far = np.pad(stuck, [(0, 0), (1, 0)]).cumsum(axis=1)
    happened = so_far[:, states:] - so_far[:, :-states] == states
    if not happened.any(axis=1).all():
        return ""
    return (
        f"the particles collapsed onto one value of a state at row {happened[0].argmax() + 1}, "
        "since resampling copies them and no noise parts the copies; give that state some process "
        "noise, or use an ensemble Kalman filter"
    )


def mixes_slowly(symbolic: SymbolicModel, runs: Sequence[Records]) -> bool:
    """Whether the noise is too slight to part the copies that resampling makes.

    The weights can then look even while the particles descend from very few.
    """
    if not np.mean([records["rigid"] for records in runs]) > 0.5:
        return False
    transition = symbolic.transition
    return not is_random(transition.draw(symbols("z", transition.noise_count)))


def few_values(x: Array, weights: Array) -> str:
    """Whether the last particles, (states, count), are copies of too few to give a band.

    Counts and regimes coincide by chance, and values that the dynamics draw together are no fault.
    """
    x, weights = x[:, weights > 0], weights[weights > 0]
    continuous = (x != np.rint(x)).any(axis=1) & (np.ptp(x, axis=1) > 1e-9 * np.abs(x).max(axis=1))
    if not continuous.any():
        return ""
    shares = np.bincount(np.unique(x[continuous], axis=1, return_inverse=True)[1].ravel(), weights)
    effective = shares.sum() ** 2 / (shares @ shares)
    if effective >= FEW_PATHS or len(shares) > len(weights) / 10:
        return ""
    return (
        f"the particles collapsed onto too few values (effectively {effective:.1f} by the last "
        "row), since no noise parts the copies; add process noise, or use a Kalman filter"
    )


def disagreement(one: Belief, other: Belief, periods: Sequence[float]) -> str:
    """Whether two runs with different seeds differ by more than the spread that they claim."""
    squares = sampling_errors(one, other, periods)
    if not squares.mean() > 1:
        return ""
    return (
        f"the particles collapsed onto too few values: from row {squares.max(axis=1).argmax() + 1} "
        "a run with another seed differs by more than the bands allow; use more particles or more "
        "process noise, or a Kalman filter"
    )


def few_count(sizes: Array) -> bool:
    """Whether effective sample sizes are so low, on the whole or after a wide start, that the
    Monte Carlo error is worth measuring."""
    shares = 1 / np.maximum(sizes, 1)
    return bool(max(shares.mean(), shares[:2].max()) > 0.01)


def imprecise(problem: Problem, own: Belief, larger: Belief) -> str:
    """Whether the squared error is well above the stated variance, as the mean is off or the band
    too narrow. A third of each difference is due to the run with twice the particles."""
    first = min(problem.first_scored, problem.steps - 1)
    own, larger = own[first:], larger[first:]
    assert own.variance is not None and larger.variance is not None
    squares = wrapped(own.mean - larger.mean, problem.symbolic.state_periods) ** 2
    claimed = np.mean(larger.variance + (1e-9 * larger.mean) ** 2, axis=0) + 1e-300
    unstated = larger.variance - own.variance
    unstated *= unstated.mean(axis=0) > 0  # a band too wide excuses no error
    shares = 2 / 3 * ((squares + unstated) / claimed).mean(axis=1)
    if not shares.mean() > MOST_SAMPLING_ERROR:
        return ""
    return (
        f"the particles are too few: by a second run the squared error is about "
        f"{shares.mean():.0%} more than they state, most of all at row "
        f"{first + shares.argmax() + 1}; use more, or guide them"
    )


def likelihood_short(shortfall: float, steps: int) -> str:
    """Each row adds about 1 / ESS to a log-likelihood's variance. A run that falls short of another
    as if that were near 1 rests on a few ancestors."""
    if not shortfall > max(steps, FEW_ROWS) ** 0.5:
        return ""
    return (
        "the particles collapsed onto too few values: a second run's log-likelihood is higher by "
        f"{shortfall:.3g}; use more particles or more process noise, or a Kalman filter"
    )


def paths_merged(lineages: Array, paths: int) -> str:
    """`lineages` is the effective number of distinct paths at each row, of all filters together."""
    few = lineages < min(FEW_PATHS, paths / 2)
    if not few.mean() > FEW_PATHS_SHARE:
        return ""
    return (
        f"the smoothed paths collapsed onto fewer than {FEW_PATHS} particles at {few.sum():,} "
        f"rows, from row {few.argmax() + 1}; use more particles"
    )


def undefined_states(problem: Problem, runs: Sequence[Records]) -> str:
    return _undefined(problem, np.transpose([records["undefined"] for records in runs]) > 0)


def undefined_predictions(problem: Problem, *predictions: Belief) -> str:
    return _undefined(problem, np.isnan(np.hstack([one.mean for one in predictions])))


def _undefined(problem: Problem, marks: NDArray[np.bool_]) -> str:
    rows = np.flatnonzero(marks.any(axis=1))
    if not len(rows):
        return ""
    cause = why_impossible(problem) or "a variance or a count may have turned negative"
    return (
        f"the model has no value for some particles at row {rows[0] + 1} ({cause}); keep "
        "every argument in range, with sympy.Max for instance"
    )
