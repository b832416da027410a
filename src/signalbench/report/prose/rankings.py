"""Sentences about one ranking: who leads each league, who is tied and why, and what to beware."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from scipy import special

from signalbench.evaluation.contests import Contest, contests, with_preparations
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.evaluation.shortfall import EQUIVALENT, FEWEST_ROWS, ROUND_COUNTS
from signalbench.measures.statistics import SPANS_PER_COSINE
from signalbench.methods.bases.method import Knows
from signalbench.report.text import against, between, count, listing, number, percent, subject

WHO = {
    "learns": "of the methods that have to learn",
    "learns_from_states": "of the methods given true states",
    "knows_parameters": "of the methods given the true parameters",
}
HANDED: dict[Knows, str] = {
    "parameters": "the true model",
    "form": "a model that may be flawed",
    "form and states": "a model and true states",
    "states": "true states but no model",
    "observations": "observations alone",
}
WITHIN = f"within {EQUIVALENT:.0%}"
NOUNS = {"classical": "classical method", "hybrid": "hybrid", "network": "network"}
WEAKNESSES = {
    "naive": "only naive baselines were entered",
    "unreliable": "its results are unreliable",
    "linear": "only forecasters were entered, and the signal is not linear and Gaussian",
    "outdone": "one of its methods that was given less does better, and is not clearly behind",
}
LEAST_COVERAGE = 0.9  # a 95% band fails if it holds less, by more than chance


def who(ranking: Ranking, one: RankedMethod) -> str:
    """Which methods it is compared with, unless those are all of them."""
    if all(other.league == one.league for other in ranking.ranked):
        return ""
    if one.league == "learns" and ranking.league("learns_from_states"):
        return " of the methods that learn without true states"
    return f" {WHO[one.league]}"


def about(ranking: Ranking) -> list[str]:
    """The answer to one question in one scenario: a passage for each league, then remarks."""
    if not ranking.ranked:
        return [f"{ranking.doing}, every method failed."]
    passages: list[str] = []
    for first in ranking.leaders:
        opening = "Separately" if passages else ranking.doing
        passages.append(
            " ".join([f"{opening}, {leader(ranking, first)}.", *rivals(ranking, first)])
        )
    failed = listing(one.label for one in ranking.tops if not one.rank)
    remarks = [about_triviality(ranking), *about_contests(ranking), *about_preparations(ranking)]
    remarks.append(failed and f"{failed} failed.")
    return [*passages, *filter(None, remarks)]


def leader(ranking: Ranking, first: RankedMethod) -> str:
    result = f"{ranking.title} {number(ranking.score(first))}"
    if ranking.yardstick and ranking.floor_mse:
        result += ", with an MSE " if not ranking.by_squares or ranking.power < 1 else ", "
        result += against(first.excess, f"the {ranking.yardstick}")
        if abs(first.excess) >= 5e-5 and (interval := between(*first.excess_interval)):
            result += f"; 95% interval {interval}"
    if ranking.league(first.league) == [first]:
        return f"{first.name} is the only one{who(ranking, first)} with a result ({result})"
    lowest = f"{first.name} has the lowest error{who(ranking, first)} ({result})"
    return f"there is no clear winner: {lowest}" if first.verdict == "tied" else lowest


def rivals(ranking: Ranking, first: RankedMethod) -> Iterator[str]:
    """Each other label of its league, at its best setting; or failing those, its other settings."""
    _, *others = ranking.league(first.league)
    tops = {first.label: first}
    others = [one for one in others if tops.setdefault(one.label, one) is one] or others

    def names(members: list[RankedMethod]) -> list[str]:
        return [one.name if one.label == first.label else one.label for one in members]

    equivalent = [one for one in others if one.tie == "equivalent"]
    if equivalent and equivalent == others:
        every = f"all {len(others) + 1}" if others[1:] else "both"
        yield f"The tie is a real equivalence: {every} are {WITHIN}."
    elif equivalent:
        yield f"{subject(names(equivalent), 'is', 'are')} equivalent to {first.label}, {WITHIN}."
    if undecided := [one for one in others if one.tie == "undecided"]:
        rivalry = f"There is too little data to tell {first.label} from {listing(names(undecided))}"
        yield f"{rivalry}{remedy(ranking, undecided)}."
    if worse := [one for one in others if one.verdict == "worse"]:
        yield f"{subject(names(worse), 'is', 'are')} worse."


def remedy(ranking: Ranking, undecided: list[RankedMethod]) -> str:
    """What would settle these ties, to follow a clause."""
    if math.isnan(undecided[0].gap.low):
        rows = sum(score.rows for score in undecided[0].scores)
        few = 1 < rows < max(FEWEST_ROWS, SPANS_PER_COSINE * ranking.question.task.horizon)
        return f": {count(rows, 'scored row')} are too few" if few else ""
    if ranking.scenario.data:
        return ""
    return settling([one.gap.replicates_needed for one in undecided])


def settling(needed: list[int | None]) -> str:
    known = [one for one in needed if one]
    if not known:
        return f"; even {ROUND_COUNTS[-1]:,} replicates might not settle it"
    span = " to ".join(dict.fromkeys(f"{one:,}" for one in (min(known), max(known))))
    return f"; about {span} replicates would settle {'it' if known == needed else 'some of that'}"


def about_contests(ranking: Ranking) -> list[str]:
    """Of the best of each two sides."""
    return [about_contest(ranking, found) for found in contests(ranking)]


def about_contest(ranking: Ranking, found: Contest) -> str:
    ahead, behind = (f"the best {NOUNS[o.side]}, {o.label}" for o in (found.ahead, found.behind))
    comparison = against(_share(ranking, found.behind, found.ahead), f"that of {ahead}")
    all_alike = all(one.knows == found.ahead.knows for one in ranking.ranked)
    opening = "The" if all_alike else f"{given(found)}, the"
    sentence = f"{opening} {ranking.title} of {behind}, is {comparison}; {_ending(found)}."
    if why := WEAKNESSES.get(found.weakness):
        sentence += f" The {found.behind.side} side has no serious entry: {why}."
    return sentence


def given(found: Contest) -> str:
    """What the two knew, to open a sentence."""
    if found.level:
        return f"Given {HANDED[found.ahead.knows]}"
    one, other = sorted((found.ahead, found.behind), key=lambda one: one.side)
    return (
        f"With unequal help (the {NOUNS[one.side]} had {HANDED[one.knows]}; "
        f"the {NOUNS[other.side]}, {HANDED[other.knows]})"
    )


def about_preparations(ranking: Ranking) -> Iterator[str]:
    """What each network adds to the estimate that it corrects."""
    for network, found in with_preparations(ranking):
        alone = found.behind if found.ahead is network else found.ahead
        share = against(_share(ranking, network, alone), "that of its preparation alone")
        yield f"The {ranking.title} of {network.label} is {share}; {_ending(found)}."


def _share(ranking: Ranking, one: RankedMethod, other: RankedMethod) -> float:
    own, base = ranking.score(one), ranking.score(other)
    return own / base - 1 if base else math.inf if own else 0


def _ending(found: Contest) -> str:
    return {
        "clear": "the difference is real",
        "equivalent": f"they are {WITHIN} of each other",
        "undecided": "that may be chance",
    }[found.outcome]


def about_triviality(ranking: Ranking) -> str:
    if not ranking.trivial:
        return ""
    distance = against(ranking.constant_excess, f"the {ranking.yardstick}")
    return f"This task separates nothing: a constant, the mean, is already {distance}."


def band_fails(one: RankedMethod) -> bool:
    return too_few_inside(one.mean("coverage"), sum(score.rows for score in one.scores))


def too_few_inside(coverage: float, rows: int) -> bool:
    return coverage < LEAST_COVERAGE and special.bdtr(round(coverage * rows), rows, 0.95) < 0.05


def _needless_networks(rankings: list[Ranking]) -> Iterator[str]:
    names = defaultdict(list)
    for ranking in rankings:
        for network, found in with_preparations(ranking):
            if found.ahead is not network or found.outcome != "clear":
                names[network.label].append(ranking.scenario.name)
    for label, where in list(names.items())[:6]:
        place = f" in {listing(where, 3)}" if rankings[1:] else ""
        yield f"{label} is not shown to add anything to its preparation{place}."


def warnings(rankings: list[Ranking]) -> Iterator[str]:
    """What would flatter a method if it went unsaid."""
    yield from _needless_networks(rankings)
    idle, narrow, grids, doubtful = defaultdict(list), defaultdict(list), {}, []
    for ranking in rankings:
        for one in (one for one in ranking.tops if one.rank):
            if one.side == "network" and one.beats_previous_value in ("no", "unclear"):
                idle[one.label, one.beats_previous_value].append(ranking.scenario.name)
            if band_fails(one):
                narrow[one.label].append(one.mean("coverage"))
            if one.status == "unreliable":
                doubtful.append(one.label)
            if one.tried > 1:
                grids[one.label] = one.tried, ranking
    for (label, outcome), names in list(idle.items())[:6]:
        verb = "does not beat" if outcome == "no" else "is not shown to beat"
        where = f" in {listing(names, 3)}" if rankings[1:] else ""
        yield f"{label} {verb} repeating the last value (previous_value){where}."
    for label, (tried, ranking) in grids.items():
        middle = number(median(map(ranking.score, ranking.settings_of(label))))
        yield (
            f"{label} is shown at the best of {tried:,} settings, picked on the test rows, which "
            f"flatters it{'' if rankings[1:] else f'; their median {ranking.title} is {middle}'}."
        )
    if narrow:
        shares = listing(f"{label} ({percent(min(found))})" for label, found in narrow.items())
        where = " in some scenario" if rankings[1:] else ""
        yield f"The 95% band holds too few of the true values{where} for {shares}."
    entered = (one for ranking in rankings for one in ranking.ranked)
    if unchecked := [one.label for one in entered if not one.contender.method.checks_causality]:
        yield f"Estimates by {listing(unchecked)} were imported; their causality was not checked."
    if doubtful:
        yield f"Some estimates by {listing(doubtful)} are unreliable."
