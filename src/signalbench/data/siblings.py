"""What the series of one file have in common."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from signalbench.core.arrays import Array
from signalbench.data.reading.spacing import Spacing
from signalbench.preparation.periods import shared_calendar

if TYPE_CHECKING:
    from signalbench.data.reading.recording import Recording


@dataclass(eq=False)
class Siblings:
    """It is filled in as the file is read."""

    unranked: dict[str, Recording] = field(default_factory=dict)  # too short or constant, by id
    ranked: int = 0  # how many are compared
    _columns: dict[Spacing | None, list[tuple[Array, int]]] = field(default_factory=dict)
    _calendars: dict[tuple[Spacing | None, bool], tuple[float, ...]] = field(default_factory=dict)

    def add(self, recording: Recording, names: tuple[str, ...], test_rows: int) -> None:
        self.ranked += 1
        columns = self._columns.setdefault(_step(recording), [])
        columns += ((recording.columns[name], test_rows) for name in names)

    def calendar(self, recording: Recording, whole: bool) -> tuple[float, ...]:
        """Of the series with its step, from their training rows or from the `whole` of them."""
        step = _step(recording)
        if (step, whole) not in self._calendars:
            own, columns = step.calendar if step else (), self._columns.get(step, [])
            known = [values if whole else values[:-held_out] for values, held_out in columns]
            self._calendars[step, whole] = shared_calendar(known, own) if known[1:] else own
        return self._calendars[step, whole]


def _step(recording: Recording) -> Spacing | None:
    return recording.clock.step if recording.clock else None
