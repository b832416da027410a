"""The page's parts for recordings: the winner, its errors, and what was changed in the model."""

from collections.abc import Iterator

from signalbench.evaluation.findings import Findings, ScenarioResult
from signalbench.evaluation.selection import select
from signalbench.evaluation.winner import winner_and_given
from signalbench.report import recording_tables, text
from signalbench.report.figures.gallery import Picture
from signalbench.report.page import shared
from signalbench.report.page.blocks import (
    Block,
    Code,
    Heading,
    Section,
    bounded,
    bullets,
    folded,
    paragraph,
    titled,
)
from signalbench.report.prose import recordings, series

TERMS = {
    "Test rows": "Rows that no method was fitted to before it estimated them. Only those with a "
    "true value are scored. Every recording starts afresh.",
    "Held-out training rows": "Training rows that a further fit left out. They choose the winner "
    "and calibrate the bands of the states.",
    "Scaled MSE": "Of several states, the geometric mean of each one's MSE over its variance, so "
    "that no unit counts for more than another.",
}


def parts(
    findings: Findings, result: ScenarioResult, pictures: list[Picture]
) -> tuple[list[Block], list[Block], list[Section]]:
    """The answer, what follows it at once, and the sections."""
    answer = paragraph(recordings.opening(result))
    answer += paragraph(recordings.band_warnings(result), "alert")
    lead: list[Block] = []
    sections = []
    if (ranking := result.headline) and ranking.ranked:
        lead += [*bounded(recording_tables.errors(ranking)), *pictures[:1]]
        each = recording_tables.by_recording(ranking, winner_and_given(ranking))
        table = folded("As a table", bounded(each, "predictions.csv has every row"))
        several = result.scenario.data and result.scenario.data.folds
        sections.append(
            Section("recordings", "Each recording", [*pictures[1:], *table[: bool(several)]])
        )
        if selection := select(ranking):
            chosen = list(bounded(recording_tables.choice(selection)))
            sections.append(Section("choice", "How the winner was chosen", chosen))
    sections.append(Section("models", "What was changed in the model", list(_changes(result))))
    if ranking:
        compared = [*shared.ranking_table(ranking), *bullets(recordings.limits(ranking))]
        compared += bullets(series.unmeasured_luck(ranking))
        compared += shared.ranking_detail(result, ranking)
        most = shared.most_questions(findings)
        compared += shared.other_questions(result, result.rankings, ranking, most)
        sections.append(Section("methods", "Verdicts on the test rows", compared))
    notes = bullets(map(text.without_folders, recordings.notes(result)))
    return answer, lead, [*sections, Section("found", "Reading the data", notes)]


def _changes(result: ScenarioResult) -> Iterator[Block]:
    """By each method's last fit."""
    for one in result.last_cells:
        yield from titled(recording_tables.changes(one))
        if equations := one.diagnostics.get("equations"):
            yield Heading(f"Equations of {one.cell.contender.label}")
            yield Code(recording_tables.with_column_names(one, "\n".join(equations)))
    yield from titled(recording_tables.parameters(result), "parameters.csv has the rest")
