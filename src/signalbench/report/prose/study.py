"""Sentences about a whole study of simulated scenarios."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from signalbench.evaluation.contests import Contest, best_of_sides, contests
from signalbench.evaluation.findings import Findings
from signalbench.evaluation.ranking import LEAGUES, RankedMethod, Ranking
from signalbench.report.prose import rankings as about_one
from signalbench.report.prose import series
from signalbench.report.prose.rankings import NOUNS, WEAKNESSES, WHO, WITHIN, given, settling
from signalbench.report.sweeps import find_sweeps
from signalbench.report.text import against, count, listing, without_folders

BEST = "the best possible"
CONTESTS = 10  # the most that are put in words; a table has them all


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
            *[about_one.about_contest(ranking, one) for one in contests(ranking) if one.level][:1],
            *about_one.rivals(ranking, first),
        ]
    else:
        level = [*_contests(rankings, level=True)]
        sentences = [
            *(level[:2] or [_most_often_first(rankings)]),
            *_stories(findings)[:1],
            *level,
            *_distances(rankings),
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
        met = [*_contests(rankings, level=True), *_contests(rankings, level=False)]
        sentences = [*met[:CONTESTS], *_distances(rankings), *sentences, *_ties(rankings)]
    sentences += [*about_one.warnings(rankings), *_limits(findings)]
    if any(ranking.yardstick == "reference" for ranking in every):
        sentences.append(
            "A reference only approximates the best possible error, and can be beaten."
        )
    said = opening(findings)
    return [one for one in dict.fromkeys(sentences) if one not in said]


def _stories(findings: Findings) -> list[str]:
    return [sweep.story for sweep in find_sweeps(findings) if sweep.story]


def _contests(rankings: list[Ranking], level: bool) -> Iterator[str]:
    """A sentence for each outcome that scenarios share: serious, decided and common ones first."""
    groups: dict[tuple[str, ...], dict[Ranking, Contest]] = defaultdict(dict)
    for ranking in rankings:
        for found in (one for one in contests(ranking) if one.level == level):
            sides = [found.ahead.side, found.behind.side]
            order = sides if found.outcome == "clear" else sorted(sides)
            groups[found.weakness, given(found), found.outcome, *order][ranking] = found
    for (weakness, opening, outcome, *sides_met), group in sorted(
        groups.items(), key=lambda item: (bool(item[0][0]), "undecided" in item[0], -len(item[1]))
    ):
        methods = [one for found in group.values() for one in (found.ahead, found.behind)]
        first, second = (
            f"the best {NOUNS[side]} ({listing(one.label for one in methods if one.side == side)})"
            for side in sides_met
        )
        claim = {
            "clear": f"{first} is clearly better than {second}",
            "equivalent": f"{first} is {WITHIN} of {second}",
            "undecided": f"there is too little data to tell {first} from {second}",
        }[outcome]
        where = f"{count(len(group), 'scenario')} ({listing(one.scenario.name for one in group)})"
        but = f", but that side has no serious entry: {WEAKNESSES[weakness]}" if weakness else ""
        yield f"{opening}, {claim} in {where}{but}."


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


def _distances(rankings: list[Ranking]) -> Iterator[str]:
    """How near the floor each side comes without true states, where it does worst."""
    bests: dict[str, dict[Ranking, RankedMethod]] = defaultdict(dict)
    for ranking in (one for one in rankings if one.yardstick and one.floor_mse):
        for side, one in best_of_sides(ranking.league("learns")).items():
            bests[side][ranking] = one
    for side, found in sorted(bests.items()):
        ranking, one = max(found.items(), key=lambda item: item[1].excess)
        distance = against(one.excess, BEST if ranking.yardstick == "floor" else "the reference")
        yield (
            f"At worst, the error of the best {NOUNS[side]} that learns without true states is "
            f"{distance} ({one.label} in {ranking.scenario.name})."
        )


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
            yield "With one replicate, the verdicts and intervals cover this series only."
            yield from series.unmeasured_luck(ranking)
        elif ranking.replicates == 2:
            yield "Two replicates separate only large differences; three or more do far better."
