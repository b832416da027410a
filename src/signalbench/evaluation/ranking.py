"""Ranking the methods of one scenario on each question, over its replicates."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from signalbench.core.arrays import Array
from signalbench.evaluation import statistics
from signalbench.evaluation.direction import Confusion
from signalbench.evaluation.scoring import Question, Score, Status
from signalbench.study.contenders import Contender
from signalbench.study.scenarios import Scenario

League = Literal["learns", "knows_parameters"]
LEAGUES: tuple[League, ...] = get_args(League)


@dataclass(eq=False)
class Standing:
    """One contender's scores on one question, a score for each replicate, and how it placed."""

    scores: list[Score]
    rank: int | None = None
    verdict: Literal["best", "tied", "worse", "failed"] = "failed"
    interval: tuple[float, float] = (math.nan, math.nan)  # of the excess
    gap: float = math.nan  # its MSE over that of its league's first, less 1
    gap_interval: tuple[float, float] = (math.nan, math.nan)
    beats_previous_value: Literal["yes", "unclear", "no", ""] = ""
    tried: int = 1  # settings that competed under its label

    @property
    def contender(self) -> Contender:
        return self.scores[0].cell.contender

    @property
    def label(self) -> str:
        return self.contender.label

    @cached_property
    def point(self) -> dict[str, str]:
        """The settings that tell it from others with its label."""
        settings = self.contender.settings
        return {key: setting_text(settings.get(key)) for key in self.contender.swept}

    @property
    def name(self) -> str:
        point = ", ".join(f"{key}={value}" for key, value in self.point.items())
        return f"{self.label} ({point})" if point else self.label

    @property
    def league(self) -> League:
        return "knows_parameters" if self.contender.method.knows == "parameters" else "learns"

    @property
    def is_network(self) -> bool:
        return self.contender.method.family == "network"

    @property
    def is_previous_value(self) -> bool:
        return self.contender.method_name == "previous_value"

    @cached_property
    def status(self) -> Status:
        if self.count("failed"):
            return "failed"
        return "unreliable" if self.count("unreliable") else "ok"

    @property
    def reason(self) -> str:
        if self.status == "ok":
            return ""
        first = next(score.reason for score in self.scores if score.status == self.status)
        share = f"{self.count(self.status)} of {len(self.scores)}"
        return f"{self.status} in {share} replicates: {first}"

    def count(self, status: Status) -> int:
        return sum(score.status == status for score in self.scores)

    def mean(self, measure: str) -> float:
        """Over all replicates. One failure makes it NaN: survivors would flatter the method."""
        return sum(getattr(score, measure) for score in self.scores) / len(self.scores)

    @cached_property
    def mse(self) -> float:
        return self.mean("mse")

    @cached_property
    def floor_mse(self) -> float:
        return self.mean("floor_mse")

    @property
    def excess(self) -> float:
        return self.mse / self.floor_mse - 1 if self.floor_mse > 0 else math.nan

    @property
    def confusion(self) -> Confusion | None:
        """Over all the rolling origins of a file, if any move could be scored."""
        parts = [score.confusion for score in self.scores if score.confusion is not None]
        return np.sum(parts, axis=0) if self.rank and np.any(parts) else None

    def errors(self) -> statistics.Errors:
        rows = [score.rows for score in self.scores]
        # The rolling origins of a file are stretches of one series, not independent replicates.
        one_series = self.scores[0].cell.scenario.data is not None

        def joined(parts: list[Array | None]) -> Array | None:
            known = [part for part in parts if part is not None]
            if len(known) < len(parts):
                return None
            return np.concatenate(known)[None] if one_series else np.stack(known)

        squared = joined([score.squared for score in self.scores])
        assert squared is not None
        return statistics.Errors(
            squared=squared,
            rows=sum(rows) if one_series else rows[0],
            floor=joined([score.floor.squared if score.floor else None for score in self.scores]),
            distance=joined([score.distance for score in self.scores]),
        )


