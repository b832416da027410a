"""Notice readings that are in other units than the model's, such as feet for metres.

No search by small steps gets there, and on the way other noise can hide the mistake. But readings
in the right units change from row to row by about as much as the model's own simulation does.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from signalbench.backends.simulation import simulated
from signalbench.core.arrays import Array
from signalbench.hybrid.evidence import attempt
from signalbench.hybrid.modifications import Amended
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.searching import RepairSearch
from signalbench.hybrid.stepwise import Hypothesis
from signalbench.models.tracing import trace

FAR = 2.0  # a factor that a wrong parameter or chance seldom gives


def in_other_units(search: RepairSearch) -> RepairSearch | None:
    """The same search from a model that has the readings' units, if that does better."""
    values = search.amended.values
    if not {"sensor_gain", "sensor_scale"} <= values.keys():
        return None
    first = search.first
    if not (ratios := _log_ratios(first)).any():
        return None

    def likeliest(logs: Array) -> tuple[float, Array]:
        def cost(shift: float) -> float:
            units = np.exp(logs + shift * (logs != 0))
            evidence = first.evidence.of(_converted(first.evidence.amended, units))
            return min(-Hypothesis.at(evidence, {}).log_likelihood, 1e100)

        found = minimize_scalar(cost, bounds=np.log([1 / FAR, FAR]), options={"xatol": 1e-4})
        return found.fun, np.exp(logs + found.x * (logs != 0))

    # Most often, all that are wrong are wrong by the same factor.
    shared = np.median(ratios[ratios != 0]) * (ratios != 0)
    _, units = min(map(likeliest, (shared, ratios)), key=lambda one: one[0])
    other = replace(search, amended=_converted(search.amended, units))
    if (found := attempt(lambda: other.pilot)) is None:
        return None
    if not found.free and not trace(search.amended.given).linear_gaussian:
        return other  # only in a linear model can noise imitate a unit
    price = search.stepwise.penalty * len(np.unique(units[units != 1]))
    better = other.stepwise.score(found) - price > search.stepwise.score(search.pilot)
    return other if better else None


def _converted(amended: Amended, units: Array) -> Amended:
    return amended.having(None, sensor_gain=units, sensor_scale=units**2)


def _log_ratios(first: Hypothesis) -> Array:
    """Of each reading's changes to the simulated ones, where that is far from one; else zero."""
    data, given = first.evidence.data, first.evidence.amended.given
    none = np.zeros(data.series.observations.shape[1])
    # A simulation needs compiling, and a model in the right units has errors of the right size.
    if (np.abs(column_means(first.innovations**2) - 1) < 0.25).all():
        return none
    runs = attempt(lambda: [simulated(one, data.seed) for one in data.problems(given)])
    if runs is None:
        return none
    y = data.series.observations
    drawn = np.where(np.isnan(y), np.nan, np.vstack([run.observations for run in runs]))
    ratios = np.log(
        [_usual_change(a) / _usual_change(b) for a, b in zip(y.T, drawn.T, strict=True)]
    )
    far = np.isfinite(ratios) & (np.abs(ratios) > np.log(FAR))
    return np.where(far & (np.array(trace(given).periods) == 0), ratios, 0)


def _usual_change(readings: Array) -> float:
    changes = np.abs(np.diff(readings[np.isfinite(readings)]))
    return np.quantile(changes, 0.75) if len(changes) else np.float64(np.nan)
