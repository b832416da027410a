"""A data scenario's test errors by recording and by column, each in its own unit."""

from dataclasses import dataclass

import numpy as np

from signalbench.core.arrays import Array
from signalbench.evaluation.findings import Panel, ScenarioResult
from signalbench.evaluation.ranking import RankedMethod, Ranking


def is_recorded(part: ScenarioResult | Panel) -> bool:
    """Whether it is about recordings or true states, and not about one series' future."""
    if isinstance(part, Panel) or not (data := part.scenario.data) or data.id is not None:
        return False
    return bool(data.folds or (part.headline and part.headline.question.target == "state"))


def scored_columns(ranking: Ranking) -> tuple[str, ...]:
    data = ranking.scenario.data
    assert data
    return data.states if ranking.question.target == "state" else data.column


@dataclass(frozen=True)
class Tally:
    """Each array's last axis is the scored columns."""

    values: Array
    squares: Array
    inside: Array

    @classmethod
    def by_recording(cls, method: RankedMethod) -> dict[str, "Tally"]:
        found: dict[str, Array] = {}
        for score in method.scores:
            split = score.cell.replicate.read
            assert split and score.tallies is not None
            for name, own in zip(split.held_out or [""], score.tallies.swapaxes(0, 1), strict=True):
                found[name] = found.get(name, 0) + own
        return {name: cls(*tallies) for name, tallies in found.items()}

    @classmethod
    def of(cls, method: RankedMethod) -> "Tally":
        parts = [score.tallies for score in method.scores if score.tallies is not None]
        return cls(*np.hstack(parts).sum(axis=1))

    @property
    def rmse(self) -> Array:
        return np.sqrt(self.squares / np.where(self.values, self.values, np.nan))

    @property
    def coverage(self) -> Array:
        return self.inside / np.where(self.values, self.values, np.nan)
