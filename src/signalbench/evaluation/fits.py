"""What fitted models report beside their estimates: parameters, likelihoods and hidden states."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from signalbench.core.beliefs import Belief
from signalbench.core.tasks import Kind
from signalbench.evaluation.findings import ScenarioResult
from signalbench.evaluation.scoring import CellResult
from signalbench.execution.results import Results

LIKELIHOODS = ("log_likelihood", "aic", "log_evidence")


class Parameter(NamedTuple):
    """A fitted number, with its 95% interval."""

    name: str
    estimate: float
    lower: float
    upper: float


def parameters(result: CellResult) -> Iterator[Parameter]:
    """A vector or matrix gives one for each entry."""
    for name, found in result.diagnostics.get("parameters", {}).items():
        parts = np.broadcast_arrays(*(np.array(found.get(k), float) for k in Parameter._fields[1:]))
        for index in np.ndindex(parts[0].shape):
            entry = f"{name}[{','.join(map(str, index))}]" if index else name
            yield Parameter(entry, *(float(part[index]) for part in parts))


def likelihoods(result: CellResult) -> dict[str, float]:
    """Of a model on the training rows; NaN where there is none.

    A method without a model may have fitted transformed or differenced rows, so its likelihood
    compares with no other.
    """
    found = result.diagnostics if result.cell.contender.method.needs.model else {}
    return {key: math.nan if found.get(key) is None else found[key] for key in LIKELIHOODS}


def likelihood_rows(result: CellResult) -> int | None:
    """After a diffuse start a likelihood omits the first rows, and compares only with its like.

    An AIC counts them all.
    """
    return result.diagnostics.get("likelihood_rows")


def rival_models(result: ScenarioResult) -> tuple[str, list[CellResult]]:
    """A file's models with a likelihood, and the measure that orders them.

    That is the first of AIC, the evidence and the likelihood that the most models have. The best
    comes first; by the last two measures, among those on the commonest number of rows.
    """
    cells = result.last_cells if result.scenario.data else []
    models = [one for one in cells if any(map(math.isfinite, likelihoods(one).values()))]
    measure = max(
        ("aic", "log_evidence", "log_likelihood"),
        key=lambda key: sum(math.isfinite(likelihoods(one)[key]) for one in models),
    )
    counts = Counter(map(likelihood_rows, models) if measure != "aic" else ())

    def order(one: CellResult) -> tuple[int, int, float]:
        value, rows = likelihoods(one)[measure], None if measure == "aic" else likelihood_rows(one)
        badness = value if measure == "aic" else -value
        return -counts[rows], -(rows or 0), math.inf if math.isnan(value) else badness

    return measure, sorted(models, key=order)


def hidden_states(
    results: Results, result: ScenarioResult
) -> Iterator[tuple[CellResult, dict[Kind, Belief]]]:
    """On a file without true states, each label's filtered and smoothed states of all rows."""
    ranks = {one.contender: one.rank for one in result.headline.ranked} if result.headline else {}
    shown = set()
    for one in sorted(result.last_cells, key=lambda one: ranks.get(one.cell.contender) or math.inf):
        label, tasks = one.cell.contender.label, one.cell.pairing.unscored
        if tasks and label not in shown:
            estimates = results.outcome(one.cell).estimates
            if states := {task.kind: state for task in tasks if (state := estimates[task].state)}:
                shown.add(label)
                yield one, states
