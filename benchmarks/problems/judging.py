"""Running each algorithm that suits a problem, with its defaults, and classing the results."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy import stats

import signalbench as sb
from problems.exact import Exact
from problems.kinds import Problem
from signalbench.study.catalog import Catalog

Outcome = Literal["right", "right but flagged", "flagged", "refused", "silently wrong"]
MOST_SAMPLED_STATES = 6  # for particles; past it the manual sends users to the ensemble filter
SHORTFALL = 0.5  # in nats: how far below the top a fit may stop, or misstate its height
STUDY_NAMES = {"finite chain": "grid_filter", "grid": "grid_filter", "guided": "guided_particles"}
LEARNED_ROWS = 300  # with fewer, even the best fit of a parameter may leave the states far off
FORECASTERS = ("ensemble", "lstm")
FAR_OUTSIDE = 2.5  # half-widths of a 95% interval, which is about five standard errors


@dataclass(frozen=True)
class Tolerance:
    """Both are means over rows and states."""

    distance: float  # squared, from the exact mean, over the exact variance
    narrowness: float  # the true squared error over the stated variance; and its inverse
    likelihood: float  # in nats


EXACT = Tolerance(1e-6, 1.001, 0.01)
SAMPLED = Tolerance(0.2, 1.5, 5)  # a grid, particles, or an ensemble on a linear model
APPROXIMATE = Tolerance(1, 3, np.inf)  # a Gaussian belief where the exact one is not


@dataclass(frozen=True)
class Result:
    algorithm: str
    outcome: Outcome
    detail: str = ""
    covered: bool | None = None  # for an interval, whether it holds the true value


def filters(problem: Problem, states: int) -> Iterator[tuple[str, Callable, Tolerance]]:
    def family(name: str) -> tuple[str, Callable, Tolerance]:
        function = getattr(sb, f"{name}_filter")
        return name, function, EXACT if problem.gaussian else APPROXIMATE

    if problem.gaussian and problem.kind != "equation":
        yield family("kalman")
    if problem.kind == "chain":
        yield "finite chain", sb.grid_filter, EXACT
        yield "switching_kalman", sb.switching_kalman_filter, EXACT
    elif problem.kind == "switching":
        yield "switching_kalman", sb.switching_kalman_filter, SAMPLED
    else:
        yield from map(family, ("extended_kalman", "unscented_kalman", "iterated_kalman"))
        tolerance = SAMPLED if problem.gaussian else APPROXIMATE
        yield "ensemble_kalman", sb.ensemble_kalman_filter, tolerance
        if states == 1:
            yield "grid", sb.grid_filter, SAMPLED
    if states <= MOST_SAMPLED_STATES:
        yield "bootstrap", sb.particle_filter, SAMPLED
        if problem.kind not in ("chain", "switching"):
            yield "guided", partial(sb.particle_filter, proposal="guided"), SAMPLED


def fault(belief: sb.Belief, truth: tuple[np.ndarray, np.ndarray], tolerance: Tolerance) -> str:
    mean, variance = truth
    squares, usual = (belief.mean - mean) ** 2, variance.mean(axis=0)
    distance = np.mean(squares.mean(axis=0) / usual)
    narrowness = np.mean((squares.mean(axis=0) + usual) / belief.variance.mean(axis=0))
    lower, upper = belief.band()
    if not distance <= tolerance.distance:
        return f"distance {distance:.3g}"
    if not 1 / tolerance.narrowness <= narrowness <= tolerance.narrowness:
        return f"its error is {narrowness:.3g} times its variance"
    # By Chebyshev, a right band holds the exact mean, to within the standard deviation.
    holds = (lower - np.sqrt(usual) <= mean) & (mean <= upper + np.sqrt(usual))
    return "" if holds.mean() >= 0.9 else f"its band holds the mean in {holds.mean():.0%} of rows"


def classed(algorithm: str, wrong: str, flag: str, covered: bool | None = None) -> Result:
    if wrong:
        return Result(algorithm, "flagged" if flag else "silently wrong", wrong, covered)
    return Result(algorithm, "right but flagged" if flag else "right", flag, covered)


def filtering(problem: Problem, truth: Exact, name, function, tolerance) -> Iterator[Result]:
    run = function(problem.model, problem.y, **problem.given)
    off = abs(run.log_likelihood - truth.log_likelihood)
    wrong = fault(run.filtered(), truth.filtered, tolerance)
    wrong = wrong or fault(run.predict().state, truth.predicted, tolerance)
    yield classed(f"{name} filter", wrong, run.unreliable)
    if np.isfinite(tolerance.likelihood):
        flag = getattr(run.log_likelihood, "unreliable", "") or run.unreliable
        wrong = "" if off <= tolerance.likelihood else f"off by {off:.3g}"
        yield classed(f"{name} likelihood", wrong, flag)
    smoothed = run.smooth()
    yield classed(
        f"{name} smoother", fault(smoothed, truth.smoothed, tolerance), smoothed.unreliable
    )


def running_live(problem: Problem, truth: Exact, name, tolerance) -> Iterator[Result]:
    """Its flag is read once, after the last row."""
    nothing = [None] * len(problem.y)
    inputs, times = (problem.given.get(key, nothing) for key in ("inputs", "times"))
    start = None if times is nothing else 2 * times[0] - times[1]
    live = sb.live(problem.model, STUDY_NAMES.get(name, name), start_time=start)
    beliefs = [live.update(*row) for row in zip(problem.y, inputs, times, strict=True)]
    mean, variance, lower, upper = np.stack(
        [(one.mean, one.variance, one.lower, one.upper) for one in beliefs], axis=1
    )
    wrong = fault(sb.Belief(mean, variance, lower, upper), truth.filtered, tolerance)
    yield classed("live filter", wrong and f"{name}: {wrong}", live.unreliable)


def mending(problem: Problem, truth: Exact) -> Iterator[Result]:
    """Judged by the states that the mended model gives."""
    spoilt = problem.model.replace(rate=5 * problem.model.rate)
    for name, given in (("true model", problem.model), ("one wrong parameter", spoilt)):
        mended = sb.mend(given, problem.y, **problem.given)
        run = sb.iterated_kalman_filter(mended.model, problem.y, **problem.given)
        wrong = fault(sb.Belief(run.mean[:, :1], run.variance[:, :1]), truth.filtered, SAMPLED)
        yield classed(f"mend, {name}", wrong, mended.unreliable)


def forecasting(problem: Problem, truth: Exact, name: str, seed: int) -> Iterator[Result]:
    """With no model, of the last third of the rows. One right band in 1,000 fails the test."""
    series, task = sb.Series(problem.y, np.empty((len(problem.y), 0))), sb.Task("predict", 1)
    first, (offset, gains) = 2 * len(series) // 3, problem.line
    fitted = (
        Catalog().build_method(name, {}).fit(sb.Training(series[:first], (task,), sb.Context(seed)))
    )
    estimate, rows = (
        fitted.estimate(series, task),
        first + np.flatnonzero(np.isfinite(problem.y[first:])),
    )
    belief, y = estimate.observation[rows], problem.y[rows]
    exact = offset + truth.predicted[0][rows] @ np.array(gains)[:, None]
    distance, (lower, upper) = (
        np.mean((belief.mean - exact) ** 2) / np.mean((y - exact) ** 2),
        belief.band(),
    )
    misses, wrong = np.sum((y < lower) | (y > upper)), ""
    if not distance <= APPROXIMATE.distance:
        wrong = f"distance {distance:.3g}"
    elif misses > stats.binom.isf(1e-3, len(rows), 0.05):
        wrong = f"its band misses {misses} of {len(rows)} rows"
    yield classed(f"{name} forecast", wrong, estimate.unreliable)


def started(problem: Problem, rng: np.random.Generator) -> sb.Model:
    """With each unknown at zero, which is a bound for some, or at one, or far off."""
    model = problem.model
    for name in problem.unknown:
        bounded = name in ("phi", "stay")
        far = -0.5 * (name == "phi") + 0.1 if bounded else 100 * abs(getattr(model, name))
        model = model.replace(**{name: float(rng.choice([0, 0.99 if bounded else 1, far]))})
    return model


def fitting(problem: Problem, truth: Exact, seed: int) -> Iterator[Result]:
    start = started(problem, np.random.default_rng(seed))
    fit = sb.fit(start, problem.y, problem.unknown, **problem.given)
    table, height = fit.parameters, problem.solve(fit.model).log_likelihood
    rivals = [truth.log_likelihood]
    for name in problem.unknown:
        estimate, ends = table.estimate[name], table.loc[name, ["lower", "upper"]]
        for end in ends[np.isfinite(ends.astype(float))]:
            nearby = fit.model.replace(**{name: estimate + 0.3 * (end - estimate)})
            rivals.append(problem.solve(nearby).log_likelihood)
    wrong = ""
    if not np.nanmax(rivals) - height <= SHORTFALL:
        wrong = f"it stopped {np.nanmax(rivals) - height:.3g} below a known point"
    elif not abs(fit.log_likelihood - height) <= 2 * SHORTFALL:
        wrong = f"its log-likelihood is off by {fit.log_likelihood - height:.3g}"
    yield classed("fit", wrong, fit.unreliable)
    for name in problem.unknown:
        true, (estimate, lower, upper) = (
            getattr(problem.model, name),
            table.loc[name, ["estimate", "lower", "upper"]],
        )
        # A likelihood may have a second top, which an interval about the first need not reach.
        excluded = height - truth.log_likelihood > 2
        far = true - estimate > FAR_OUTSIDE * (
            upper - estimate
        ) or estimate - true > FAR_OUTSIDE * (estimate - lower)
        outside = f"{name} is {true:.4g}, far outside {lower:.4g} to {upper:.4g}"
        covered = not (true < lower or true > upper)
        yield classed("interval", outside if far and excluded else "", fit.unreliable, covered)


def judge(problem: Problem, seed: int, only: str = "") -> Iterator[Result]:
    """A refusal is an InputError. Any other error is a fault, and is raised."""
    truth = problem.solve(problem.model)
    suited = list(filters(problem, truth.filtered[0].shape[1]))
    runs = {f"{one[0]} filter": filtering(problem, truth, *one) for one in suited}
    name, _, tolerance = suited[np.random.default_rng([seed, 1]).integers(len(suited))]
    runs["live filter"] = running_live(problem, truth, name, tolerance)  # one, to save time
    if problem.line and len(problem.y) >= LEARNED_ROWS:
        runs |= {f"{one} forecast": forecasting(problem, truth, one, seed) for one in FORECASTERS}
    if problem.kind == "uneven times" and len(problem.y) >= LEARNED_ROWS:
        runs["mend"] = mending(problem, truth)
    if problem.unknown:
        runs["fit"] = fitting(problem, truth, seed)
    for name, results in runs.items():
        try:
            yield from results if re.search(only, name) else ()
        except sb.InputError as error:
            yield Result(name, "refused", str(error))
