"""Mend a model's form by its likelihood, with a sparse sum added to one part's means.

The rows' scores in every weight make the likelihood a quadratic, and so a linear regression, in
which terms are chosen as they are from true states. That step alternates with refitting the noise.
"""

from collections.abc import Iterator

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid.evidence import attempt
from signalbench.hybrid.modifications import Direction, is_noise, movable
from signalbench.hybrid.moments import rows_of
from signalbench.hybrid.regressed import DEGREE
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.searching import RepairSearch
from signalbench.hybrid.sparse import regress, select, term_costs
from signalbench.hybrid.stepwise import TOLERANCE, Hypothesis
from signalbench.hybrid.terms import Library, design
from signalbench.models.tracing import trace

MOST_WEIGHTS, MOST_FOR_ONE = 120, 40
ROUNDS, SECONDS = 10, 3.0  # the latter are added to the search's budget
ROWS_PER_WEIGHT = 2


def with_added_terms(search: RepairSearch, best: Hypothesis) -> Hypothesis:
    """The `best` repairs, or else better ones that have terms added to a doubted part."""
    found = [search.onward(one) for one in _promising(search, best)]
    return max([best, *found], key=search.stepwise.score)


def _promising(search: RepairSearch, best: Hypothesis) -> Iterator[Hypothesis]:
    """For each doubted part, if the `best` repairs leave errors that the state can foresee."""
    evidence, given = best.evidence, trace(search.amended.given)
    if not given.traceable or not evidence.filter or evidence.filter.random:
        return
    if not (runs := attempt(lambda: evidence.runs(best.free))):
        return
    means = np.vstack([run.mean[:, : given.state_size] for run in runs])
    inputs = rows_of([run.problem for run in runs]).inputs
    later = search.data.series.positions() > 0
    variables = np.hstack([np.roll(means, 1, axis=0), inputs])[later].T
    errors = np.nan_to_num(evidence.errors(best.free, "observation"))[later].T
    periods = np.append(given.state_periods, search.data.periods_of(inputs))
    for part in search.parts:
        evidence.budget.left = max(evidence.budget.left, 0) + SECONDS
        places = np.flatnonzero(np.isin(movable(given, part), ["normal", "student"]))
        room = min(MOST_WEIGHTS, variables.shape[1] // ROWS_PER_WEIGHT) // max(len(places), 1)
        if not len(places) or room <= len(variables):
            continue
        library = Library.of(variables, periods, DEGREE, min(room, MOST_FOR_ONE))
        table = design(library.terms, variables)
        # Many small repairs can stand in for one of the form.
        if len(best.free) > 2 or regress(library, table, np.clip(errors, -4, 4)).weights.size:
            size = np.sqrt(np.mean(table**2, axis=1))
            found = _fitted(
                search, _start(search, best, part, library, places), part, library, size
            )
            if found and search.stepwise.score(found) > search.stepwise.score(best) - _reach(
                search, best
            ):
                yield found


def _reach(search: RepairSearch, best: Hypothesis) -> float:
    """How far behind the best it may be, and still overtake it with further repairs."""
    return (search.stepwise.score(best) - search.stepwise.score(search.given)) / 10


def _start(
    search: RepairSearch, best: Hypothesis, part: Part, library: Library, places: np.ndarray
) -> Hypothesis:
    """The given means, and every term at a weight of zero, with the noise free to make up."""
    amended = search.given.evidence.amended
    size = len(movable(trace(amended.given), part))
    sums = tuple(tuple(library.terms) if i in places else () for i in range(size))
    zeros = np.zeros(len(places) * len(library.terms))
    tails = {
        k: v for k, v in best.settled().values.items() if k.endswith(("degrees", "dispersion"))
    }
    evidence = best.evidence.of(
        amended.having(None, **tails).with_weights(part, sums, zeros, zeros)
    )
    names = ("process_noise" if part == "transition" else "process_scale", "sensor_scale")
    noises = [one for name in names for one in amended.whole(name)]
    free = {one: step for one, step in search.given.free.items() if is_noise(amended, one)}
    current = Hypothesis.at(evidence, free)
    for noise in noises:
        steps = range(0, 24, 2) if amended.is_on_bound(noise) else range(-2, 5, 2)
        options = (current.moved(current.free | {noise: float(step)}) for step in steps)
        current = max(options, key=lambda one: one.log_likelihood)
    return current.climbed()


def _fitted(
    search: RepairSearch, current: Hypothesis, part: Part, library: Library, sizes: Array
) -> Hypothesis | None:
    """`sizes` are the terms' root mean squares."""
    amended, name = current.evidence.amended, f"{part}_weights"
    sums, terms = amended.form.sums[("transition", "observation").index(part)], len(library.terms)
    count = len(amended.values[name])
    copies = count // terms
    order = np.arange(count).reshape(copies, terms).T.ravel()  # so that each group lies together
    directions = [Direction(name, (int(place),)) for place in order]
    costs = np.repeat(term_costs(library, 2), copies) + 2 * np.log(copies)
    ends, weights, errors = [end * copies for end in library.ends], np.zeros(count), np.zeros(count)
    noise, steps = current.free, 1e-7 / np.repeat(sizes, copies)

    def at(weights: Array) -> Hypothesis:
        moved = {one: float(w) for one, w in zip(directions, weights, strict=True) if w}
        return Hypothesis.at(current.evidence, noise | moved, costs[weights != 0].sum() / 2)

    def worth(one: Hypothesis) -> float:
        return one.log_likelihood - one.complexity

    def settled() -> Hypothesis:
        """With the weights as part of the model."""
        own = amended.with_weights(part, sums, *(a[np.argsort(order)] for a in (weights, errors)))
        evidence = current.evidence.of(own)
        evidence.steps = current.evidence.steps
        complexity = costs[weights != 0].sum() / 2 + search.stepwise.penalty
        return Hypothesis.at(evidence, noise, complexity)

    for _ in range(ROUNDS):
        if (here := at(weights)).rows is None:
            return None
        scores, steps = _scores(here, directions, steps)
        plain = settled()
        white = plain.root.T @ plain.scores(noise) if noise else np.zeros((0, scores.shape[1]))
        scores -= (scores @ white.T) @ white  # what the noise could do as well
        gram = scores @ scores.T
        chosen = select(gram, scores.sum(axis=1) + gram @ weights, np.negative, costs, ends, 40)
        aim = np.zeros(count)
        aim[chosen.chosen], errors[chosen.chosen] = (
            chosen.weights,
            chosen.covariance.diagonal() ** 0.5,
        )
        trials = [weights + share * (aim - weights) for share in (2, 0.5, 0.2)]
        weights = max([aim, weights, *trials], key=lambda trial: worth(at(trial)))
        noise = settled().climbed().free
        if worth(at(weights)) < worth(here) + TOLERANCE or current.evidence.budget.left < 0:
            break
    return search.stepwise.pruned(settled()) if weights.any() else None


def _scores(here: Hypothesis, directions: list[Direction], steps: Array) -> tuple[Array, Array]:
    """From short steps, since the terms are nearly collinear; and the steps to take next time."""
    assert here.rows is not None and here.evidence.filter
    felt = 0.02 if here.evidence.filter.kind == "converging" else 1e-3  # in standard errors
    scores = np.zeros((len(directions), len(here.rows)))
    for i, direction in enumerate(directions):
        for _ in range(4):
            rows = here.along(direction, steps[i]).rows
            length = np.inf if rows is None else np.linalg.norm(rows - here.rows)
            scores[i] = 0 if rows is None else (rows - here.rows) / steps[i]
            steps[i] *= np.clip(felt / (length + 1e-300), 1e-4, 1e4)
            if felt / 100 < length < felt * 10:
                break
    return scores, steps
