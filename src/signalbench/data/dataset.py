"""The series of a file or a data frame, and how each is split for training and scoring."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.core.validation import within
from signalbench.data.settings import DataSettings
from signalbench.data.sources import FileSource, Source
from signalbench.data.split import Split, training_rows
from signalbench.errors import InputError

if TYPE_CHECKING:
    from signalbench.data.reading.recording import Recording

TEST_SHARE = 0.3
LEAST_TRAINING_VALUES = 8
LEAST_ROWS_PER_ORIGIN = 100


@dataclass(frozen=True, eq=False)
class DataScenario:
    """One recorded series."""

    settings: DataSettings
    recording: Recording
    id: str | None = None  # among several of one source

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
        """Up to `replicates` rolling origins, whose scored stretches make up the test rows."""
        series, rows, test_rows = self._series(), len(self.recording), self.test_rows(horizon)
        scored = np.isfinite(self.recording.stack(self.column + self.states))
        for count in range(min(replicates, test_rows // LEAST_ROWS_PER_ORIGIN), 1, -1):
            size = test_rows if self.settings.test_rows else test_rows - test_rows % count
            stretches = list(pairwise(rows - size + size * i // count for i in range(count + 1)))
            if all(scored[start:stop].any(axis=0).all() for start, stop in stretches):
                return [self._split(series, horizon, start, stop) for start, stop in stretches]
        return [self._split(series, horizon, rows - test_rows, rows)]

    def whole(self) -> Split:
        """Every row for training, and none scored."""
        rows = len(self.recording)
        self._check_training(rows, "")
        return self._split(self._series(), 0, rows, rows)

    def test_rows(self, horizon: int) -> int:
        """How many rows are held out. A series that cannot be compared so is refused."""
        rows, columns = len(self.recording), self.recording.columns
        count = round(TEST_SHARE * rows)
        if horizon > 1:  # training ends a horizon before the test rows, so a short series has fewer
            count = min(count, rows - horizon + 1 - LEAST_TRAINING_VALUES)
        count = self.settings.test_rows or max(count, 1)
        self._check_training(
            training_rows(rows - count, horizon, rows), f", once {count} are held out"
        )
        for name in self.column + self.states:
            if np.isnan(columns[name][-count:]).all():
                raise InputError(
                    f"column {name!r} has no value in the last {count} rows, so nothing can be "
                    "scored; remove the empty rows or hold out more with test_rows"
                )
        for name in self.states or self.column:
            if (low := np.nanmin(columns[name])) == np.nanmax(columns[name]):
                raise InputError(
                    f"column {name!r} is constant, at {low:.12g}, so there is nothing to estimate; "
                    "choose a column that varies"
                )
        return count

    def band(self, training: Array, horizon: int) -> Array:
        """For each observed column, the largest change over `horizon` rows that counts as none."""
        if self.settings.direction_band is not None:
            return np.full(training.shape[1], self.settings.direction_band)
        changes = np.abs(training[horizon:] - training[:-horizon])
        seen = [column[np.isfinite(column)] for column in changes.T]
        return np.array([np.quantile(column, 1 / 3) if len(column) else 0.0 for column in seen])

    def _series(self) -> Series:
        table, clock = self.recording.stack(self.names), self.recording.clock
        return self.settings.series(table, *((clock.ticks, clock.step) if clock else (None, None)))

    def _split(self, series: Series, horizon: int, start: int, stop: int) -> Split:
        trained, states = training_rows(start, horizon, stop), self.recording.stack(self.states)
        learned, scored = (states[:trained], states[:stop]) if self.states else (None, None)
        measured = len(self.settings.inputs)
        return Split(series[:trained], series[:stop], learned, scored, start, measured)

    def _check_training(self, rows: int, when: str) -> None:
        for name, values in self.recording.columns.items():
            count = np.isfinite(values[: max(rows, 0)]).sum()
            if count < LEAST_TRAINING_VALUES:
                raise InputError(
                    f"column {name!r} has {count} values to train on in its "
                    f"{len(values)} rows{when}; at least {LEAST_TRAINING_VALUES} are needed"
                )


@dataclass(frozen=True)
class Dataset:
    """The series of one source, in order of appearance."""

    scenarios: list[DataScenario]
    skipped: dict[str, str]  # the reason, by id


def load_dataset(settings: DataSettings, source: Source | None = None, horizon: int = 1) -> Dataset:
    """Read `source`, or else the settings' file, once. Each series can be split for `horizon`."""
    from signalbench.data.reading.recording import read, read_each  # loads pandas

    source = source or FileSource(settings.data)
    if settings.id is None:
        scenario = DataScenario(settings, read(source, settings.names, settings))
        with within(source.name):
            scenario.test_rows(horizon)
        return Dataset([scenario], {})
    dataset = Dataset([], {})
    for key, found in read_each(source, settings.names, settings).items():
        try:
            if isinstance(found, InputError):
                raise found
            scenario = DataScenario(settings, found, key)
            scenario.test_rows(horizon)
            dataset.scenarios.append(scenario)
        except InputError as error:
            dataset.skipped[key] = str(error)
    if not dataset.scenarios:
        key, reason = next(iter(dataset.skipped.items()))
        raise InputError(f"{source.name}: none of its series can be compared. In {key!r}, {reason}")
    return dataset
