"""A study, scored and ranked: everything that the tables, figures and page are made from."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from signalbench.core.arrays import Array
from signalbench.evaluation.forecasts import Forecast
from signalbench.evaluation.overall import rank_overall
from signalbench.evaluation.ranking import Ranking, rank_scenario
from signalbench.evaluation.reference import better_references, cell_measured_from, measured_from
from signalbench.evaluation.scoring import CellResult, Question, Score, Scorer, Status
from signalbench.execution.results import Results
from signalbench.study.plan import Cell
from signalbench.study.scenarios import Scenario


def headline_of(rankings: list[Ranking]) -> Ranking:
    """The question that most methods answer; for a file with true states, filtering them."""

    def interest(ranking: Ranking) -> tuple[bool, bool, int]:
        asked_for = bool(ranking.scenario.data) and ranking.question.task.kind == "filter"
        return bool(ranking.ranked), asked_for, len(ranking.tops)

    return max(rankings, key=interest)


@dataclass(frozen=True, eq=False)
class ScenarioResult:
    scenario: Scenario
    cells: list[CellResult]  # by replicate, then contender
    rankings: list[Ranking]  # none where models only estimate states that a file does not have
    floor_failure: str  # why a simulated scenario has no floor
    stay_bands: dict[int, Array]  # of a file, by horizon: the largest change that counts as none

    @cached_property
    def headline(self) -> Ranking | None:
        return headline_of(self.rankings) if self.rankings else None

    @property
    def replicates(self) -> int:
        return self.cells[-1].cell.replicate.number

    @property
    def last_cells(self) -> list[CellResult]:
        """Those of the last replicate that did not fail. In a file, they saw the most rows."""
        last = self.cells[-1].cell.replicate
        return [one for one in self.cells if one.cell.replicate is last and one.status != "failed"]


@dataclass(frozen=True, eq=False)
class Panel:
    """The many series of one file."""

    name: str
    series: list[ScenarioResult]
    rankings: list[Ranking]  # over all of them

    @cached_property
    def headline(self) -> Ranking | None:
        return headline_of(self.rankings) if self.rankings else None


@dataclass(frozen=True)
class FlaggedCells:
    """The cells of one label that failed, or that are unreliable."""

    status: Status
    label: str
    cells: list[CellResult]


@dataclass(frozen=True, eq=False)
class Findings:
    results: Results
    scenarios: list[ScenarioResult]
    panels: list[Panel]
    forecasts: dict[Scenario, Forecast] = field(default_factory=dict)  # of the stored winners

    @property
    def ranked_any(self) -> bool:
        """Whether any method gave a result."""
        return any(cell.status != "failed" for one in self.scenarios for cell in one.cells)

    @property
    def only_files(self) -> bool:
        return all(one.scenario.data for one in self.scenarios)

    @cached_property
    def singles(self) -> list[ScenarioResult]:
        """The scenarios that are not one of a file's many series."""
        return [one for one in self.scenarios if one.scenario.id is None]

    @cached_property
    def headlines(self) -> list[Ranking]:
        """One for each panel, and for each other scenario."""
        parts: list[Panel | ScenarioResult] = [*self.panels, *self.singles]
        return [one.headline for one in parts if one.headline]

    @cached_property
    def by_question(self) -> dict[Question, list[Ranking]]:
        """A panel stands for its series."""
        rankings = defaultdict(list)
        for group in [one.rankings for one in self.panels] + [one.rankings for one in self.singles]:
            for ranking in group:
                rankings[ranking.question].append(ranking)
        return dict(sorted(rankings.items(), key=lambda item: item[0].order))

    @cached_property
    def flagged(self) -> list[FlaggedCells]:
        """Failures first."""
        cells: dict[tuple[Status, str], list[CellResult]] = defaultdict(list)
        for result in self.scenarios:
            for one in result.cells:
                if one.status != "ok":
                    cells[one.status, one.cell.contender.label].append(one)
        return [FlaggedCells(*key, cells[key]) for key in sorted(cells)]


def find(results: Results) -> Findings:
    """Score and rank a study. Only one cell's estimates are in memory at a time."""
    by_scenario = groupby(results.plan.cells, lambda cell: cell.scenario)
    scenarios = [_scenario_result(results, list(cells)) for _, cells in by_scenario]
    families = defaultdict(list)
    for one in scenarios:
        if one.scenario.id is not None:
            families[one.scenario.family].append(one)
    panels = [
        Panel(name, series, rank_overall([ranking for one in series for ranking in one.rankings]))
        for name, series in families.items()
    ]
    return Findings(results, scenarios, panels)


def _scenario_result(results: Results, cells: list[Cell]) -> ScenarioResult:
    plan, scenario, stay_bands = results.plan, cells[0].scenario, {}
    if scenario.data:
        training = results.split(cells[0].replicate).training
        stay_bands = {h: scenario.data.stay_band(training, h) for h in plan.study.horizons}
    scored: list[CellResult] = []
    refits: list[Score] = []
    floor_failure = ""
    for replicate, members in groupby(cells, lambda cell: cell.replicate):
        peers = list(members)
        scorer = Scorer(results, peers, stay_bands)
        floor_failure = floor_failure or scorer.floor_failure
        scored += map(scorer.score, peers)
        for cell in peers:
            for refit in plan.reseeded.get(cell.pairing, ()):
                if refit.replicate is replicate:
                    refits += scorer.score(refit).scores
    scores = [score for one in scored for score in one.scores]
    rankings = rank_scenario(scores, refits, plan.study.rank_by)
    if references := better_references(rankings):
        scored = [cell_measured_from(references, one) for one in scored]
        scores = [score for one in scored for score in one.scores]
        refits = [measured_from(references, score) for score in refits]
        rankings = rank_scenario(scores, refits, plan.study.rank_by)
    return ScenarioResult(scenario, scored, rankings, floor_failure, stay_bands)
