"""The last steps of a run: refitting the winners, and writing the results."""

from dataclasses import replace
from pathlib import Path

from signalbench.api.summary import Summary
from signalbench.evaluation.findings import find
from signalbench.evaluation.winner import choose_winners
from signalbench.execution.folders import Folders
from signalbench.execution.publishing import drafting
from signalbench.execution.results import Results
from signalbench.execution.store import write_json
from signalbench.report.write import write_report
from signalbench.winners.refitting import store_winners


def aggregate(results: Results, folders: Folders, stamp: Path) -> Summary:
    """Replace the results in `folders`, and write the summary to `stamp`."""
    findings = find(results)
    with drafting(folders) as draft:
        forecasts = store_winners(results.plan, results.store, draft, choose_winners(findings))
        ranking = write_report(replace(findings, forecasts=forecasts), draft)
        write_json(draft / "run.json", results.provenance)
        for earlier in folders.workflow.glob("*.summary"):
            earlier.unlink()
    problem = ""
    if results.lost:
        count, reason = len(results.lost), next(iter(results.lost.values()))
        problem = f"the machine lost {count} of the cells, which the next run tries again: {reason}"
    elif not findings.ranked_any:
        problem = "every method failed, so nothing was ranked"
    summary = Summary(ranking=ranking, problem=problem)
    summary.write(stamp)
    return summary
