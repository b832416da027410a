"""Ranking the methods of one scenario on each question, over its replicates."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from signalbench.core.arrays import Array
from signalbench.evaluation.direction import Confusion
from signalbench.evaluation.excess import excess_interval
from signalbench.evaluation.scoring import Question, Score, Status, gerund
from signalbench.evaluation.shortfall import ROUNDING, Gap, beat_each, gaps
from signalbench.measures.metrics import METRICS, squared_error
from signalbench.measures.statistics import Errors, SeedLuck
from signalbench.methods.bases.method import Knows, Side
from signalbench.study import identity
from signalbench.study.contenders import Contender
from signalbench.study.reseeding import depends_on_seed
from signalbench.study.scenarios import Scenario

League = Literal["learns", "learns_from_states", "knows_parameters"]
LEAGUES: tuple[League, ...] = get_args(League)
NETWORK_LIBRARIES = {"torch", "jax", "flax", "tensorflow", "keras"}
TRIVIAL = 0.02  # a task separates nothing if a constant is this near the floor


@dataclass(eq=False)
class RankedMethod:
    """One contender's scores on one question, a score for each replicate, and how it placed."""

    scores: list[Score]
    refits: list[Score] = field(default_factory=list)  # of the first replicate, with other seeds
    rank: int | None = None
    verdict: Literal["best", "tied", "worse", "failed"] = "failed"
    excess_interval: tuple[float, float] = (math.nan, math.nan)
    gap: Gap = field(default_factory=Gap)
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
        return point_of(self.contender)

    @cached_property
    def name(self) -> str:
        return name_of(self.contender)

    @cached_property
    def knows(self) -> Knows:
        return self.contender.method.knows

    @cached_property
    def league(self) -> League:
        if self.knows == "parameters":
            return "knows_parameters"
        data = self.scores[0].cell.scenario.data  # all its methods calibrate on its true states
        scored = data and self.scores[0].question.target == "state"
        return "learns_from_states" if scored or "states" in self.knows else "learns"

    @property
    def side(self) -> Side | Literal["ensemble"]:
        """An ensemble has members of any side. A plug-in that trains a network is not classical."""
        method = self.contender.method
        _, libraries = identity.method_dependencies(type(method))
        if method.family == "custom" and libraries & NETWORK_LIBRARIES:
            return "hybrid" if method.needs.model else "network"
        return "ensemble" if method.family == "ensemble" else method.side

    @property
    def is_previous_value(self) -> bool:
        return self.contender.method_name == "previous_value"

    @property
    def tie(self) -> Literal["equivalent", "undecided", ""]:
        """Why it is tied with its league's first."""
        if self.verdict != "tied" or math.isnan(self.gap.value):
            return ""
        return "equivalent" if self.gap.equivalent else "undecided"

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
        if measure not in METRICS:
            return sum(getattr(score, measure) for score in self.scores) / len(self.scores)
        power = 2 if METRICS[measure].root else 1
        total = sum(w * s.metrics[measure] ** power for w, s in self._weighted)
        return (total / len(self.scores)) ** (1 / power)

    @cached_property
    def _weighted(self) -> list[tuple[float, Score]]:
        """Folds of recordings count by their rows, and other replicates alike."""
        data, rows = self.scores[0].cell.scenario.data, [score.rows for score in self.scores]
        pooled = data and data.folds and sum(rows)
        return [(one.rows * len(rows) / sum(rows) if pooled else 1, one) for one in self.scores]

    @cached_property
    def mse(self) -> float:
        return self.mean("mse")

    @cached_property
    def loss(self) -> float:
        """The mean of what it is ranked by, before any square root."""
        if self.status == "failed":
            return math.nan
        return sum(w * float(score.loss.sum()) for w, score in self._weighted) / len(self.scores)

    @cached_property
    def floor_mse(self) -> float:
        return self.mean("floor_mse")

    @property
    def excess(self) -> float:
        return self.mse / self.floor_mse - 1 if self.floor_mse > 0 else math.nan

    @cached_property
    def confusion(self) -> Confusion | None:
        """Over all the rolling origins of a file, if any move could be scored."""
        parts = [score.confusion for score in self.scores if score.confusion is not None]
        counts = sum(parts, np.zeros((3, 3), np.int64))
        return counts if self.rank and counts.any() else None

    def errors(self, squared: bool = False) -> Errors:
        """What it is ranked by; or its squared errors, with those of the floor."""
        first = self.scores[0]
        # The rolling origins of a file are stretches of one series, not independent replicates.
        one_series = first.cell.scenario.data is not None

        def joined(parts: list[Array | None]) -> Array | None:
            known = [part for part in parts if part is not None]
            if len(known) < len(parts):
                return None
            return np.concatenate(known)[None] if one_series else np.stack(known)

        def avoidable(score: Score) -> float:
            if not squared:
                return float(score.loss.sum())
            return float((score.squared if score.distance is None else score.distance).sum())

        loss = joined([w * (one.squared if squared else one.loss) for w, one in self._weighted])
        assert loss is not None
        rows = sum(score.rows for score in self.scores) if one_series else first.rows
        overlap = max(first.question.task.horizon, 1)
        errors = Errors(loss, rows, independent=first.by_sequence, overlap=overlap)
        if len(self.scores) == 1 and self.contender.method.learns:
            errors = replace(errors, trained_on=first.cell.replicate.steps[0])
        if squared:
            floor = joined([score.floor.squared if score.floor else None for score in self.scores])
            distance = joined([score.distance for score in self.scores])
            error = float(np.mean([one.floor.error if one.floor else 0 for one in self.scores]))
            errors = replace(errors, floor=floor, distance=distance, floor_error=error)
        if len(loss) == 1 and depends_on_seed(self.contender.method):
            origins = np.array([avoidable(score) for score in self.scores]) + np.finfo(float).tiny
            fits = [avoidable(one) for one in (first, *self.refits) if one.status != "failed"]
            errors = replace(errors, luck=SeedLuck(tuple(fits), tuple(origins / origins.sum())))
        return errors


