"""The parts that a study's page and a data file's page both have."""

import json
from collections.abc import Iterator

from signalbench.evaluation.findings import CellResult, Findings, ScenarioResult
from signalbench.evaluation.ranking import Ranking
from signalbench.models.tracing import trace
from signalbench.report import fit_tables, tables, text
from signalbench.report.figures.gallery import SCENARIOS, left_out
from signalbench.report.layout import Table
from signalbench.report.page.blocks import (
    Block,
    Code,
    Fold,
    Section,
    Terms,
    bounded,
    bullets,
    folded,
    paragraph,
    titled,
)
from signalbench.report.prose import failures, rankings, series

RANKING_ROWS = 1500  # about the most that the page shows of all rankings together
VERDICT = (
    "worse means shown to be worse than another method, allowing for the number of comparisons and "
    "for a network's luck with its seed: the interval beside it is above zero. tied means that the "
    "interval includes zero. A tie is equivalent if the whole interval is under 1%; otherwise "
    "there is too little data to tell."
)
MEASURES = {
    "RMSE, MAE, MASE": "The root mean squared error; the mean absolute error; and the latter over "
    "that of repeating the last season (or the last value) in the training rows.",
    "CRPS": "The error of the whole predicted distribution, in the data's units. Lower is better.",
    "Coverage, log score": "The share of true values inside the 95% band, and their mean log "
    "density under a Gaussian with the stated mean and variance (higher is better).",
    "Fitting, per step": "CPU time to learn, tuning included, and to estimate one row.",
}


def most_questions(findings: Findings) -> int:
    """How many questions of each scenario fit on the page."""
    rows = sum(min(len(one.methods), 100) for one in findings.headlines[:SCENARIOS])
    return min(12, max(1, RANKING_ROWS // max(rows, 1)))


def ranking_table(ranking: Ranking) -> Iterator[Block]:
    yield from bullets(rankings.about(ranking))
    yield from bounded(tables.ranked(ranking, ranking.tops, tables.main_columns(ranking)))


def ranking_detail(result: ScenarioResult | None, ranking: Ranking) -> Iterator[Block]:
    other = tables.ranked(ranking, ranking.tops, tables.other_columns(ranking))
    yield from folded("Other measures, bands and cost", bounded(other))
    if len(ranking.methods) > len(ranking.tops):
        every = tables.ranked(ranking, ranking.methods, tables.main_columns(ranking))
        yield from folded(f"All {text.count(len(ranking.methods), 'setting')}", bounded(every))
    if result:
        yield from folded("Errors by component", bounded(fit_tables.components(ranking)))
        moves = paragraph([series.about_direction(result, ranking)])
        yield from folded("Direction", [*moves, *bounded(tables.directions([ranking]))])


def other_questions(
    result: ScenarioResult | None, every: list[Ranking], headline: Ranking | None, most: int
) -> Iterator[Block]:
    others = [one for one in every if one is not headline]
    for ranking in others[: most - 1]:
        yield Fold(ranking.doing, [*ranking_table(ranking), *ranking_detail(result, ranking)])
    if rest := others[most - 1 :]:
        words = f"This page leaves out {text.count(len(rest), 'more task')}"
        yield from paragraph([f"{words}; see ranking.csv and tables/."], "note")


def fitted_models(result: ScenarioResult) -> Iterator[Block]:
    yield from titled(fit_tables.parameters(result), "parameters.csv has the rest")
    yield from titled(fit_tables.likelihoods(result))
    yield from paragraph([series.about_likelihoods(result)])


def alert(findings: Findings) -> list[Block]:
    """Of what may change the answer: a method that failed, or an unreliable one that leads."""
    leaders = {one.label for ranking in findings.headlines for one in ranking.leaders if one.reason}
    labels = text.listing(
        one.label
        for one in findings.flagged
        if one.label in leaders
        or (one.status == "failed" and not all(map(_may_diverge, one.cells)))
    )
    if not labels:
        return []
    pointer = f"See “Failed or left out” for {labels}."
    return paragraph([failures.tally(findings), pointer], "alert")


def _may_diverge(result: CellResult) -> bool:
    """As a Gaussian filter may on a nonlinear signal, which is a finding and no fault."""
    model, method = result.cell.scenario.model, result.cell.contender.method
    return method.family == "kalman" and model is not None and not trace(model).linear_gaussian


def closing(findings: Findings, terms: dict[str, str]) -> list[Section]:
    """What failed or was left out, the terms, and where the numbers came from."""
    reasons = [failures.about_flagged(flagged, findings) for flagged in findings.flagged]
    problems = [
        *paragraph([failures.tally(findings)]),
        *bullets(reasons),
        *folded("One by one", bounded(_flagged(findings), "scores.csv has the rest")),
        *bullets([*failures.plan_notes(findings), *left_out(findings)]),
        *titled(_misfits(findings)),
    ]
    return [
        Section("failures", "Failed or left out", problems),
        Section("terms", "Terms", [Terms(terms | MEASURES)]),
        Section("provenance", "Provenance", _provenance(findings)),
    ]


def _flagged(findings: Findings) -> Table:
    rows = (
        {"Status": one.status, "Fit": str(one.cell), "Reason": text.without_folders(one.reason)}
        for flagged in findings.flagged
        for one in flagged.cells
    )
    return Table.of("Fits that failed or are unreliable", rows)


def _misfits(findings: Findings) -> Table:
    scenarios: dict[tuple[str, str], list[str]] = {}
    for one in findings.results.plan.left_out:
        scenarios.setdefault((one.contender.label, one.reason), []).append(one.scenario.name)
    rows = (
        {"Method": label, "Where": text.listing(names, 8), "Reason": text.without_folders(reason)}
        for (label, reason), names in scenarios.items()
    )
    return Table.of("Methods that were left out", rows)


def _provenance(findings: Findings) -> list[Block]:
    record = findings.results.provenance
    titles = {"started": "Started", "cpu": "CPU", "system": "System", "python": "Python"}
    facts = {title: str(record[key]) for key, title in titles.items() if key in record}
    facts["Packages"] = ", ".join(map(" ".join, record.get("packages", {}).items()))
    study = text.shareable(findings.results.plan.study.model_dump(mode="json"))
    return [
        Terms(facts),
        Fold("The study", [Code(json.dumps(study, indent=1, ensure_ascii=False))]),
    ]
