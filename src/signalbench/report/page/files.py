"""The page of data files: the series and its forecast, what was found, then the methods."""

from collections.abc import Iterator

from signalbench.evaluation.findings import Findings, Panel, ScenarioResult
from signalbench.evaluation.recordings import is_recorded
from signalbench.report import fit_tables, text
from signalbench.report.figures.gallery import SCENARIOS, Picture
from signalbench.report.page import recordings, shared
from signalbench.report.page.blocks import (
    Block,
    Fold,
    Heading,
    Page,
    Section,
    bounded,
    bullets,
    paragraph,
)
from signalbench.report.prose import panels, rankings, series

TERMS = {
    "Test rows": "The last rows of the series. Each is predicted from earlier rows alone, by "
    "methods fitted before it. The forecast comes from the winner, fitted again on all rows.",
    "MSE": "The mean squared error over the test rows.",
    "Verdict": "best is a network that is shown to beat every classical method, or the reverse; or "
    f"a method that is shown to beat all others. {shared.VERDICT}",
    "Unreliable": "The method reported a problem with its own fit. Its numbers are shown, but "
    "should not be trusted.",
}


def files_page(findings: Findings, pictures: list[Picture]) -> Page:
    parts: list[Panel | ScenarioResult] = [*findings.panels, *findings.singles[:SCENARIOS]]
    if len(parts) == 1:
        answer, lead, sections = _parts(findings, parts[0], pictures)
    else:
        answer = paragraph([series.about_files(findings)])
        lead = [picture for picture in pictures if picture.about is None]
        folds: list[Block] = [
            Fold(_name(one), list(file_blocks(findings, one, pictures)), open=one is parts[0])
            for one in parts
        ]
        sections = [Section("series", "Series", folds)]
    answer += shared.alert(findings)
    recorded = recordings.TERMS if any(map(is_recorded, parts)) else {}
    sections += shared.closing(findings, TERMS | recorded)
    return Page(findings.results.plan.study.name, answer, lead, [s for s in sections if s.blocks])


def _name(part: Panel | ScenarioResult) -> str:
    return part.name if isinstance(part, Panel) else part.scenario.name


def file_blocks(
    findings: Findings, part: Panel | ScenarioResult, pictures: list[Picture]
) -> Iterator[Block]:
    """All about one series, or one file of many, as part of a larger page."""
    answer, lead, sections = _parts(findings, part, pictures)
    yield from (*answer, *lead)
    for section in sections:
        if section.blocks:
            yield from (Heading(section.title), *section.blocks)


def _parts(
    findings: Findings, part: Panel | ScenarioResult, pictures: list[Picture]
) -> tuple[list[Block], list[Block], list[Section]]:
    """The answer, what follows it at once, and the sections."""
    own = [picture for picture in pictures if picture.about is part]
    if isinstance(part, ScenarioResult) and is_recorded(part):
        return recordings.parts(findings, part, own)
    states = [picture for picture in own if picture.path.name.startswith(("states_", "chains_"))]
    result = None if isinstance(part, Panel) else part
    methods: list[Block] = []
    if headline := part.headline:
        methods += shared.ranking_table(headline)
        methods += bullets([*rankings.warnings([headline]), *series.limits(headline)])
        methods += shared.ranking_detail(result, headline)
    most = shared.most_questions(findings)
    methods += shared.other_questions(result, part.rankings, part.headline, most)
    methods += (picture for picture in own[1:] if picture not in states)
    compared = Section("methods", "Methods compared", methods)
    if isinstance(part, Panel):
        answer = paragraph(panels.opening(part)) + paragraph(panels.band_warnings(part), "alert")
        each = fit_tables.each_series(part)
        return (
            answer,
            [*own[:1]],
            [
                compared,
                Section("each", "Each series", list(bounded(each, "ranking.csv has the rest"))),
                Section("found", "What was found", bullets(panels.found(findings, part))),
            ],
        )
    answer = paragraph(series.opening(findings, part))
    answer += paragraph(series.band_warnings(part), "alert")
    forecast = bounded(fit_tables.forecast(findings, part), "`signalbench forecast` gives the rest")
    found = bullets(map(text.without_folders, series.found(findings, part)))
    return (
        answer,
        [*own[:1]],
        [
            Section("forecast", "Forecast", list(forecast)),
            Section("found", "What was found", found),
            compared,
            Section("models", "Models", [*shared.fitted_models(part), *states]),
        ],
    )
