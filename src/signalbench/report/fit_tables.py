"""The tables that are not rankings: forecasts, parameters, likelihoods, components and series."""

import math
from collections.abc import Iterator

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.tasks import Target
from signalbench.evaluation import fits
from signalbench.evaluation.findings import Findings, Panel, ScenarioResult
from signalbench.evaluation.ranking import RankedMethod, Ranking, name_of
from signalbench.evaluation.recordings import Tally
from signalbench.evaluation.winner import winner_of
from signalbench.report import text
from signalbench.report.layout import Entry, Table
from signalbench.study.scenarios import Scenario

COMPONENTS = 12  # the most that a table has columns for
LIKELIHOOD_TITLES = {
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "log_evidence": "Log evidence",
}

Entries = dict[str, Entry | str]


def band_of(belief: Belief) -> tuple[Array, Array]:
    """Its 95% band; NaN if it has none."""
    with np.errstate(invalid="ignore"):
        return belief.band() or (belief.mean * np.nan, belief.mean * np.nan)


def component_names(scenario: Scenario, target: Target, count: int) -> list[str]:
    if data := scenario.data:
        return list(data.states if target == "state" else data.column)
    return [f"{target}[{index}]" for index in range(count)]


def by_component(one: RankedMethod) -> tuple[Array, Array] | None:
    """The MSE of each component, and the floor's, if there are several."""
    errors = [score.by_component for score in one.scores if score.by_component is not None]
    if len(errors) < len(one.scores):
        return None
    if one.scores[0].tallies is not None:  # a fold may have few values of a column, or none
        return Tally.of(one).rmse ** 2, errors[0] * np.nan
    floors = [s.floor.by_component if s.floor else errors[0] * np.nan for s in one.scores]
    return np.mean(errors, axis=0), np.mean(floors, axis=0)


def components(ranking: Ranking) -> Table:
    found = [(one.name, pair) for one in ranking.tops if (pair := by_component(one))]
    errors = [(name, mse) for name, (mse, _) in found]
    if found and ranking.yardstick:
        errors.insert(0, (f"the {ranking.yardstick}", found[0][1][1]))
    size = len(errors[0][1]) if errors else 0
    names = component_names(ranking.scenario, ranking.question.target, size)[:COMPONENTS]
    rows: list[Entries] = [
        {
            "Method": label,
            **{f"RMSE of {k}": Entry.number(v**0.5) for k, v in zip(names, mse, strict=False)},
        }
        for label, mse in errors
    ]
    note = f"components.csv has {size - COMPONENTS:,} more." if size > COMPONENTS else ""
    if (scored := ranking.scenario.scored_states) and ranking.question.target == "state":
        note += f" Only these states count in the ranking: {text.listing(map(str, scored), 12)}."
    return Table.of("Errors by component", rows, note.strip())


def parameters(result: ScenarioResult) -> Table:
    model = result.scenario.model
    truth = model.settings() if model else {}
    rows: list[Entries] = []
    for one in result.last_cells:
        given = one.cell.pairing.model
        for name, estimate, lower, upper in fits.parameters(one):
            true = truth.get(name) if type(given) is type(model) else None
            middle, low, high = text.located(estimate, lower, upper)
            interval = f"{low or 'unbounded'} to {high or 'unbounded'}" if low or high else ""
            rows.append(
                {
                    "Method": name_of(one.cell.contender),
                    "Parameter": name,
                    "Estimate": Entry(middle, estimate),
                    "95% interval": Entry(interval, lower),
                    "True value": Entry.number(true) if isinstance(true, int | float) else "",
                }
            )
    which = "The last fit's" if result.scenario.data else "The last replicate's"
    note = f"{which}; parameters.csv has all {result.replicates}." if result.replicates > 1 else ""
    return Table.of("Fitted parameters", rows, note)


def likelihoods(result: ScenarioResult) -> Table:
    _, models = fits.rival_models(result)
    rows: list[Entries] = [
        {
            "Method": name_of(one.cell.contender),
            **{
                LIKELIHOOD_TITLES[key]: Entry("" if math.isnan(value) else f"{value:.2f}", value)
                for key, value in fits.likelihoods(one).items()
            },
            "Rows": Entry(f"{count:,}", count) if (count := fits.likelihood_rows(one)) else "",
        }
        for one in models
    ]
    note = "On the training rows. A lower AIC is better; so is a higher likelihood or evidence."
    if len(set(map(fits.likelihood_rows, models))) > 1:
        note += " Likelihoods and evidences compare only on the same number of rows; AICs always."
    return Table.of("Models by likelihood", rows, note)


def forecast(findings: Findings, result: ScenarioResult) -> Table:
    ahead, data = findings.forecasts.get(result.scenario), result.scenario.data
    if ahead is None or data is None:
        return Table("Forecast", [])
    lower, upper = band_of(ahead.belief)
    rows: list[Entries] = []
    for index, column in enumerate(data.column):
        steps = zip(*(part[:, index] for part in (ahead.belief.mean, lower, upper)), strict=True)
        for step, values in enumerate(steps):
            entries = map(Entry, text.located(*values), values)
            rows.append(
                {
                    "Column": column if data.column[1:] else "",
                    "Step": Entry(str(step + 1), step + 1),
                    "Time": ahead.times[step] if ahead.times else "",
                    **dict(zip(("Forecast", "Lower 95%", "Upper 95%"), entries, strict=True)),
                }
            )
    return Table.of("Forecast", rows, f"By {ahead.label}, fitted on all rows.")


def each_series(panel: Panel) -> Table:
    def rows() -> Iterator[Entries]:
        for result in panel.series:
            scenario, ranking = result.scenario, result.headline
            assert scenario.data
            size = len(scenario.data.recording)
            row: Entries = {"Series": str(scenario.id), "Rows": Entry(f"{size:,}", size)}
            if ranking and ranking.ranked:
                winner = winner_of(ranking)
                row["Winner"] = winner.label
                row["MASE"] = Entry.number(winner.mean("mase"))
                row["Coverage"] = Entry.percent(winner.mean("coverage"))
                row["Lowest error"] = ranking.ranked[0].label
            yield row

    return Table.of("Each series", rows(), "MASE and coverage are the winner's, on the test rows.")