@dataclass(frozen=True, eq=False)
class Ranking:
    """All the contenders for one question in one scenario, best first, with the failed last."""

    scenario: Scenario
    question: Question
    methods: list[RankedMethod]
    metric: str  # that they are ranked by

    @cached_property
    def ranked(self) -> list[RankedMethod]:
        return [one for one in self.methods if one.status != "failed"]

    @cached_property
    def tops(self) -> list[RankedMethod]:
        """The first of each label, which has failed only if all of its settings did."""
        firsts: dict[str, RankedMethod] = {}
        return [one for one in self.methods if firsts.setdefault(one.label, one) is one]

    @cached_property
    def leaders(self) -> list[RankedMethod]:
        return [members[0] for league in LEAGUES if (members := self.league(league))]

    def shortlist(self, most: int) -> list[RankedMethod]:
        """The ranked labels most worth showing: the leaders, a network and the baseline first."""
        tops = [one for one in self.tops if one.rank]
        network = [one for one in tops if one.side == "network"][:1]
        naive = [one for one in tops if one.is_previous_value][:1]
        chosen = list(dict.fromkeys([*self.leaders, *network, *naive, *tops]))[:most]
        return sorted(chosen, key=lambda one: one.rank or 0)

    def settings_of(self, label: str) -> list[RankedMethod]:
        return [one for one in self.ranked if one.label == label]

    def league(self, league: League) -> list[RankedMethod]:
        return [one for one in self.ranked if one.league == league]

    def errors(self, one: RankedMethod) -> Errors:
        """What its verdict rests on. A floor sharpens comparisons of squared errors only."""
        return one.errors(squared=self.by_squares and not self.scenario.data)

    def score(self, one: RankedMethod) -> float:
        """The number that it is ranked by."""
        return one.loss**self.power

    @property
    def power(self) -> float:
        return 0.5 if METRICS[self.metric].root else 1

    @property
    def by_squares(self) -> bool:
        return METRICS[self.metric].values is squared_error

    @property
    def scaled(self) -> bool:
        """Whether each of a file's columns is measured against its naive forecast or its spread."""
        data = self.scenario.data
        if not data or METRICS[self.metric].scale_free:
            return False
        return len(data.states if self.question.target == "state" else data.column) > 1

    @property
    def title(self) -> str:
        """Of what it is ranked by."""
        title = METRICS[self.metric].title
        return f"scaled {title}" if self.scaled else title

    @property
    def asked(self) -> str:
        """Its question; in a file, by the columns' names: "predict sales 1 step ahead"."""
        target, data = self.question.target, self.scenario.data
        if data is None:
            return str(self.question)
        names = data.states if target == "state" else data.column
        every = "the states" if target == "state" else "every column"
        return str(self.question).replace(
            f"the {target}", " and ".join(names) if len(names) < 3 else every
        )

    @property
    def doing(self) -> str:
        return gerund(self.asked)

    @property
    def replicates(self) -> int:
        return len(self.methods[0].scores)

    @cached_property
    def yardstick(self) -> Literal["floor", "reference", ""]:
        """What the excess is measured from: the best possible, an approximation, or nothing."""
        floors = [score.floor for score in self.methods[0].scores]
        if not all(floors):
            return ""
        return "floor" if all(floor and floor.exact for floor in floors) else "reference"

    @property
    def floor_mse(self) -> float:
        return self.methods[0].floor_mse

    @cached_property
    def constant_excess(self) -> float:
        """The excess of `mean`; in a study without it, that of the training mean."""
        if not self.floor_mse > 0:
            return math.nan
        if own := [one for one in self.ranked if one.contender.method_name == "mean"]:
            return own[0].excess
        constant = [one.floor.constant_mse for one in self.methods[0].scores if one.floor]
        return float(np.mean(constant)) / self.floor_mse - 1

    @property
    def trivial(self) -> bool:
        """Whether a constant is so near the floor that the question separates nothing."""
        excess = self.constant_excess
        return (excess if self.yardstick == "floor" else abs(excess)) < TRIVIAL


