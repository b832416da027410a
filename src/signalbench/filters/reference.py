"""Check an approximate filter against a better one, on the same rows.

The readings need not show that one Gaussian cannot stand for the state: a filter that has settled
on the wrong one of two modes may predict them as well as any.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from signalbench.core.beliefs import Belief
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.result import FilterResult
from signalbench.models.problem import Problem

MOST_WORSE = 2  # squared error, over what is claimed or what is possible

Reference = Callable[[Problem], FilterResult | None]  # None where it does not apply
Question = Callable[[FilterResult], Sequence[Belief]]  # the state, and then any observation


def shortfall(
    problem: Problem, own: Sequence[Belief], ask: Question, references: Iterable[Reference]
) -> str:
    """How a filter's `own` answers fall short of the first sound reference's, or nothing."""
    rows = slice(min(problem.first_scored, problem.steps - 1), problem.steps)
    periods = problem.symbolic.state_periods, problem.symbolic.periods
    for reference in references:
        try:
            if not (run := reference(problem)) or (better := ask(run))[0].unreliable:
                continue
        except InputError:
            continue
        triples = zip(own, better, periods, strict=False)
        worse = max(_times_worse(one[rows], other[rows], turns) for one, other, turns in triples)
        if worse <= MOST_WORSE:
            break
        return (
            f"the state is far from Gaussian, or the model too curved: by the {run.name}, the "
            f"squared error is {worse:.3g} times what is claimed or what is possible; use that"
        )
    return ""


def _times_worse(own: Belief, better: Belief, periods: Sequence[float]) -> float:
    """In the worst component, of those that are not certain."""
    assert own.variance is not None and better.variance is not None
    with np.errstate(all="ignore"):
        least, claimed = better.variance.mean(axis=0), own.variance.mean(axis=0)
        error = np.mean(wrapped(own.mean - better.mean, periods) ** 2, axis=0) + least
        worse = (error / np.fmin(least, claimed))[least > (1e-9 * better.mean[-1]) ** 2]
    return float(np.fmax.reduce(worse, initial=1))
