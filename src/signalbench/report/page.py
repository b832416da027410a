"""report.html: one file that needs no network."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import jinja2

from signalbench.evaluation.findings import Findings
from signalbench.evaluation.ranking import Ranking
from signalbench.report import answer, tables, text
from signalbench.report.figures.gallery import Picture
from signalbench.report.layout import Entry, Row, Table

# The most that the page shows, so that it opens at once. The CSV files hold everything.
SCENARIOS = 24
QUESTIONS = 12  # in one scenario
ROWS = 500  # in one table


def write_page(findings: Findings, pictures: list[Picture], path: Path) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["embedded"] = lambda file: base64.b64encode(file.read_bytes()).decode()
    provenance = findings.results.provenance
    page = pages.get_template("report.html").stream(
        findings=findings,
        study=findings.results.plan.study,
        pictures=pictures,
        provenance=provenance,
        resolved=json.dumps(provenance.get("study"), indent=1, ensure_ascii=False),
        overviews=_overviews(findings),
        troubles=_troubles(findings),
        left_out=_left_out(findings),
        methods=_methods,
        settings=_settings,
        directions=tables.directions,
        answer=answer,
        count=text.count,
        most={"scenarios": SCENARIOS, "questions": QUESTIONS, "rows": ROWS},
    )
    page.dump(str(path), errors="replace")


def _overviews(findings: Findings) -> list[Table]:
    headlines = {chapter.headline.question for chapter in findings.chapters}
    questions = findings.by_question.items()
    return [tables.best(group) for question, group in questions if question in headlines]


def _methods(ranking: Ranking) -> Table:
    return tables.standings(ranking, ranking.tops, tables.EVERYTHING)


def _settings(ranking: Ranking) -> Table:
    return replace(tables.standings(ranking, ranking.standings, tables.EVERYTHING), note="")


def _troubles(findings: Findings) -> Table:
    rows = [
        _row(Status=trouble.status, Cell=str(score.cell), Reason=score.reason)
        for trouble in findings.troubles
        for score in trouble.scores
    ]
    return Table("Cells that failed or are unreliable", rows)


def _left_out(findings: Findings) -> Table:
    scenarios: dict[tuple[str, str], list[str]] = {}
    for one in findings.results.plan.left_out:
        scenarios.setdefault((one.contender.label, one.reason), []).append(one.scenario.name)
    rows = [
        _row(Method=label, Scenarios=text.listing(names, 8), Reason=reason)
        for (label, reason), names in scenarios.items()
    ]
    return Table("Methods that were left out", rows)


def _row(**texts: str) -> Row:
    return Row({column: Entry(words) for column, words in texts.items()})