def setting_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def point_of(contender: Contender) -> dict[str, str]:
    """The settings that tell it from others with its label."""
    return {key: setting_text(contender.settings.get(key)) for key in contender.swept}


def name_of(contender: Contender) -> str:
    point = ", ".join(f"{key}={value}" for key, value in point_of(contender).items())
    return f"{contender.label} ({point})" if point else contender.label


def rank_scenario(scores: list[Score], refits: Iterable[Score], metric: str) -> list[Ranking]:
    """A ranking for each question. `refits` are the scores of networks under other seeds."""
    entries: dict[Question, dict[Contender, RankedMethod]] = defaultdict(dict)
    for score in scores:
        methods = entries[score.question]
        methods.setdefault(score.cell.contender, RankedMethod([])).scores.append(score)
    for score in refits:
        entries[score.question][score.cell.contender].refits.append(score)
    return [
        rank(scores[0].cell.scenario, question, list(entries[question].values()), metric)
        for question in sorted(entries, key=lambda question: question.order)
    ]


def rank(
    scenario: Scenario, question: Question, methods: list[RankedMethod], metric: str
) -> Ranking:
    # Equal errors are ordered by name, so that the order of the study's entries plays no part.
    methods.sort(key=lambda one: (math.inf if one.status == "failed" else one.loss, one.name))
    ranking = Ranking(scenario, question, methods, metric)
    tried = Counter(one.label for one in methods)
    for one in methods:
        one.tried = tried[one.label]
    for place, one in enumerate(ranking.ranked, 1):
        one.rank = place
        if ranking.yardstick:
            one.excess_interval = excess_interval(one.errors(squared=True)) or one.excess_interval
    errors = {one: ranking.errors(one) for one in ranking.ranked}
    for members in filter(None, map(ranking.league, LEAGUES)):
        labels = [one.label for one in members]
        found = gaps([errors[one] for one in members], labels, ranking.power)
        for one, gap in zip(members, found, strict=True):
            one.gap, one.verdict = gap, "worse" if gap.worse else "tied"
        if not scenario.data or _stands_out(members):
            members[0].verdict = "best"
    _compare_with_previous_value(ranking, errors)
    return ranking


def _stands_out(members: list[RankedMethod]) -> bool:
    """Whether a data file's first method beats every one of the other sides.

    An ensemble, or the first of a league with one side, must beat every other label.
    """
    first, *rest = members
    other_sides = [one for one in rest if one.side not in (first.side, "ensemble")]
    other_labels = [one for one in rest if one.label != first.label]
    return all(one.verdict == "worse" for one in other_sides or other_labels or rest)


def _compare_with_previous_value(ranking: Ranking, errors: Mapping[RankedMethod, Errors]) -> None:
    naive = next((one for one in ranking.ranked if one.is_previous_value), None)
    if naive is None:
        return
    learners = [one for one in ranking.ranked if one.league != "knows_parameters"]
    ahead = [one for one in learners if one.loss * (1 + ROUNDING) < naive.loss]
    for one in learners:
        one.beats_previous_value = "" if one is naive else "no"
    clear = beat_each([errors[one] for one in ahead], errors[naive], [one.tried for one in ahead])
    for one, is_clear in zip(ahead, clear, strict=True):
        one.beats_previous_value = "yes" if is_clear else "unclear"