@dataclass(frozen=True, eq=False)
class Ranking:
    """All the contenders for one question in one scenario, by MSE, with the failed ones last."""

    scenario: Scenario
    question: Question
    standings: list[Standing]

    @cached_property
    def ranked(self) -> list[Standing]:
        return [one for one in self.standings if one.status != "failed"]

    @cached_property
    def tops(self) -> list[Standing]:
        """The first of each label, which has failed only if all of its settings did."""
        firsts: dict[str, Standing] = {}
        return [one for one in self.standings if firsts.setdefault(one.label, one) is one]

    @cached_property
    def leaders(self) -> list[Standing]:
        return [members[0] for league in LEAGUES if (members := self.league(league))]

    def shortlist(self, most: int) -> list[Standing]:
        """The ranked labels most worth showing: the leaders, a network and the baseline first."""
        tops = [one for one in self.tops if one.rank]
        network = [one for one in tops if one.is_network][:1]
        naive = [one for one in tops if one.is_previous_value][:1]
        chosen = list(dict.fromkeys([*self.leaders, *network, *naive, *tops]))[:most]
        return sorted(chosen, key=lambda one: one.rank or 0)

    def settings_of(self, label: str) -> list[Standing]:
        return [one for one in self.ranked if one.label == label]

    def league(self, league: League) -> list[Standing]:
        return [one for one in self.ranked if one.league == league]

    @cached_property
    def yardstick(self) -> Literal["floor", "reference", ""]:
        """What the excess is measured from: the best possible, an approximation, or nothing."""
        floors = [score.floor for score in self.standings[0].scores]
        if not all(floors):
            return ""
        return "floor" if all(floor and floor.exact for floor in floors) else "reference"

    @property
    def floor_mse(self) -> float:
        return self.standings[0].floor_mse


def setting_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def rank_scenario(scores: list[Score]) -> list[Ranking]:
    entries: dict[Question, dict[Contender, list[Score]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        entries[score.question][score.cell.contender].append(score)
    return [
        _rank(scores[0].cell.scenario, question, [Standing(s) for s in entries[question].values()])
        for question in sorted(entries, key=lambda question: question.order)
    ]


def _rank(scenario: Scenario, question: Question, standings: list[Standing]) -> Ranking:
    # Equal errors are ordered by name, so that the order of the study's entries plays no part.
    standings.sort(key=lambda one: (math.inf if one.status == "failed" else one.mse, one.name))
    ranking = Ranking(scenario, question, standings)
    tried = Counter(one.label for one in standings)
    errors = {one: one.errors() for one in ranking.ranked}
    for one in standings:
        one.tried = tried[one.label]
    for place, one in enumerate(ranking.ranked, 1):
        one.rank = place
        one.interval = statistics.excess_interval(errors[one]) or one.interval
    for league in LEAGUES:
        members = ranking.league(league)
        beaten = statistics.worse([errors[one] for one in members], [one.label for one in members])
        for one, is_worse in zip(members, beaten, strict=True):
            one.verdict = "worse" if is_worse else "tied"
            if one is not members[0] and members[0].mse > 0:
                one.gap = one.mse / members[0].mse - 1
                interval = statistics.gap_interval(errors[one], errors[members[0]])
                one.gap_interval = interval or one.gap_interval
        if members and (not scenario.data or _stands_out(members)):
            members[0].verdict = "best"
    _compare_with_previous_value(ranking, errors)
    return ranking


def _stands_out(members: list[Standing]) -> bool:
    """Whether a data file has a winner: a network that beats every classical method, or the
    reverse. Where all are of one kind, the first must beat every other label."""
    first, *rest = members
    other_kind = [one for one in rest if one.is_network != first.is_network]
    other_labels = [one for one in rest if one.label != first.label]
    return all(one.verdict == "worse" for one in other_kind or other_labels or rest)


def _compare_with_previous_value(
    ranking: Ranking, errors: dict[Standing, statistics.Errors]
) -> None:
    naive = next((one for one in ranking.ranked if one.is_previous_value), None)
    if naive is None:
        return
    for one in ranking.league("learns"):
        if one.mse * (1 + statistics.ROUNDING) >= naive.mse:
            one.beats_previous_value = "" if one is naive else "no"
        else:
            clear = statistics.beats(errors[one], errors[naive], among=one.tried)
            one.beats_previous_value = "yes" if clear else "unclear"
