"""The short summary that a run prints last."""

import textwrap
from collections.abc import Iterable, Iterator

from signalbench.evaluation.findings import Findings, Panel, ScenarioResult
from signalbench.evaluation.ranking import Ranking
from signalbench.evaluation.recordings import is_recorded
from signalbench.report import fit_tables, recording_tables, tables
from signalbench.report.layout import as_text
from signalbench.report.prose import failures, panels, rankings, recordings, series, study
from signalbench.report.text import count, line, listing, shorten

SCENARIOS, ROWS, REMARKS = 6, 24, 8  # the most that it shows of each


def summary(findings: Findings) -> str:
    blocks = [*(_files(findings) if findings.only_files else _study(findings))]
    notes = failures.plan_notes(findings)
    if left_out := findings.results.plan.left_out:
        labels = listing(one.contender.label for one in left_out)
        notes.insert(0, f"Left out where it does not apply: {labels}; the report says why.")
    blocks.append("\n".join(_wrapped([note]) for note in _first(notes, "note")))
    reasons = [failures.about_flagged(flagged, findings) for flagged in findings.flagged]
    ending = [f"  {shorten(line(reason), 400)}" for reason in _first(reasons, "reason")]
    blocks.append("\n".join([failures.tally(findings), *ending]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _study(findings: Findings) -> Iterator[str]:
    headlines, contests = findings.headlines, tables.contests(findings.headlines)
    if len(contests.rows) > SCENARIOS:
        shown = min(len(headlines), ROWS)
        yield as_text(tables.contests(headlines[:shown]))
    else:
        shown = min(len(headlines), SCENARIOS)
        columns = ("Rank", "Label", "Knows", "Score", "Excess", "Gap")
        yield from (_table(one, min(ROWS // shown, 12), columns) for one in headlines[:shown])
    if more := len(headlines) - shown:
        yield f"The report has {count(more, 'more scenario')}."
    yield _wrapped(study.opening(findings))
    yield _wrapped(_first(study.notes(findings), "remark"))


def _files(findings: Findings) -> Iterator[str]:
    parts: list[Panel | ScenarioResult] = [*findings.panels, *findings.singles]
    for part in parts[:SCENARIOS]:
        if isinstance(part, ScenarioResult) and is_recorded(part):
            yield _wrapped([*recordings.opening(part), *recordings.band_warnings(part)])
            if part.headline and part.headline.ranked:
                yield as_text(recording_tables.errors(part.headline))
                yield _wrapped(recordings.limits(part.headline))
            continue
        if isinstance(part, Panel):
            yield _wrapped([*panels.opening(part), *panels.band_warnings(part)])
            found = list(panels.found(findings, part))
        else:
            yield _wrapped([*series.opening(findings, part), *series.band_warnings(part)])
            found = list(series.patterns(findings, part))
        yield _wrapped(found)
        if ranking := part.headline:
            errors = [] if ranking.metric == "mase" else ["RMSE"]
            yield _table(ranking, 12, ("Rank", "Label", "Score", *errors, "Coverage", "Gap"))
            rivals = [*rankings.rivals(ranking, ranking.ranked[0])] if ranking.ranked else []
            remarks = [*rankings.warnings([ranking]), *series.limits(ranking)]
            yield _wrapped([*rivals, *rankings.about_contests(ranking), *remarks])
        if isinstance(part, ScenarioResult):
            if 0 < len((fitted := fit_tables.parameters(part)).rows) <= ROWS:
                yield as_text(fitted)
            yield _wrapped([series.about_likelihoods(part)])
    if more := parts[SCENARIOS:]:
        yield f"The report has {count(len(more), 'more series')}."


def _table(ranking: Ranking, rows: int, columns: tuple[str, ...]) -> str:
    failed = [one for one in ranking.tops if not one.rank][:3]
    return as_text(tables.ranked(ranking, ranking.shortlist(rows) + failed, columns))


def _first(sentences: list[str], noun: str) -> list[str]:
    if rest := sentences[REMARKS:]:
        return [*sentences[:REMARKS], f"The report has {count(len(rest), f'more {noun}')}."]
    return sentences


def _wrapped(sentences: Iterable[str]) -> str:
    paragraph = line(" ".join(sentences))
    return textwrap.fill(paragraph, 100, break_on_hyphens=False, break_long_words=False)
