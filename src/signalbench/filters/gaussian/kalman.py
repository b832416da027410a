"""The Kalman filter and smoother, and their extended and unscented forms.

All three carry a Gaussian belief through a linearised model. They differ only in the line that
they take, so on a linear-Gaussian model they agree.
"""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.gaussian.iterated import exact_references, iterated_kernel, iterated_run
from signalbench.filters.gaussian.kernel import kalman_kernel
from signalbench.filters.gaussian.objections import gaussian_objection, linear_objection
from signalbench.filters.gaussian.run import KalmanRun
from signalbench.models.base import Model
from signalbench.models.problem import Problem, prepare

MOST_ITERATED = 10  # states, for a check by the iterated filter


def kalman_filter(
    model: Model,
    y: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: float | None = None,
    robust: bool | None = None,
) -> KalmanRun:
    """The exact filter of a linear model with Gaussian noise.

    Parameters
    ----------
    model : the state-space model.
    y : the observations, (steps,) or (steps, observed), as an array or from pandas. NaN is
        missing.
    inputs : (steps, count), for a model that takes inputs.
    times : the time of each row, for a model that uses `step.dt`.
    start_time : the time of x_0. By default the first step is as long as the second.
    robust : whether to give outlying readings little weight, by allowing for heavy tails in
        each sensor's noise. By default only where the model calls that noise Student's t.

    >>> import signalbench as sb
    >>> run = sb.kalman_filter(sb.NoisyAR1(initial_variance=0), [1.0, 2.0])
    >>> run.mean[:, 0].round(2), round(run.log_likelihood, 4)
    (array([0.5, 1.4]), -3.3426)
    """
    problem = prepare(model, y, inputs, times, start_time)
    if reason := linear_objection(problem.symbolic, robust):
        raise InputError(reason)
    return run_filter(problem, robust=robust)


def extended_kalman_filter(
    model: Model,
    y: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: float | None = None,
    inflation: float | None = None,
    robust: bool | None = None,
) -> KalmanRun:
    """The Kalman filter on the model's tangent at the current mean.

    Parameters
    ----------
    model, y, inputs, times, start_time, robust : as for `kalman_filter`.
    inflation : a factor on the standard deviations after each update. By default there is none,
        unless the model turns out to be chaotic and to have too little process noise.

    >>> import signalbench as sb
    >>> y = sb.simulate(sb.Lorenz(), 100).observations
    >>> sb.extended_kalman_filter(sb.Lorenz(), y).smooth().mean.shape
    (100, 3)
    """
    problem = prepare(model, y, inputs, times, start_time)
    return run_filter(problem, inflation=inflation, robust=robust)


def unscented_kalman_filter(
    model: Model,
    y: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: float | None = None,
    inflation: float | None = None,
    robust: bool | None = None,
) -> KalmanRun:
    """The Kalman filter on the model's regression line through sigma points.

    Parameters
    ----------
    model, y, inputs, times, start_time, inflation, robust : as for `extended_kalman_filter`.

    >>> import signalbench as sb
    >>> y = sb.simulate(sb.Lorenz(), 100).observations
    >>> sb.unscented_kalman_filter(sb.Lorenz(), y).unreliable
    ''
    """
    problem = prepare(model, y, inputs, times, start_time)
    return run_filter(problem, unscented=True, inflation=inflation, robust=robust)


def run_filter(
    problem: Problem,
    unscented: bool = False,
    start: Array | None = None,
    inflation: float | None = None,
    robust: bool | None = None,
) -> KalmanRun:
    """Filter from the model's x_0, or from `start`: a mean followed by a flattened covariance."""
    if reason := gaussian_objection(problem.symbolic):
        raise InputError(reason)
    kernel = kalman_kernel(problem, unscented, start, inflation, robust)
    if problem.symbolic.linear_gaussian:
        return KalmanRun(problem, kernel)
    iterated = partial(_iterated_reference, start=start, inflation=inflation, robust=robust)
    return KalmanRun(problem, kernel, [*exact_references(start, robust), iterated])


def _iterated_reference(problem: Problem, **settings: Any) -> KalmanRun | None:
    if problem.symbolic.state_size > MOST_ITERATED:
        return None
    return iterated_run(problem, iterated_kernel(problem, **settings))
