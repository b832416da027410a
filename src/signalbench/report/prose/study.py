"""Sentences about a whole study of simulated scenarios."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from signalbench.evaluation.findings import Findings
from signalbench.evaluation.ranking import LEAGUES, RankedMethod, Ranking
from signalbench.report.prose import rankings as about_one
from signalbench.report.prose import series
from signalbench.report.prose.rankings import WHO, WITHIN, contest, settling, warnings
from signalbench.report.sweeps import find_sweeps
from signalbench.report.text import against, count, listing, without_folders

BEST = "the best possible"


def opening(findings: Findings) -> list[str]:
    """The answer, in at most three sentences."""
    rankings = [one for one in findings.headlines if one.ranked]
    if not rankings:
        return ["No method has a result: every method failed."]
    if len(findings.headlines) == 1:
        (ranking,) = rankings
        first = ranking.leaders[0]
        sentences = [
            f"{ranking.doing}, {about_one.leader(ranking, first)}.",
            about_one.about_triviality(ranking),
            about_one.about_contest(ranking),
            *about_one.rivals(ranking, first),
        ]
    else:
        sentences = [
            _contests(rankings, len(findings.headlines)) or _most_often_first(rankings),
            *_stories(findings)[:1],
            _distances(rankings),
            _trivial(rankings),
            _most_often_first(rankings),
        ]
    return list(dict.fromkeys(filter(None, sentences)))[:3]


def notes(findings: Findings) -> list[str]:
    """What else a reader should know before quoting the numbers."""
    rankings = findings.headlines
    every = [ranking for result in findings.singles for ranking in result.rankings]
    sentences = [*_stories(findings), *_trivial_tasks(every)]
    if rankings[1:]:
        sentences += _ties(rankings)
    sentences += [*warnings(rankings), *_limits(findings)]
    if any(ranking.yardstick == "reference" for ranking in every):
        sentences.append(
            "A reference only approximates the best possible error, and can be beaten."
        )
    said = opening(findings)
    return [one for one in dict.fromkeys(sentences) if one not in said]


def _stories(findings: Findings) -> list[str]:
    return [sweep.story for sweep in find_sweeps(findings) if sweep.story]


def _contests(rankings: list[Ranking], scenarios: int) -> str:
    names: dict[str, list[str]] = defaultdict(list)
    for ranking in rankings:
        if found := contest(ranking):
            outcome: str = found.ahead.kind if found.outcome == "clear" else found.outcome
            names[outcome].append(ranking.scenario.name)
    words = {
        "network": "a network is clearly better in",
        "classical": "a classical method is clearly better in",
        "equivalent": f"the two are {WITHIN} of each other in",
        "undecided": "there is too little data to tell in",
    }
    parts = []
    for outcome, clause in words.items():
        if where := names.get(outcome):
            few = outcome in ("network", "classical") and len(where) <= 2
            parts.append(f"{clause} {len(where)}" + (f" ({listing(where)})" if few else ""))
    if not parts:
        return ""
    met = sum(map(len, names.values()))
    where_met = (
        count(met, "scenario") if met == scenarios else f"{met} of the {scenarios} scenarios"
    )
    rivals = "Neural networks were compared with classical methods that also have to learn"
    return f"{rivals}, in {where_met}: {listing(parts)}."


def _most_often_first(rankings: list[Ranking]) -> str:
    league = next(one for one in LEAGUES if any(ranking.league(one) for ranking in rankings))
    firsts = Counter(members[0].label for r in rankings if (members := r.league(league)))
    ((_, times),) = firsts.most_common(1)
    labels = sorted(label for label, wins in firsts.items() if wins == times)
    verb = "each have" if labels[1:] else "has"
    all_alike = all(one.league == league for ranking in rankings for one in ranking.ranked)
    among = "" if all_alike else f" {WHO[league]}"
    if league == "learns" and any(ranking.league("learns_from_states") for ranking in rankings):
        among = " of the methods that learn without true states"
    where = f"{times} of {count(firsts.total(), 'scenario')}"
    return f"{listing(labels)} {verb} the lowest error{among} in {where}."


def _distances(rankings: list[Ranking]) -> str:
    """How near the floor each kind of method comes, in the scenario where it does worst."""
    measured = [ranking for ranking in rankings if ranking.yardstick and ranking.floor_mse]
    bests: dict[str, list[RankedMethod]] = defaultdict(list)
    for ranking in measured:
        learners = [one for one in ranking.ranked if one.league != "knows_parameters"]
        for kind in ("network", "classical"):
            bests[kind] += [one for one in learners if one.kind == kind][:1]
    parts: list[str] = []
    for kind, noun in (("network", "network"), ("classical", "classical method that has to learn")):
        if found := bests[kind]:
            states = any(one.league == "learns_from_states" for one in found)
            handed = " (counting those given true states)" if states else ""
            excess = max(one.excess for one in found)
            whose, base = ("that", "it") if parts else ("the error", BEST)
            parts.append(f"{whose} of the best {noun}{handed} is {against(excess, base)}")
    if not parts:
        return ""
    sentence = f"At worst, {', and '.join(parts)}."
    exact = all(ranking.yardstick == "floor" for ranking in measured)
    return sentence if exact else sentence.replace(BEST, "the floor or reference", 1)


def _trivial(rankings: list[Ranking]) -> str:
    if not (names := [ranking.scenario.name for ranking in rankings if ranking.trivial]):
        return ""
    return (
        f"In {count(len(names), 'scenario')} the task separates nothing, since even a constant is "
        f"near {BEST}."
    )


def _trivial_tasks(rankings: list[Ranking]) -> Iterator[str]:
    groups = defaultdict(list)
    for ranking in rankings:
        if ranking.trivial:
            groups[ranking.question].append(ranking)
    for question, group in groups.items():
        furthest = max(group, key=lambda ranking: ranking.constant_excess)
        distance = against(furthest.constant_excess, f"the {furthest.yardstick}")
        yield (
            f"{question.doing} separates nothing in {listing(one.scenario.name for one in group)}: "
            f"a constant, the mean, is {'at worst ' if group[1:] else ''}{distance}."
        )


def _ties(rankings: list[Ranking]) -> Iterator[str]:
    ties = [one for ranking in rankings if not ranking.scenario.data for one in ranking.tops]
    equivalent = [one for one in ties if one.tie == "equivalent"]
    undecided = [one for one in ties if one.tie == "undecided"]
    if equivalent:
        share = f"{len(equivalent)} of the {count(len(equivalent) + len(undecided), 'tie')}"
        yield f"There is a real equivalence, {WITHIN}, in {share}."
    if undecided:
        measured = [one.gap.replicates_needed for one in undecided if not math.isnan(one.gap.low)]
        remedy = settling(measured) if len(measured) == len(undecided) else ""
        yield f"There is too little data to decide {count(len(undecided), 'tie')}{remedy}."


def _limits(findings: Findings) -> Iterator[str]:
    for result in findings.singles:
        if result.floor_failure:
            reason = without_folders(result.floor_failure)
            yield f"The floor of {result.scenario.name} is missing: {reason}."
    for ranking in findings.headlines:
        if ranking.scenario.data:
            yield "A data file has no floor: the best possible error is unknown."
            yield from series.limits(ranking)
        elif ranking.replicates == 1:
            yield "With one replicate, the verdicts cover this series only."
            yield from series.unmeasured_luck(ranking)
        elif ranking.replicates == 2:
            yield "Two replicates separate only large differences; three or more do far better."
