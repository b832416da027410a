"""Scenarios that differ in one number, such as the length of training, taken as a sequence."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from signalbench.report.findings import Findings
from signalbench.report.ranking import Ranking, Standing, setting_text
from signalbench.report.text import listing

FEWEST_POINTS = 3


@dataclass(frozen=True)
class Sweep:
    name: str  # the family of scenarios, with the values that are held fixed
    key: str
    values: list[float]  # rising
    rankings: list[Ranking]  # the headline one at each value

    @property
    def story(self) -> str:
        """Where the lead passes from one learner to another, if it does."""
        leads = [
            (value, members[0].label, _is_clear(members))
            for value, ranking in zip(self.values, self.rankings, strict=True)
            if (members := ranking.league("learns"))
        ]
        # A lead that never amounts to a verdict may be chance.
        if len({label for _, label, clear in leads if clear}) < 2:
            return ""
        spells = []
        for label, spell in groupby(leads, lambda lead: lead[1]):
            values = [f"{value:,}" for value, _, _ in spell]
            spells.append(f"{label} at {' to '.join(dict.fromkeys([values[0], values[-1]]))}")
        return f"In {self.name}, the winner flips with {self.key}: {listing(spells, 6)}."


def _is_clear(league: list[Standing]) -> bool:
    return all(one.verdict == "worse" for one in league if one.label != league[0].label)


def find_sweeps(findings: Findings) -> list[Sweep]:
    lines: dict[tuple[object, ...], dict[float, Ranking]] = defaultdict(dict)
    for chapter in findings.chapters:
        scenario, ranking = chapter.scenario, chapter.headline
        for key, value in scenario.swept.items():
            if type(value) in (int, float) and ranking.ranked:
                fixed = (f"{k}={setting_text(v)}" for k, v in scenario.swept.items() if k != key)
                lines[" ".join([scenario.family, *fixed]), key, ranking.question][value] = ranking
    return [
        Sweep(str(name), str(key), sorted(points), [points[value] for value in sorted(points)])
        for (name, key, _), points in lines.items()
        if len(points) >= FEWEST_POINTS
    ]
