"""`sb.mend` and `sb.identify`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.core.validation import within
from signalbench.errors import InputError, unknown
from signalbench.hybrid.changes import COLUMNS
from signalbench.hybrid.learned import LearnedModel
from signalbench.hybrid.learning import identified, mended
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import PARTS, Part
from signalbench.models.base import Model
from signalbench.models.problem import check_count, check_request, prepare
from signalbench.models.tables import as_table, refuse_rows, split_series
from signalbench.models.tracing import trace

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Findings:
    """What `mend` or `identify` found."""

    model: Model
    changes: pd.DataFrame  # each value that was changed, with its 95% interval
    unreliable: str  # why not to trust the model's states, or nothing
    filter: str  # the one that suited it on the training rows
    variance_factors: Array  # (states,): by which that filter's bands must widen to hold
    equations: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, found: LearnedModel) -> Findings:
        import pandas as pd

        changes = pd.DataFrame(found.changes, columns=COLUMNS)
        changes = changes.astype(dict.fromkeys(COLUMNS[1:], float))
        how, factors = found.filter.how, found.widening[0]
        return cls(found.model, changes, found.unreliable, how, factors, found.equations)

    def __repr__(self) -> str:
        table = self.changes.to_string(index=False, na_rep="", float_format="{:.4g}".format)
        found = "\n".join([*self.equations, *[table] * (len(self.changes) > 0)])
        warning = f"\nUnreliable: {self.unreliable}" if self.unreliable else ""
        return (found or "Nothing was changed.") + warning


def mend(
    model: Model,
    y: Any,
    states: Any = None,
    *,
    inputs: Any = None,
    times: Any = None,
    correct: Part | None = None,
    seed: int = 0,
) -> Findings:
    """Find what is wrong with a model, and repair only what the evidence supports.

    It tests each parameter and each number in the formulas, the noise's size, outliers and jumps,
    the sensor's gain, offset, rotation and correlated errors, and then further terms.

    Parameters
    ----------
    model : the state-space model.
    y : the observations, (steps,) or (steps, observed), or a list of such series. NaN is missing.
    states : the true states, where any are known: (steps, states) with NaN elsewhere, or a data
        frame whose columns are among the model's `state_names`. For several series, a list.
    inputs, times : as for `kalman_filter`, or a list for several series. A model that takes no
        inputs comes back as one that takes these.
    correct : "transition" or "observation", if only that part's mean may be wrong.
    seed : for a flexible correction's units, and for any particles.

    >>> import signalbench as sb
    >>> y = sb.simulate(sb.NoisyAR1(phi=0.9), 2000).observations
    >>> mended = mend(sb.NoisyAR1(phi=0.5), y)
    >>> mended.changes.change.tolist(), round(mended.model.phi, 1)
    (['phi'], 0.9)
    """
    check_request(model, 1)
    if correct not in (None, *PARTS):
        raise unknown("part to correct", correct, PARTS)
    symbolic = trace(model)
    each = _each_series(symbolic.observation_size, y, states, inputs, times)
    for name, (own_y, _, own_inputs, own_times) in each.items():
        with within(f"series {name}") if len(each) > 1 else nullcontext():
            prepare(model, own_y, own_inputs if symbolic.input_size else None, own_times)
    if inputs is not None and symbolic.known_inputs:
        raise InputError(f"{symbolic.name} makes its own inputs, so leave out inputs=")
    timed = trace(model, timed=True).uses_dt
    data = _recorded(each, lambda truth: _by_state(model, truth), timed, seed)
    return Findings.of(mended(model, data, correct))


def identify(
    y: Any, states: Any, *, inputs: Any = None, times: Any = None, seed: int = 0
) -> Findings:
    """Find a model's equations and its noise, from observations and their true states.

    Parameters
    ----------
    y : the observations, (steps,) or (steps, observed), or a list of such series. NaN is missing.
    states : the true states, (steps,) or (steps, states), or a list. They may be noisy, and NaN in
        places. A data frame's columns name them in the equations.
    inputs : (steps, count), or a list; known in advance, and free to enter any equation.
    times : the time of each row, or a list. Rates are for one unit of these, or else for one row.
    seed : for a flexible correction's units, and for any particles.

    >>> import signalbench as sb
    >>> run = sb.simulate(sb.Ricker(), 2000)
    >>> [line.partition(" ")[0] for line in identify(run.observations, run.states).equations]
    ["x'", 'y']
    """
    if states is None:
        raise InputError("identify needs the true states; to repair a model without them, use mend")
    # With no model to say how wide a row is, only a list of plain lists is one series.
    rows = isinstance(y, list | tuple) and len(y) and isinstance(y[0], list | tuple)
    each = _each_series(len(y[0]) if rows else 0, y, states, inputs, times)
    data = _recorded(each, lambda truth: as_table("states", truth), True, seed)
    first_y, first_states, first_inputs, _ = next(iter(each.values()))
    names = (_column_names(one) for one in (first_states, first_inputs, first_y))
    return Findings.of(identified(data, *names))


def _each_series(observed: int, y: Any, states: Any, inputs: Any, times: Any) -> dict[Any, Any]:
    """The same four for each series."""
    series = split_series(observed, y, inputs, times, None)
    truths = split_series(observed, y, states, None, None) if states is not None else {}
    return {
        name: (own_y, truths[name][1] if truths else None, own_inputs, own_times)
        for name, (own_y, own_inputs, own_times, _) in series.items()
    }


def _recorded(each: dict[Any, Any], as_states: Any, timed: bool, seed: int) -> Recorded:
    check_count("seed", seed, 0)
    sequences, truths = [], []
    for name, (y, states, inputs, times) in each.items():
        with within(f"series {name}") if len(each) > 1 else nullcontext():
            sequences.append(_sequence(y, inputs, times if timed else None))
            if states is not None:
                truths.append(truth := as_states(states))
                _check_rows("states", truth, len(sequences[-1]))
                refuse_rows(np.isinf(truth), "a state is infinite", "use NaN where it is unknown")
    shapes = {
        (one.observations.shape[1], one.inputs.shape[1], one.times is None) for one in sequences
    }
    if len(shapes) > 1 or len({one.shape[1] for one in truths}) > 1 or 0 < len(truths) < len(each):
        raise InputError("every series needs the same columns of y, states, inputs and times")
    return Recorded(Series.of(sequences), np.vstack(truths) if truths else None, seed)


def _sequence(y: Any, inputs: Any, times: Any) -> Series:
    y = as_table("y", y)
    refuse_rows(np.isinf(y), "y is infinite", "use NaN for a missing value")
    inputs = np.zeros((len(y), 0)) if inputs is None else as_table("inputs", inputs)
    _check_rows("inputs", inputs, len(y))
    if times is not None:
        if np.asarray(times).dtype.kind not in "iuf":
            raise InputError("times must be numbers, in the unit that the rates should have")
        _check_rows("times", times := as_table("times", times), len(y))
        times = times[:, 0]
        ordered = np.isfinite(times) & (np.diff(times, prepend=-np.inf) >= 0)
        refuse_rows(~ordered[:, None], "the time is missing or goes back", "sort the rows")
    return Series(y, inputs, times)


def _check_rows(name: str, table: Array, rows: int) -> None:
    if len(table) != rows:
        raise InputError(f"{name} has {len(table)} rows, but y has {rows}")


def _by_state(model: Model, truth: Any) -> Array:
    """(rows, the model's states)"""
    symbolic, table, names = trace(model), as_table("states", truth), _column_names(truth)
    own = list(symbolic.state_names)
    if own and names:
        for name in set(names) - set(own):
            raise unknown(f"state of {symbolic.name}", name, own)
        states = np.full((len(table), len(own)), np.nan)
        states[:, [own.index(name) for name in names]] = table
        return states
    if table.shape[1] != symbolic.state_size:
        raise InputError(
            f"states has {table.shape[1]} columns, but {symbolic.name} has {symbolic.state_size} "
            "states; fill the unknown ones with NaN, or name them by the model's state_names"
        )
    return table


def _column_names(table: Any) -> Sequence[str]:
    names = list(getattr(table, "columns", [getattr(table, "name", None)]))
    return names if all(isinstance(name, str) for name in names) else ()
