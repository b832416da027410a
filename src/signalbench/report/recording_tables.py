"""The tables of recordings: errors in each state's own unit, and how the winner was chosen."""

import math
import re

import numpy as np

from signalbench.evaluation import fits
from signalbench.evaluation.findings import ScenarioResult
from signalbench.evaluation.ranking import RankedMethod, Ranking, name_of
from signalbench.evaluation.recordings import Tally, scored_columns
from signalbench.evaluation.scoring import CellResult
from signalbench.evaluation.selection import CONFIDENCE, Candidate, Selection
from signalbench.evaluation.winner import winner_of
from signalbench.methods.bases.assumed import assumed_model
from signalbench.report import text
from signalbench.report.layout import Entry, Table, TableRow

COLUMNS = 6  # the most states that a table shows


def errors(ranking: Ranking) -> Table:
    winner, rows = winner_of(ranking), []
    for one in (one for one in ranking.tops if one.rank or one is winner):
        seconds = one.mean("step_seconds")
        flagged = ", unreliable" if one.status == "unreliable" else ""
        entries = {
            "Method": Entry(one.name + (" (winner)" if one is winner else "")),
            **_rmse(ranking, Tally.of(one)),
            "Coverage": Entry.percent(one.mean("coverage")),
            "Verdict": Entry(one.verdict + flagged),
            "Time per reading": Entry(text.duration(seconds), seconds),
        }
        rows.append(TableRow(entries, "best" if one is winner else ""))
    note = (
        "On the test rows, each in its column's own unit. Coverage is the share inside the 95% "
        "band. Times are CPU time in a pass over whole recordings; a live call adds Python's own."
    )
    if more := len(scored_columns(ranking)[COLUMNS:]):
        note += f" components.csv has {text.count(more, 'more column')}."
    return Table(f"{ranking.scenario.name}: {ranking.asked}", rows, note)


def by_recording(ranking: Ranking, methods: list[RankedMethod]) -> Table:
    tallies = {one: Tally.by_recording(one) for one in methods}
    rows = [
        {
            "Recording": Entry(name),
            "Method": Entry(one.name),
            **_rmse(ranking, tally := tallies[one][name]),
            "Coverage": Entry.percent(tally.inside.sum() / (tally.values.sum() or math.nan)),
        }
        for name in tallies[methods[0]]
        for one in methods
    ]
    return Table.of("Errors by recording", rows)


def choice(selection: Selection) -> Table:
    given, winner = selection.given, selection.winner
    reference = (given or winner).name

    def row(one: Candidate) -> TableRow:
        factors = [score.held_out.factors for score in one.method.scores if score.held_out]
        widths = np.sqrt(factors[-1][:COLUMNS])
        rival = given is not None and one.method is not given
        entries = {
            "Method": Entry(one.method.name),
            "Squared error": _share(one.ratio),
            "Chance of being better": Entry.percent(one.chance) if rival else Entry(""),
            "Entered half way": _share(one.late_ratio),
            "Bands scaled by": Entry(
                ", ".join(text.number(width, 3) or "none" for width in widths)
            ),
        }
        return TableRow(entries, "best" if one.method is winner else "")

    note = (
        f"Each method was fitted to part of the training rows and run on the rest. Errors are "
        f"relative to those of “{reference}”, averaged over the states."
    )
    if given:
        lower = ", or 50% with your model, as its own bands refute it" * selection.refuted
        note += (
            f" To replace it, a method needs a chance of {CONFIDENCE:.0%}{lower}. It must be no "
            "worse on a recording entered half way, if the model's initial state allows for that."
        )
    return Table("Held-out training rows", [*map(row, selection.candidates)], note)


def parameters(result: ScenarioResult) -> Table:
    """Each fitted number of the last fits, beside the value that the study gave it."""
    rows = []
    for one in result.last_cells:
        assume = getattr(one.cell.contender.method, "assume", {})
        model = assumed_model(assume, None, one.cell.pairing.catalog.models)
        for name, estimate, *_ in fits.parameters(one):
            given = getattr(model, name, None)
            rows.append(
                {
                    "Method": Entry(name_of(one.cell.contender)),
                    "Parameter": Entry(name),
                    "Given": Entry.number(given) if isinstance(given, int | float) else Entry(""),
                    "Fitted": Entry.number(estimate),
                }
            )
    note = "The last fit's; parameters.csv has all." if result.replicates > 1 else ""
    return Table.of("Fitted parameters", rows, note)


def changes(result: CellResult) -> Table:
    """What a method that mends a model says that it changed."""

    def entry(value: object) -> Entry:
        if isinstance(value, float):
            return Entry.number(value)
        return Entry(with_column_names(result, str(value or "")))

    rows = [
        {str(key).replace("_", " ").capitalize(): entry(value) for key, value in change.items()}
        for change in result.diagnostics.get("changes", ())
    ]
    return Table.of(f"Changes made by {result.cell.contender.label}", rows)


def with_column_names(result: CellResult, formulas: str) -> str:
    """With the columns' names for x0, u0 and y0, or for x, u and y where there is one."""
    data, model = result.cell.scenario.data, result.cell.pairing.model
    assert data
    names = {
        "x": (model and model.state_names) or data.states,
        "u": data.settings.inputs + data.settings.known_inputs,
        "y": data.column,
    }
    own = {*model.state_names, *model.settings()} if model else set()

    def name(found: re.Match[str]) -> str:
        columns = () if found[0] in own else names[found[1]]
        return dict(enumerate(columns)).get(int(found[2] or 0), found[0])

    return re.sub(r"\b([xuy])(\d*)\b", name, formulas)


def _rmse(ranking: Ranking, tally: Tally) -> dict[str, Entry]:
    names = scored_columns(ranking)[:COLUMNS]
    return {f"RMSE of {k}": Entry.number(rmse) for k, rmse in zip(names, tally.rmse, strict=False)}


def _share(ratio: float) -> Entry:
    return Entry(text.number(ratio, 3), ratio)
