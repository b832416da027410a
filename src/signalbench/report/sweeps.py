"""Scenarios that differ in one number, such as the length of training, taken as a sequence."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

from signalbench.evaluation.findings import Findings
from signalbench.evaluation.ranking import Ranking, setting_text
from signalbench.evaluation.shortfall import beats
from signalbench.report.text import listing

FEWEST_POINTS = 3


@dataclass(frozen=True)
class Sweep:
    name: str  # the family of scenarios, with the values that are held fixed
    key: str
    values: list[float]  # rising
    rankings: list[Ranking]  # the headline one at each value

    @cached_property
    def story(self) -> str:
        """Where the winner flips: two learners have each been shown to beat the other."""
        learners = [
            one for one in self.rankings[-1].shortlist(6) if one.league != "knows_parameters"
        ]
        pairs = [(a.label, b.label) for a, b in combinations(learners, 2) if a.league == b.league]
        flips = [
            f"{new} overtakes {old} between {start:,} and {end:,}"
            for pair in pairs
            for (start, old), (end, new) in pairwise(self._wins(pair))
            if new != old
        ]
        if not flips:
            return ""
        return f"In {self.name}, the order flips with {self.key}: {listing(flips)}."

    def _wins(self, pair: tuple[str, str]) -> Iterator[tuple[float, str]]:
        for value, ranking in zip(self.values, self.rankings, strict=True):
            both = [one for one in ranking.tops if one.rank and one.label in pair]
            if len(both) == 2:
                first, second = both
                among = first.tried * len(self.values)
                if beats(ranking.errors(first), ranking.errors(second), among):
                    yield value, first.label


def find_sweeps(findings: Findings) -> list[Sweep]:
    lines: dict[tuple[object, ...], dict[float, Ranking]] = defaultdict(dict)
    for ranking in findings.headlines:
        scenario = ranking.scenario
        for key, value in scenario.swept.items():
            if type(value) in (int, float) and ranking.ranked:
                fixed = (f"{k}={setting_text(v)}" for k, v in scenario.swept.items() if k != key)
                lines[" ".join([scenario.family, *fixed]), key, ranking.question][value] = ranking
    return [
        Sweep(str(name), str(key), sorted(points), [points[value] for value in sorted(points)])
        for (name, key, _), points in lines.items()
        if len(points) >= FEWEST_POINTS
    ]
