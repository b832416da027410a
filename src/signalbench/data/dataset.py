"""The recordings of files or a data frame, and how they are split for training and scoring."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.gaps import changes
from signalbench.core.outliers import outlier_rows
from signalbench.core.series import Series
from signalbench.core.validation import build, within
from signalbench.data.files import files_of, is_pattern, recording_names
from signalbench.data.reading.spacing import Spacing
from signalbench.data.settings import DataSettings
from signalbench.data.siblings import Siblings
from signalbench.data.sources import FileSource, Source
from signalbench.data.split import Split, training_rows
from signalbench.errors import InputError, unknown

if TYPE_CHECKING:
    from signalbench.data.reading.recording import Recording

TEST_SHARE = 0.3
LEAST_TRAINING_VALUES = 8
LEAST_ROWS_PER_ORIGIN = 100
MOST_FOLDS = 5
LONG, LONG_FOLDS = 20_000, 3  # rows, of which two thirds teach nearly as much as four fifths


@dataclass(frozen=True, eq=False)
class DataScenario:
    """Runs of one system. Several are held out whole, and a lone one is split in time."""

    settings: DataSettings
    recordings: dict[str, Recording]  # by name
    id: str | None = None  # among several of one source
    siblings: Siblings | None = None  # those others

    @property
    def recording(self) -> Recording:
        """The only one, or else the last."""
        return next(reversed(self.recordings.values()))

    @property
    def rows(self) -> int:
        return sum(map(len, self.recordings.values()))

    @cached_property
    def folds(self) -> list[tuple[str, ...]]:
        """The recordings that are held out together; none if there is only one."""
        chosen, names = self.settings.test_recordings, list(self.recordings)
        for name in chosen:
            if name not in names:
                raise unknown("recording", name, names[:100])
        if chosen and set(chosen) == set(names):
            raise InputError("test_recordings names every recording, so none is left to train on")
        if len(names) == 1:
            return []
        if self.settings.test_rows:
            raise InputError(
                f"test_rows splits one recording in time, but there are {len(names)}; name those "
                "to hold out with test_recordings"
            )
        scored = self.states or self.column
        known = [one for one in names if np.isfinite(self.recordings[one].stack(scored)).any()]
        if blank := [name for name in chosen if name not in known] if known else names:
            raise InputError(f"recording {blank[0]!r} has no value of {scored[0]!r} to score")
        if chosen:
            return [tuple(name for name in names if name in chosen)]
        count = min(len(known), LONG_FOLDS if self.rows > LONG else MOST_FOLDS)
        parts = np.array_split(np.arange(len(known)), count)
        return [tuple(known[index] for index in part) for part in parts]

    @cached_property
    def uneven(self) -> str:
        """Why rows that were kept as they came cannot each count as one step, or nothing."""
        clocks = {name: one.clock for name, one in self.recordings.items() if one.clock}
        if self.settings.gaps != "keep" or not clocks:
            return ""
        step = max(clocks.values(), key=lambda clock: len(clock.ticks)).step
        for name, clock in clocks.items():
            odd = np.flatnonzero(step.multiples(clock.ticks) != 1)
            if len(odd) and step.unit != "working day":
                gap = replace(step, step=float(np.diff(clock.ticks)[odd[0]]))
                place = self.place(name, odd[0] + 1)
                return f"{place} comes {gap} after the row before, where the usual step is {step}"
        return ""

    @property
    def only_jitters(self) -> bool:
        """Whether every interval is nearer to the usual one than to none or two."""
        clocks = [one.clock for one in self.recordings.values() if one.clock]
        intervals = np.concatenate([np.diff(clock.ticks) for clock in clocks])
        return bool((np.abs(intervals - (usual := np.median(intervals))) < usual / 2).all())

    def place(self, name: str, row: int) -> str:
        """Where the user finds a row of a recording."""
        return self.recordings[name].place(row) + (f" (recording {name!r})" if name else "")

    def outliers(self, split: Split) -> list[tuple[float, str, str]]:
        """Among a split's training rows: each value, with its column and its place."""
        names = split.trained_on or self.recordings
        return [
            (series.observations[row, index], self.column[index], self.place(name, row))
            for name, series in zip(names, split.training.sequences(), strict=True)
            for row, index in np.argwhere(outlier_rows(series))
        ]

    def tested(self, split: Split) -> dict[str, Recording]:
        """The recordings of which that split's test sequences are the rows, or the first rows."""
        return {name: self.recordings[name] for name in split.held_out or self.recordings}

    def test_keys(self, split: Split) -> tuple[list[str], list[int], list[str]]:
        """For each row of a split's test series: its recording, its number there, and its time."""
        names, times = list[str](), list[str]()
        for name, recording in self.tested(split).items():
            names += [name] * len(recording)
            times += recording.clock.labels() if recording.clock else [""] * len(recording)
        rows = len(split.test)
        return names[:rows], (split.test.positions() + 1).tolist(), times[:rows]

    @property
    def column(self) -> tuple[str, ...]:
        return self.settings.column

    @property
    def states(self) -> tuple[str, ...]:
        return self.settings.states

    @property
    def names(self) -> tuple[str, ...]:
        return self.settings.names

    def splits(self, replicates: int, horizon: int) -> list[Split]:
        """The folds; or up to `replicates` rolling origins, whose stretches are the test rows."""
        if self.folds:
            return [self._holding_out(fold) for fold in self.folds]
        series, rows = self._shared(whole=False), len(self.recording)
        test_rows = self.test_rows(horizon)
        scored = np.isfinite(self.recording.stack(self.column + self.states))
        for count in range(min(replicates, test_rows // LEAST_ROWS_PER_ORIGIN), 1, -1):
            size = test_rows if self.settings.test_rows else test_rows - test_rows % count
            stretches = list(pairwise(rows - size + size * i // count for i in range(count + 1)))
            if all(scored[start:stop].any(axis=0).all() for start, stop in stretches):
                return [self._split(series, horizon, start, stop) for start, stop in stretches]
        return [self._split(series, horizon, rows - test_rows, rows)]

    def whole(self) -> Split:
        """Every row for training, and none scored."""
        self._check_training(list(self.recordings.values()), "")
        if self.folds:
            split = self._of_recordings(tuple(self.recordings), tuple(self.recordings))
            return replace(split, first_scored=self.rows)
        return self._split(self._shared(whole=True), 0, self.rows, self.rows)

    def check(self, horizon: int) -> None:
        """Refuse data that cannot be compared."""
        for name, recording in self.recordings.items():
            if name and len(recording) == 1:
                raise InputError(
                    f"{self.place(name, 0)} is its recording's only row; if it is a total or a "
                    "slip of the pen, remove or correct it"
                )
            self._check_truth(name)
        self.splits(1, horizon)
        scored = self.states or self.column
        values = np.vstack([one.stack(scored) for one in self.recordings.values()])
        constant = (lows := np.nanmin(values, axis=0)) == np.nanmax(values, axis=0)
        if constant.all() if self.states else constant.any():
            raise InputError(
                f"column {scored[constant.argmax()]!r} is constant, at {lows[constant][0]:.12g}, "
                "so there is nothing to estimate; choose a column that varies"
            )

    def test_rows(self, horizon: int) -> int:
        """How many rows are held out. A series that cannot be compared so is refused."""
        rows, columns = len(self.recording), self.recording.columns
        count = round(TEST_SHARE * rows)
        if horizon > 1:  # training ends a horizon before the test rows, so a short series has fewer
            count = min(count, rows - horizon + 1 - LEAST_TRAINING_VALUES)
        count = self.settings.test_rows or max(count, 1)
        trained = max(training_rows(rows - count, horizon, rows), 0)
        self._check_training([self.recording], f", once {count} are held out", trained)
        for name in self.column + self.states:
            if np.isnan(columns[name][-count:]).all():
                raise InputError(
                    f"column {name!r} has no value in the last {count} rows, so nothing can be "
                    "scored; remove the empty rows or hold out more with test_rows"
                )
        return count

    def stay_band(self, training: Series, horizon: int) -> Array:
        """For each observed column, the largest change over `horizon` rows that counts as none."""
        if self.settings.direction_band is not None:
            return np.full(len(self.column), self.settings.direction_band)
        seen = [np.abs(column[np.isfinite(column)]) for column in changes(training, horizon).T]
        return np.array([np.quantile(column, 1 / 3) if len(column) else 0.0 for column in seen])

    def series(self, recording: Recording) -> Series:
        table, clock = recording.stack(self.names), recording.clock
        return self.settings.series(table, *((clock.ticks, clock.step) if clock else (None, None)))

    def _shared(self, whole: bool) -> Series:
        """The lone recording, with the seasons that the file's series show together."""
        series = self.series(self.recording)
        if self.siblings and not self.states:
            return replace(series, calendar=self.siblings.calendar(self.recording, whole))
        return series

    def _split(self, series: Series, horizon: int, start: int, stop: int) -> Split:
        trained, states = training_rows(start, horizon, stop), self.recording.stack(self.states)
        learned, scored = (states[:trained], states[:stop]) if self.states else (None, None)
        measured = len(self.settings.inputs)
        test = replace(series[:stop], first_scored=start)
        return Split(series[:trained], test, learned, scored, start, measured)

    def _holding_out(self, fold: tuple[str, ...]) -> Split:
        others = tuple(name for name in self.recordings if name not in fold)
        when = f", once {', '.join(map(repr, fold[:3]))} {'are' if fold[1:] else 'is'} held out"
        self._check_training([self.recordings[name] for name in others], when)
        return self._of_recordings(others, fold)

    def _of_recordings(self, trained_on: tuple[str, ...], held_out: tuple[str, ...]) -> Split:
        def joined(names: Sequence[str]) -> tuple[Series, Array | None]:
            parts = [self.recordings[name] for name in names]
            states = np.vstack([one.stack(self.states) for one in parts]) if self.states else None
            return Series.of([self.series(one) for one in parts]), states

        (training, learned), (test, scored) = joined(trained_on), joined(held_out)
        measured = len(self.settings.inputs)
        return Split(training, test, learned, scored, 0, measured, trained_on, held_out)

    def _check_training(self, parts: list[Recording], when: str, rows: int | None = None) -> None:
        for name in self.names:
            count = sum(np.isfinite(one.columns[name][:rows]).sum() for one in parts)
            if count < LEAST_TRAINING_VALUES:
                raise InputError(
                    f"column {name!r} has {count} values to train on in its "
                    f"{self.rows} rows{when}; at least {LEAST_TRAINING_VALUES} are needed"
                )

    def _check_truth(self, name: str) -> None:
        """A system has one state at a time, so differing ones are those of several runs."""
        recording = self.recordings[name]
        for state in self.states if recording.clock else ():
            rows = np.flatnonzero(np.isfinite(recording.columns[state]))
            values, ticks = recording.columns[state][rows], recording.clock.ticks[rows]  # type: ignore[union-attr]
            differing = (np.diff(ticks) == 0) & (np.diff(values) != 0)
            # Times that were rounded make a few rows meet by chance.
            if differing.sum() > len(rows) / 4:
                raise InputError(
                    f"{self.place(name, rows[differing.argmax() + 1])} has the time of an earlier "
                    f"row, but another true {state!r}; if these are separate runs, name their "
                    "column with --recording, and otherwise give finer times or use --no-time"
                )


@dataclass(frozen=True)
class Dataset:
    """The series of one source, in order of appearance."""

    scenarios: list[DataScenario]
    skipped: dict[str, str]  # the reason, by id


def load_dataset(settings: DataSettings, source: Source | None = None, horizon: int = 1) -> Dataset:
    """Read `source`, or else the settings' files, once. Each series can be split for `horizon`."""
    from signalbench.data.reading.recording import read_each  # loads pandas

    if source is None and (isinstance(settings.data, tuple) or is_pattern(settings.data)):
        settings = build(DataSettings, dict(settings) | {"data": files_of(settings.data)})
    if isinstance(settings.data, tuple):
        return _of_recordings(
            settings, _read_files(settings, settings.data), settings.stem, horizon
        )
    source = source or FileSource(settings.data)
    if settings.id is None:
        return _of_recordings(settings, read_recordings(settings, source), source.name, horizon)
    dataset, siblings = Dataset([], {}), Siblings()
    for key, found in read_each(source, settings.names, settings).items():
        try:
            if isinstance(found, InputError):
                raise found
            scenario = DataScenario(settings, {"": found}, key)
            scenario.check(horizon)
            dataset.scenarios.append(replace(scenario, siblings=siblings))
            siblings.add(found, settings.column, scenario.test_rows(horizon))
        except InputError as error:
            if not isinstance(found, InputError):
                siblings.unranked[key] = found
            dataset.skipped[key] = str(error)
    if not dataset.scenarios:
        key, reason = next(iter(dataset.skipped.items()))
        raise InputError(f"{source.name}: none of its series can be compared. In {key!r}, {reason}")
    return dataset


def read_recordings(
    settings: DataSettings,
    source: Source,
    names: Sequence[str] | None = None,
    step: Spacing | None = None,
) -> dict[str, Recording]:
    """Each run in the source by its name, which is empty if there is no column of names."""
    from signalbench.data.reading.recording import read, read_each  # loads pandas

    names = settings.names if names is None else names
    if settings.recording is None:
        return {"": read(source, names, settings, step)}
    recordings = {}
    options = settings.model_copy(update={"id": settings.recording})
    steps = dict.fromkeys(read_each(source, names, options), step) if step else None
    for name, found in read_each(source, names, options, steps).items():
        if isinstance(found, InputError):
            where = f"recording {name!r}: " if name else ""
            raise InputError(f"{source.name}: {where}{found}")
        recordings[name] = found
    return recordings


def _read_files(settings: DataSettings, files: Sequence[Path]) -> dict[str, Recording]:
    """A run is named by its column, and by its file where that is needed to tell it apart."""
    found = [
        (stem, name, recording)
        for stem, file in zip(recording_names(files), files, strict=True)
        for name, recording in read_recordings(settings, FileSource(file)).items()
    ]
    if settings.recording and len({name for _, name, _ in found}) == len(found):
        return {name: recording for _, name, recording in found}
    return {f"{stem}/{name}" if name else stem: recording for stem, name, recording in found}


def _of_recordings(
    settings: DataSettings, recordings: dict[str, Recording], place: str, horizon: int
) -> Dataset:
    scenario = DataScenario(settings, recordings)
    with within(place):
        if settings.test_recordings and not settings.by_recording:
            raise InputError("test_recordings needs several files, or the column `recording`")
        _check_clocks(settings, recordings)
        scenario.check(horizon)
    return Dataset([scenario], {})


def _check_clocks(settings: DataSettings, recordings: dict[str, Recording]) -> None:
    """A row must mean the same in every recording, unless the methods are told the times."""
    steps = {name: one.clock and one.clock.step for name, one in recordings.items()}
    first, usual = max(steps.items(), key=lambda item: len(recordings[item[0]]))
    for name, step in steps.items():
        if step and usual and step.unit == usual.unit:
            alike = usual.multiples(np.array([0, step.step])) == 1
            if alike or settings.uneven or len(recordings[name]) == 1:
                continue
        elif step == usual:
            continue
        raise InputError(
            f"recording {name!r} has {f'steps of {step}' if step else 'no times'}, but {first!r} "
            f"has {f'steps of {usual}' if usual else 'none'}; give them times of one kind and step"
        )
