"""A study, scored and ranked: everything that the tables, figures and page are made from."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from signalbench.core.arrays import Array
from signalbench.evaluation.forecasts import Forecast
from signalbench.evaluation.ranking import Ranking, rank_scenario
from signalbench.evaluation.scoring import Marker, Question, Score, Status
from signalbench.execution.results import Results
from signalbench.study.plan import Cell
from signalbench.study.scenarios import Scenario


@dataclass(frozen=True, eq=False)
class Chapter:
    """The findings in one scenario."""

    scenario: Scenario
    scores: list[Score]  # by replicate, then contender, then question
    rankings: list[Ranking]
    floor_failure: str  # why a simulated scenario has no floor
    bands: dict[int, Array]  # of a file, by horizon: the largest change that counts as staying

    @cached_property
    def headline(self) -> Ranking:
        """The question that most methods answer; for a file with true states, filtering them."""

        def interest(ranking: Ranking) -> tuple[bool, bool, int]:
            asked_for = bool(self.scenario.data) and ranking.question.task.kind == "filter"
            return bool(ranking.ranked), asked_for, len(ranking.tops)

        return max(self.rankings, key=interest)

    @property
    def replicates(self) -> int:
        return len(self.headline.standings[0].scores)


@dataclass(frozen=True)
class Trouble:
    """The cells of one label that failed, or that are unreliable."""

    status: Status
    label: str
    scores: list[Score]  # one for each cell


@dataclass(frozen=True, eq=False)
class Findings:
    results: Results
    chapters: list[Chapter]
    forecasts: dict[Scenario, Forecast] = field(default_factory=dict)  # of the stored winners

    @cached_property
    def by_question(self) -> dict[Question, list[Ranking]]:
        rankings = defaultdict(list)
        for chapter in self.chapters:
            for ranking in chapter.rankings:
                rankings[ranking.question].append(ranking)
        return dict(sorted(rankings.items(), key=lambda item: item[0].order))

    @cached_property
    def troubles(self) -> list[Trouble]:
        """Failures first."""
        cells: dict[tuple[Status, str], dict[Cell, Score]] = defaultdict(dict)
        for chapter in self.chapters:
            for score in chapter.scores:
                if score.status != "ok":
                    cells[score.status, score.cell.contender.label].setdefault(score.cell, score)
        return [Trouble(*key, list(cells[key].values())) for key in sorted(cells)]


def find(results: Results) -> Findings:
    """Score and rank a study. Only one cell's estimates are in memory at a time."""
    scenarios = groupby(results.plan.cells, lambda cell: cell.scenario)
    return Findings(results, [_chapter(results, list(cells)) for _, cells in scenarios])


def _chapter(results: Results, cells: list[Cell]) -> Chapter:
    scenario, bands = cells[0].scenario, {}
    if scenario.data:
        training = results.split(cells[0].replicate).training.observations
        bands = {h: scenario.data.band(training, h) for h in results.plan.study.horizons}
    scores: list[Score] = []
    floor_failure = ""
    for _, members in groupby(cells, lambda cell: cell.replicate):
        peers = list(members)
        marker = Marker(results, peers, bands)
        floor_failure = floor_failure or marker.floor_failure
        scores += (score for cell in peers for score in marker.scores(cell))
    return Chapter(scenario, scores, rank_scenario(scores), floor_failure, bands)
