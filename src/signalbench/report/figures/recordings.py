"""Figures of recordings: errors against time and by recording, and the path in the plane."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.evaluation.recordings import Tally, scored_columns
from signalbench.execution.results import Results
from signalbench.filters.angles import wrapped
from signalbench.report.figures import style
from signalbench.report.figures.style import Drawing, Look, name
from signalbench.report.fit_tables import band_of

STATES, RUNS, METHODS, LISTED_RUNS = 6, 4, 7, 30  # the most that a figure shows of each
POINTS = 1500  # a longer line is drawn by its extremes
TRUTH: Look = {"color": "black", "linewidth": 1}
LOOKS: tuple[Look, ...] = (
    {"color": style.RED, "linewidth": 0.9, "zorder": 3},
    {"color": style.BLUE, "linewidth": 0.7, "alpha": 0.7},
)
BAND: Look = {"color": style.ORANGE, "alpha": 0.3}
AXES = (("x", "y"), ("east", "north"), ("easting", "northing"), ("e", "n"), ("lon", "lat"))
POSITION = r"(?i)((?:p|pos|position|true|gt|ref)?[\W_]?){}([\W_]?(?:m|km|mm|pos|true|gt|ref)?)"


class Run(NamedTuple):
    """A method on the scored rows of one recording. Arrays are (rows, columns)."""

    name: str
    times: NDArray[Any]
    truth: Array
    mean: Array
    lower: Array
    upper: Array


def errors_in_time(results: Results, ranking: Ranking, shown: list[RankedMethod]) -> Drawing:
    """`shown` are the winner and the filter that it replaces, if any."""
    columns = scored_columns(ranking)[:STATES]
    runs = [list(islice(_runs(results, ranking, one), RUNS)) for one in shown]
    across, periods = len(runs[0]), shown[0].scores[0].cell.pairing.periods
    title = f"{ranking.scenario.name}: the error of “{shown[0].label}” against time"
    figure, panels = style.panels(title, across * len(columns), across, 1.6 if columns[1:] else 2.4)
    for index, column in enumerate(columns):
        row, sizes = panels[index * across :][:across], []
        for own, look in zip(runs, LOOKS, strict=False):
            for axes, run in zip(row, own, strict=True):
                error = run.mean - run.truth
                error = wrapped(error, periods) if ranking.question.target == "state" else error
                sizes.append(_line(axes, run.times, error[:, index], look))
        for axes, run in zip(row, runs[0], strict=True):
            step = -(-len(run.times) // POINTS)
            ends = [(run.mean - end)[::step, index] for end in (run.lower, run.upper)]
            axes.fill_between(run.times[::step], ends[0], ends[1], **BAND, linewidth=0)
            sizes.append(np.abs(ends).ravel())
            axes.set_title(name(run.name, 110 // across) if not index else "")
            axes.axhline(0, color="black", linewidth=0.5)
            style.time_axis(axes.xaxis, run.times, max(3, 8 // across))
        _same_scale(row, sizes)
        row[0].set_ylabel(name(column, 20))
    keys = [(name(one.label), look) for one, look in zip(shown, LOOKS, strict=False)]
    style.key(figure, [*keys, ("its 95% band", BAND | {"linewidth": 7})], below=True)
    caption = "Estimate less truth, on the test rows. The largest errors may run off the scale."
    return Drawing(figure, caption + _left_out(ranking, shown[0], RUNS))


def by_recording(ranking: Ranking, shown: list[RankedMethod]) -> Drawing | None:
    methods = list(dict.fromkeys([*shown, *(one for one in ranking.tops if one.rank)]))[:METHODS]
    tallies = [Tally.by_recording(one) for one in methods]
    if len(names := list(tallies[0])[:LISTED_RUNS]) < 2:
        return None
    columns = scored_columns(ranking)[:STATES]
    title = f"{ranking.scenario.name}: RMSE by recording"
    figure, panels = style.panels(title, len(columns), 3, 0.9 + 0.3 * len(names))
    places = [1, 0, *range(2, METHODS)][: len(methods)]  # the winner is red here too
    looks: list[Look] = [style.look(place) | {"linestyle": ""} for place in places]
    for index, (axes, column) in enumerate(zip(panels, columns, strict=True)):
        errors = np.array([[own[run].rmse[index] for run in names] for own in tallies])
        offsets = np.linspace(-0.25, 0.25, len(methods)) * (len(methods) > 1)
        for own, offset, look in zip(errors, offsets, looks, strict=True):
            axes.plot(own, np.arange(len(names)) + offset, **look)
        axes.set_yticks(range(len(names)), [name(run, 20) * (index % 3 == 0) for run in names])
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.hlines(
            np.arange(1, len(names)) - 0.5, 0, 1, "#E6E6E6", transform=axes.get_yaxis_transform()
        )
        style.log_axis(axes.xaxis, errors[np.isfinite(errors)].tolist() or [1])
        axes.set_title(name(column))
    style.key(figure, zip((name(one.label, 20) for one in methods), looks, strict=True))
    caption = "Each state in its own unit; further left is better."
    return Drawing(figure, caption + _left_out(ranking, shown[0], LISTED_RUNS))


def paths(results: Results, ranking: Ranking, shown: list[RankedMethod]) -> Drawing | None:
    columns = scored_columns(ranking)
    if not (pair := position(columns)):
        return None
    runs = [list(islice(_runs(results, ranking, one), RUNS)) for one in shown]
    title = f"{ranking.scenario.name}: the path"
    figure, panels = style.panels(title, len(runs[0]), 2 if len(runs[0]) == 4 else 3, 3.6)
    for axes, *estimates in zip(panels, *runs, strict=True):
        truth = estimates[0].truth[:, pair]
        truth = truth[np.isfinite(truth).all(axis=1)]
        axes.plot(*truth.T, **TRUTH)
        for run, look in zip(estimates, LOOKS, strict=False):
            axes.plot(*run.mean[:, pair].T, **look)
        axes.plot(*truth[:1].T, **TRUTH, marker="o")
        axes.set(xlabel=name(columns[pair[0]]), ylabel=name(columns[pair[1]]))
        axes.set_title(name(estimates[0].name))
        axes.set_aspect("equal", "datalim")
    keys = [(name(one.label), look) for one, look in zip(shown, LOOKS, strict=False)]
    style.key(figure, [("truth", TRUTH), *keys], below=True)
    return Drawing(figure, "The test rows, from the dot." + _left_out(ranking, shown[0], RUNS))


def position(names: Sequence[str]) -> list[int]:
    """The first two states whose names say that they are a place, such as pos_x and pos_y."""
    for index, state in enumerate(names):
        for first, second in AXES:
            if found := re.fullmatch(POSITION.format(first), state):
                other, lowered = f"{found[1]}{second}{found[2]}", [one.lower() for one in names]
                if other.lower() in lowered:
                    return [index, lowered.index(other.lower())]
    return []


def _runs(results: Results, ranking: Ranking, method: RankedMethod) -> Iterator[Run]:
    """The rolling origins of a lone recording make one run."""
    data, stretches = ranking.scenario.data, []
    assert data
    for score in method.scores:
        split, belief = results.split(score.cell.replicate), score.scored_belief(results)
        truth, first = split.truth(ranking.question.target), split.first_scored
        assert truth is not None
        for (run, recording), rows in zip(
            data.tested(split).items(), split.test.slices(), strict=True
        ):
            times = recording.clock.moments() if recording.clock else np.arange(len(recording)) + 1
            own = belief[rows.start : rows.stop - first]
            parts = times[first : rows.stop - rows.start], truth[rows][first:], own.mean
            stretches.append((*parts, *band_of(own)))
            if split.held_out:
                yield Run(run, *stretches.pop())
    if stretches:
        yield Run("", *map(np.concatenate, zip(*stretches, strict=True)))


def _line(axes: Axes, times: NDArray[Any], values: Array, look: Look) -> Array:
    """Through the rows that have a value. Returns their sizes."""
    rows = np.flatnonzero(np.isfinite(values))
    sizes = np.abs(values[rows])
    if len(rows) > POINTS:
        parts = np.array_split(rows, POINTS // 2)
        rows = np.unique(
            [one[pick(values[one])] for one in parts for pick in (np.argmin, np.argmax)]
        )
    axes.plot(times[rows], values[rows], **look, marker="." if len(rows) < 100 else "")
    return sizes


def _same_scale(panels: Sequence[Axes], sizes: list[Array]) -> None:
    """One that a first row's wide band, or a brief loss of the signal, does not flatten."""
    finite = [one[np.isfinite(one)] for one in sizes]
    limit = 1.3 * max((np.quantile(one, 0.98) for one in finite if one.size), default=0)
    for axes in panels:
        axes.set_ylim(-limit or -1, limit or 1)
        axes.tick_params(labelleft=axes is panels[0])


def _left_out(ranking: Ranking, method: RankedMethod, most: int) -> str:
    runs, states = len(Tally.by_recording(method)), len(scored_columns(ranking))
    cuts = [f"{most} of the {runs:,} recordings"] * (runs > most)
    cuts += [f"{STATES} of the {states} states"] * (states > STATES)
    return f" These are the first {' and '.join(cuts)}; predictions.csv has all." if cuts else ""
