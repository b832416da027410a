"""Sentences about what failed, is unreliable, or was left out."""

from collections import Counter

from signalbench.evaluation.findings import Findings, FlaggedCells
from signalbench.report.text import count, listing, without_folders


def tally(findings: Findings) -> str:
    flagged: Counter[str] = Counter()
    for one in findings.flagged:
        flagged[one.status] += len(one.cells)
    total = count(len(findings.results.plan.cells), _noun(findings))
    if not flagged:
        return f"{total}, all ok."
    parts = []
    if failed := flagged["failed"]:
        parts.append(f"{failed:,} failed")
    if unreliable := flagged["unreliable"]:
        parts.append(f"{unreliable:,} {'is' if unreliable == 1 else 'are'} unreliable")
    return f"Of {total}, {' and '.join(parts)}."


def about_flagged(flagged: FlaggedCells, findings: Findings) -> str:
    cells = [one.cell for one in flagged.cells]
    share = count(len(cells), _noun(findings))
    if len({cell.pairing for cell in cells}) == 1:
        (result,) = (one for one in findings.scenarios if one.scenario is cells[0].scenario)
        noun = "fit" if result.scenario.data else "replicate"
        share = f"{len(cells)} of {count(result.replicates, noun)}"
    where = listing((cell.scenario.name for cell in cells), 3)
    why, *others = dict.fromkeys(without_folders(one.reason) for one in flagged.cells)
    if others:
        why += f" (and {count(len(others), 'other reason')})"
    return f"{flagged.label}: {flagged.status} in {share} of {where}: {why}"


def plan_notes(findings: Findings) -> list[str]:
    """On the tasks and series that were left out."""
    return [without_folders(note) for note in findings.results.plan.notes]


def _noun(findings: Findings) -> str:
    return "fit" if findings.only_files else "cell"
