"""The figure of a series and its forecast."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.outliers import outlier_rows
from signalbench.core.series import Series
from signalbench.evaluation.forecasts import Forecast
from signalbench.report.figures import style
from signalbench.report.figures.style import Drawing, Look, name
from signalbench.report.fit_tables import band_of
from signalbench.study.scenarios import Scenario

PANELS = 6
LEAST_ROWS, ROWS_PER_STEP = 200, 8  # of the history that is drawn before a forecast
MOST_ROWS = 5000  # of a series that is drawn without one
OBSERVED: Look = {"color": "#333333", "linewidth": 1}
FORECAST: Look = {"color": style.RED, "linewidth": 1.6}
BAND: Look = {"color": style.ORANGE, "alpha": 0.35}


class Plotted(NamedTuple):
    """One column of one series."""

    title: str
    observed: Array  # (rows,)
    belief: Belief | None  # (steps, 1), of the steps after them
    times: NDArray[Any]  # (rows + steps,), dates or numbers


def save_forecast(series: Sequence[tuple[str, Array, Belief | None, Any]], path: Path) -> None:
    """Draw the first six of these `Plotted` series, in the format that the path's suffix names."""
    with style.drawing_style():
        style.save(draw([Plotted(*one) for one in series]).figure, [path])


def moments(scenario: Scenario, ahead: int = 0) -> NDArray[Any]:
    """The dates or numbers of a file's rows, and of so many more."""
    assert scenario.data
    recording = scenario.data.recording
    if recording.clock:
        return recording.clock.moments(ahead)
    return np.arange(1, len(recording) + ahead + 1)


def columns(scenario: Scenario, forecast: Forecast | None) -> list[Plotted]:
    data = scenario.data
    assert data
    names = data.column if forecast else (*data.states, *data.column)
    times = moments(scenario, len(forecast.belief.mean) if forecast else 0)
    found = []
    for index, column in enumerate(names):
        title = column if scenario.id is None else f"{scenario.id}: {column}"
        belief = None
        if forecast:
            title += f", forecast by {forecast.label}"
            mean, lower, upper = (
                a[:, [index]] for a in (forecast.belief.mean, *band_of(forecast.belief))
            )
            belief = Belief(mean, lower=lower, upper=upper)
        found.append(Plotted(title, data.recording.columns[column], belief, times))
    return found


def draw(every: Sequence[Plotted], total: int = 0) -> Drawing:
    """`total` is the number of series, if only some are passed."""
    shown, total = every[:PANELS], total or len(every)
    figure, panels = style.panels("", len(shown), 2, 2.0 if shown[1:] else 2.9)
    cut = clipped = False
    for axes, (title, observed, belief, times) in zip(panels, shown, strict=True):
        most = max(LEAST_ROWS, ROWS_PER_STEP * len(belief.mean)) if belief else MOST_ROWS
        rows = slice(max(0, len(observed) - most), len(observed))
        cut = cut or rows.start > 0
        gaps = np.isnan(observed[rows]).any()  # a value between two gaps would have no line
        axes.plot(times[rows], observed[rows], **OBSERVED, marker="." if gaps else "", markersize=3)
        if belief:
            ahead, (lower, upper) = times[rows.stop :], (end.ravel() for end in band_of(belief))
            few = len(ahead) <= 3
            axes.plot(ahead, belief.mean.ravel(), **FORECAST, marker="o" if few else "", zorder=3)
            if few:
                axes.vlines(ahead, lower, upper, **BAND, linewidth=5)
            else:
                axes.fill_between(ahead, lower, upper, **BAND, linewidth=0)
        clipped |= _leave_out_wild_values(axes, observed[rows], belief)
        axes.set_title(name(title, 70), size=9 if shown[1:] else 11)
        axes.grid(axis="y")
        style.time_axis(axes.xaxis, times, 5 if shown[1:] else 9)
    caption = "The last rows" if cut else "The series"
    if any(one.belief for one in shown):
        caption += ", then the forecast in red, with its 95% band"
    if total > len(shown):
        caption += f". These are the first {len(shown)} of {total:,} series"
    if clipped:
        caption += ". An odd value runs off the scale"
    return Drawing(figure, f"{caption}.")


def _leave_out_wild_values(axes: Axes, observed: Array, belief: Belief | None) -> bool:
    """Scale the axis to the other values, which a wild one would flatten. Returns if it did."""
    wild = outlier_rows(Series(observed[:, None], np.empty((len(observed), 0))))[:, 0]
    if not wild.any():
        return False
    ahead = (belief.mean, *band_of(belief)) if belief else ()
    shown = np.concatenate([observed[~wild], *ahead], axis=None)
    low, high = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
    margin = 0.08 * (high - low) or 1
    axes.set_ylim(low - margin, high + margin)
    return True
