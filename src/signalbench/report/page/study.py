"""The page of a study with simulated scenarios: the answer, the map, the rankings, then detail."""

from collections.abc import Iterator

from signalbench.evaluation.findings import Findings, ScenarioResult
from signalbench.evaluation.ranking import Ranking
from signalbench.report import tables, text
from signalbench.report.figures.gallery import SCENARIOS, Picture
from signalbench.report.page import files, shared
from signalbench.report.page.blocks import (
    Block,
    Fold,
    Page,
    Section,
    bullets,
    folded,
    paragraph,
    titled,
)
from signalbench.report.prose import rankings, study

TERMS = {
    "Task": "An estimate of a row sees the rows before it (predict), those up to it (filter) or "
    "all rows (smooth). Methods are compared within one task and target only.",
    "Knows": "What a method was handed: the true parameters; the model's form, with parameters "
    "learned or assumed; the true states of the training series; both of those; or training "
    "observations alone. Verdicts compare only methods of one league: those given the parameters, "
    "those given true states, and the rest.",
    "MSE, CMSE": "The mean squared error over scored rows, and the sum of the MSEs of consecutive "
    "blocks of 100 rows.",
    "Floor, excess": "The error of the best possible estimator on the same rows, and how far a "
    "method's MSE lies above it. On a finite series a method can dip below the floor by luck.",
    "Verdict": f"best has the lowest error of its league. {shared.VERDICT}",
    "Unreliable": "A filter lost the signal, its weights collapsed, or chains did not mix. The "
    "numbers are shown, but should not be trusted.",
    "NEES": "The squared error in units of the stated covariance. It is near the number of "
    "components if the stated spread is right.",
}


def study_page(findings: Findings, pictures: list[Picture]) -> Page:
    answer = paragraph(study.opening(findings))
    answer += shared.alert(findings)
    overall = [picture for picture in pictures if picture.about is None]
    headlines = findings.headlines[: len(findings.panels) + SCENARIOS]
    folds: list[Block] = [
        Fold(one.scenario.name, list(shared.ranking_table(one)), _aside(one), one is headlines[0])
        for one in headlines
    ]
    detail = folded("Figures of the whole study", overall[1:])
    for panel in findings.panels:
        detail += folded(panel.name, files.file_blocks(findings, panel, pictures))
    for result in findings.singles[:SCENARIOS]:
        blocks = list(_detail(findings, result, pictures))
        data = result.scenario.data
        noun = "replicate" if not data else "fold" if data.folds else "rolling origin"
        aside = text.count(result.replicates, noun)
        detail.append(Fold(result.scenario.name, blocks, aside, len(findings.scenarios) == 1))
    contests = titled(tables.contests(headlines)) if headlines[1:] else []
    sections = [
        Section("rankings", "CMSE rankings", folds),
        Section("notes", "Worth knowing", [*bullets(study.notes(findings)), *contests]),
        Section("detail", "Detail", detail),
        *shared.closing(findings, TERMS),
    ]
    title = findings.results.plan.study.name
    return Page(title, answer, [*overall[:1]], [one for one in sections if one.blocks])


def _aside(ranking: Ranking) -> str:
    if not ranking.ranked:
        return "every method failed"
    first = ranking.leaders[0]
    return f"{ranking.question}; first {rankings.WHO[first.league]}: {first.label}"


def _detail(findings: Findings, result: ScenarioResult, pictures: list[Picture]) -> Iterator[Block]:
    if result.scenario.data:
        yield from files.file_blocks(findings, result, pictures)
        return
    if headline := result.headline:
        yield from shared.ranking_detail(result, headline)
        most = shared.most_questions(findings)
        yield from shared.other_questions(result, result.rankings, headline, most)
    yield from shared.fitted_models(result)
    yield from (picture for picture in pictures if picture.about is result)
    if headline and (floor := headline.methods[0].scores[0].floor):
        error = f", within about {floor.error:.1%} of the best possible" * (floor.error >= 5e-4)
        yield from paragraph([f"The {headline.yardstick or 'floor'}: {floor.how}{error}."], "note")
