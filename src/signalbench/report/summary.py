"""The short ranking that a run prints last."""

import textwrap

from signalbench.evaluation.findings import Findings
from signalbench.report import answer, tables
from signalbench.report.layout import as_text
from signalbench.report.text import count, line, listing, shorten

SCENARIOS, ROWS, TROUBLES = 6, 24, 8  # the most that it shows of each
COLUMNS = ("Rank", "Label", "Knows", "MSE", "Excess", "Verdict")


def summary(findings: Findings) -> str:
    shown = findings.chapters[:SCENARIOS]
    blocks = []
    for ranking in (chapter.headline for chapter in shown):
        members = ranking.shortlist(min(ROWS // len(shown), 12))
        failed = [one for one in ranking.tops if not one.rank][:3]
        blocks.append(as_text(tables.standings(ranking, members + failed, COLUMNS)))
    if more := len(findings.chapters) - len(shown):
        blocks.append(f"The report has {count(more, 'more scenario')}.")
    blocks += (_wrapped(paragraph) for paragraph in answer.opening(findings) if paragraph)
    if left_out := findings.results.plan.left_out:
        labels = listing(one.contender.label for one in left_out)
        blocks.append(_wrapped(f"Left out where it does not apply: {labels}; the report says why."))
    reasons = [answer.about_trouble(trouble, findings) for trouble in findings.troubles]
    ending = [answer.tally(findings), *(f"  {shorten(line(r), 400)}" for r in reasons[:TROUBLES])]
    if reasons[TROUBLES:]:
        ending.append(f"  The report has {count(len(reasons) - TROUBLES, 'more reason')}.")
    return "\n\n".join([*blocks, "\n".join(ending)]) + "\n"


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(line(paragraph), 100, break_on_hyphens=False, break_long_words=False)
