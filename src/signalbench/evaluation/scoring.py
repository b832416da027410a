"""Scoring stored estimates against the truth, one cell at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.tasks import Target, Task
from signalbench.data.split import Split
from signalbench.evaluation import direction
from signalbench.execution.results import Results, belief_about
from signalbench.execution.store import Outcome
from signalbench.study.plan import Cell

BLOCKS = 128  # a cell's errors are kept as this many sums over consecutive rows
CMSE_ROWS = 100
LARGEST_ERROR = 1e60  # past it, the variance of squared errors would overflow

Status = Literal["ok", "unreliable", "failed"]


class Question(NamedTuple):
    """A task and a target. Methods are compared on one of these in one scenario, never across."""

    task: Task
    target: Target

    @property
    def order(self) -> tuple[bool, Task, bool]:
        return self.task.kind != "predict", self.task, self.target != "state"

    @property
    def doing(self) -> str:
        return str(self).replace(" ", "ing ", 1).capitalize()

    @property
    def slug(self) -> str:
        ahead = f"_h{self.task.horizon}" if self.task.horizon else ""
        return f"{self.task.kind}_{self.target}{ahead}"

    def __str__(self) -> str:
        steps = self.task.horizon
        ahead = f" {steps} step{'s' * (steps > 1)} ahead" if steps else ""
        return f"{self.task.kind} the {self.target}{ahead}"


@dataclass(frozen=True)
class Floor:
    """The best known estimator on one test series. Unless exact, it is only a reference."""

    mse: float
    squared: Array  # (blocks,)
    exact: bool
    how: str


@dataclass(frozen=True)
class Score:
    """How one cell did on one question. A failed one has no numbers."""

    cell: Cell
    question: Question
    status: Status
    reason: str = ""
    rows: int = 0
    floor: Floor | None = None
    mse: float = math.nan
    coverage: float = math.nan
    log_score: float = math.nan
    seconds: float = math.nan
    fit_seconds: float = math.nan
    step_seconds: float = math.nan
    squared: Array = field(default_factory=lambda: np.empty(0))  # (blocks,)
    distance: Array | None = None  # (blocks,), from the estimate of an exact floor
    confusion: direction.Confusion | None = None
    tuned: dict[str, Any] | None = None  # the settings that tuning chose
    sampled: bool = False  # whether its estimate has chains of parameters to show

    @property
    def cmse(self) -> float:
        return self.mse * self.rows / CMSE_ROWS

    @property
    def floor_mse(self) -> float:
        return self.floor.mse if self.floor else math.nan

    @property
    def floor_cmse(self) -> float:
        return self.floor_mse * self.rows / CMSE_ROWS


class Truth:
    """The values that one target of one test series is scored against."""

    def __init__(self, split: Split, target: Target) -> None:
        values = split.truth(target)
        assert values is not None
        self.counts = ~np.isnan(values)  # (steps, dim): which values are scored
        self.counts[~split.scored_rows()] = False
        self.values = values[self.counts]
        self.row_of = np.nonzero(self.counts)[0]
        starts = np.flatnonzero(np.diff(self.row_of, prepend=-1))
        self.rows = len(starts)
        self._edges = starts[block_edges(self.rows)[:-1]]

    def fault(self, mean: Array) -> str:
        """Why an estimate cannot be scored, or nothing if it can."""
        if not self.rows:
            return "no test row has a value to score against"
        with np.errstate(all="ignore"):
            bad = ~(np.abs(mean[self.counts] - self.values) < LARGEST_ERROR)
        if not bad.any():
            return ""
        value, row = mean[self.counts][bad][0], self.row_of[bad][0] + 1
        return f"it diverged: its estimate of row {row} is {value:.3g}"

    def gaps(self, mean: Array, other: Array | None = None) -> Array:
        """Squared differences from the truth, or from another estimate, summed in blocks."""
        base = self.values if other is None else other[self.counts]
        return np.add.reduceat((mean[self.counts] - base) ** 2, self._edges)

    def mse(self, squared: Array) -> float:
        return float(squared.sum() / len(self.values))

    def coverage(self, belief: Belief) -> float:
        with np.errstate(all="ignore"):
            band = belief.band()
        if band is None:
            return math.nan
        lower, upper = (end[self.counts] for end in band)
        if np.isnan(lower).any() or np.isnan(upper).any():
            return math.nan
        return float(np.mean((lower <= self.values) & (self.values <= upper)))

    def log_score(self, belief: Belief) -> float:
        """The mean log density of a value under a Gaussian of the stated mean and variance."""
        if belief.variance is None:
            return math.nan
        variance, error = belief.variance[self.counts], belief.mean[self.counts] - self.values
        with np.errstate(all="ignore"):
            return float(-0.5 * np.mean(np.log(2 * np.pi * variance) + error**2 / variance))


def block_edges(rows: int) -> NDArray[np.int64]:
    return np.linspace(0, rows, min(rows, BLOCKS) + 1).astype(np.int64)


class Marker:
    """Scores the cells of one replicate, reading its series and its floor once."""

    def __init__(self, results: Results, cells: list[Cell], bands: dict[int, Array]) -> None:
        replicate = cells[0].replicate
        self._results, self._bands = results, bands
        self._split = results.split(replicate)
        questions = {Question(*one) for cell in cells for one in cell.pairing.scored}
        self._truths = {target: Truth(self._split, target) for _, target in questions}
        self._floors: dict[Question, Floor] = {}
        self._ideals: dict[Question, Array] = {}
        self.floor_failure = ""
        if replicate not in results.plan.floors:
            return
        outcome = results.outcome(results.plan.floors[replicate])
        self.floor_failure = outcome.failure or self._fault(outcome, sorted(questions))
        for question in () if self.floor_failure else questions:
            estimate, truth = outcome.estimates[question.task], self._truths[question.target]
            mean = belief_about(estimate, question.target).mean
            exact = estimate.diagnostics["floor"] and not estimate.unreliable
            squared = truth.gaps(mean)
            floor = Floor(truth.mse(squared), squared, exact, estimate.diagnostics["how"])
            self._floors[question] = floor
            if exact:
                self._ideals[question] = mean

    def scores(self, cell: Cell) -> Iterator[Score]:
        outcome = self._results.outcome(cell)
        questions = [Question(*one) for one in cell.pairing.scored]
        failure = outcome.failure or self._fault(outcome, questions)
        for question in questions:
            rows, floor = self._truths[question.target].rows, self._floors.get(question)
            blank = Score(cell, question, "failed", failure, rows, floor, seconds=outcome.seconds)
            yield blank if failure else self._filled(blank, outcome)

    def _fault(self, outcome: Outcome, questions: list[Question]) -> str:
        for task, target in questions:
            mean = belief_about(outcome.estimates[task], target).mean
            if fault := self._truths[target].fault(mean):
                return fault
        return ""

    def _filled(self, blank: Score, outcome: Outcome) -> Score:
        task, target = blank.question
        estimate, truth = outcome.estimates[task], self._truths[target]
        belief, ideal = belief_about(estimate, target), self._ideals.get(blank.question)
        squared, confusion = truth.gaps(belief.mean), None
        if self._bands and target == "observation":
            band = self._bands[task.horizon]
            confusion = direction.confusion(self._split, belief.mean, task.horizon, band)
        return replace(
            blank,
            status="unreliable" if estimate.unreliable else "ok",
            reason=estimate.unreliable,
            mse=truth.mse(squared),
            coverage=truth.coverage(belief),
            log_score=truth.log_score(belief),
            fit_seconds=outcome.fit_seconds,
            step_seconds=outcome.task_seconds[task] / len(self._split.test),
            squared=squared,
            distance=None if ideal is None else truth.gaps(belief.mean, ideal),
            confusion=confusion,
            tuned=outcome.tuning and outcome.tuning["best"],
            sampled=bool(estimate.diagnostics.get("chains", {}).get("parameters")),
        )
