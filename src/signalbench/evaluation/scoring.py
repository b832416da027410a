"""Scoring stored estimates against the truth, one cell at a time."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.tasks import Target, Task
from signalbench.evaluation import direction
from signalbench.execution.results import Results, belief_about
from signalbench.execution.store import Outcome
from signalbench.execution.validation import HeldOutErrors
from signalbench.measures.metrics import METRICS
from signalbench.measures.truth import Truth
from signalbench.study.plan import Cell

CMSE_ROWS = 100
KEPT_VALUES = (
    2000  # a file's estimates stay in memory up to this size, since opening a cell is slow
)

Status = Literal["ok", "unreliable", "failed"]


def gerund(words: str) -> str:
    """From "predict y" to "Predicting y"."""
    verb, _, rest = words.partition(" ")
    return f"{verb.capitalize()}ing {rest}"


class Question(NamedTuple):
    """A task and a target. Methods are compared on one of these in one scenario, never across."""

    task: Task
    target: Target

    @property
    def order(self) -> tuple[bool, Task, bool]:
        return self.task.kind != "predict", self.task, self.target != "state"

    @property
    def doing(self) -> str:
        return gerund(str(self))

    @property
    def slug(self) -> str:
        ahead = f"_h{self.task.horizon}" if self.task.horizon else ""
        return f"{self.task.kind}_{self.target}{ahead}"

    def __str__(self) -> str:
        steps = self.task.horizon
        ahead = {0: "", 1: " 1 step ahead"}.get(steps, f" {steps} steps ahead")
        return f"{self.task.kind} the {self.target}{ahead}"


@dataclass(frozen=True)
class FloorScore:
    """The best known estimator on one test series. Unless exact, it is only a reference."""

    squared: Array  # (blocks,), as in `Score`
    by_component: Array
    exact: bool
    how: str
    constant_mse: float  # of always answering the training mean
    error: float = 0.0  # the share by which its MSE may exceed the best possible, if that is known


@dataclass(frozen=True)
class Score:
    """How one cell did on one question. A failed one has no numbers."""

    cell: Cell
    question: Question
    status: Status
    reason: str
    seconds: float
    block_rows: Array  # how many scored rows each block has
    by_sequence: bool  # whether the blocks are whole, independent sequences
    floor: FloorScore | None
    metrics: dict[str, float] = field(default_factory=lambda: dict.fromkeys(METRICS, math.nan))
    fit_seconds: float = math.nan
    step_seconds: float = math.nan
    squared: Array = field(default_factory=lambda: np.empty(0))  # (blocks,), summing to the MSE
    loss: Array = field(default_factory=lambda: np.empty(0))  # likewise, for what it is ranked by
    distance: Array | None = None  # likewise, from the estimate of an exact floor
    by_component: Array | None = None  # the MSE of each, where there are several
    confusion: direction.Confusion | None = None
    kept: Belief | None = None  # see `scored_belief`
    tallies: Array | None = None  # in a file; see `Truth.tallies`
    held_out: HeldOutErrors | None = None  # on the training rows of a file with true states

    @property
    def rows(self) -> int:
        return int(self.block_rows.sum())

    @property
    def mse(self) -> float:
        return self.metrics["mse"]

    @property
    def cmse(self) -> float:
        return self.mse * self.rows / CMSE_ROWS

    @property
    def floor_mse(self) -> float:
        return float(self.floor.squared.sum()) if self.floor else math.nan

    @property
    def floor_cmse(self) -> float:
        return self.floor_mse * self.rows / CMSE_ROWS

    def scored_belief(self, results: Results) -> Belief:
        """Its belief about the rows from the first scored one on."""
        if self.kept:
            return self.kept
        task, target = self.question
        belief = belief_about(results.outcome(self.cell).estimates[task], target)
        return belief[results.split(self.cell.replicate).first_scored :]


@dataclass(frozen=True)
class CellResult:
    """A cell's scores, and what it says about its fit."""

    cell: Cell
    scores: list[Score]
    status: Status
    reason: str
    diagnostics: dict[str, Any]
    tuned: dict[str, Any] | None  # the settings that tuning chose


class Scorer:
    """Scores the cells of one replicate, reading its series and its floor once."""

    @np.errstate(all="ignore")
    def __init__(self, results: Results, cells: list[Cell], stay_bands: dict[int, Array]) -> None:
        replicate = cells[0].replicate
        self._results, self._stay_bands = results, stay_bands
        self._split = results.split(replicate)
        questions = sorted({Question(*one) for cell in cells for one in cell.pairing.scored})
        models = (replicate.scenario.model, *(cell.pairing.model for cell in cells))
        model = next((one for one in models if one is not None), None)  # a file's is assumed
        self._truths = {
            target: Truth(replicate.scenario, self._split, target, model, cells[0].pairing.periods)
            for target in {question.target for question in questions}
        }
        self._floors: dict[Question, FloorScore] = {}
        self._ideals: dict[Question, Array] = {}
        self.floor_failure = ""
        if replicate in results.plan.floors:
            outcome = results.outcome(results.plan.floors[replicate])
            self.floor_failure = self._failure(outcome, questions)
            if not self.floor_failure:
                for question in questions:
                    self._score_floor(outcome, question)

    @np.errstate(all="ignore")
    def score(self, cell: Cell) -> CellResult:
        outcome = self._results.outcome(cell)
        questions = [Question(*one) for one in cell.pairing.scored]
        failure = self._failure(outcome, questions)
        scores = [self._score(cell, question, outcome, failure) for question in questions]
        if failure:
            return CellResult(cell, scores, "failed", failure, {}, None)
        estimates = list(outcome.estimates.values())
        reason = next((one.unreliable for one in estimates if one.unreliable), "")
        diagnostics = {k: v for one in reversed(estimates) for k, v in one.diagnostics.items()}
        tuned = outcome.tuning and outcome.tuning["best"]
        return CellResult(
            cell, scores, "unreliable" if reason else "ok", reason, diagnostics, tuned
        )

    def _failure(self, outcome: Outcome, questions: list[Question]) -> str:
        if outcome.failure:
            return outcome.failure
        for task, target in questions:
            mean = belief_about(outcome.estimates[task], target).mean
            if failure := self._truths[target].failure(mean):
                return failure
        return ""

    def _score_floor(self, outcome: Outcome, question: Question) -> None:
        estimate, truth = outcome.estimates[question.task], self._truths[question.target]
        belief = belief_about(estimate, question.target)
        exact = estimate.diagnostics["floor"] and not estimate.unreliable
        self._floors[question] = FloorScore(
            truth.blocks(belief, METRICS["mse"]),
            truth.by_component(belief.mean),
            exact,
            estimate.diagnostics["how"],
            truth.constant_mse(),
            estimate.diagnostics.get("error", 0.0),
        )
        if exact:
            self._ideals[question] = belief.mean

    def _score(self, cell: Cell, question: Question, outcome: Outcome, failure: str) -> Score:
        task, target = question
        truth = self._truths[target]
        failed = Score(
            cell,
            question,
            "failed",
            failure,
            outcome.seconds,
            truth.block_rows,
            truth.by_sequence,
            self._floors.get(question),
        )
        if failure:
            return failed
        estimate, ideal = outcome.estimates[task], self._ideals.get(question)
        belief = belief_about(estimate, target)
        rank_by = self._results.plan.study.rank_by
        loss = squared = truth.blocks(belief, METRICS["mse"])
        if truth.mixed_units or METRICS[rank_by].values is not METRICS["mse"].values:
            loss = truth.loss(belief, rank_by)
        held_out = estimate.diagnostics.get("held_out") if target == "state" else None
        confusion = kept = None
        if self._stay_bands and target == "observation":
            band = self._stay_bands[task.horizon]
            confusion = direction.confusion(self._split, belief.mean, task.horizon, band)
        if cell.scenario.data and belief.mean[self._split.first_scored :].size <= KEPT_VALUES:
            parts = belief[self._split.first_scored :].arrays()
            kept = Belief(**{name: part.copy() for name, part in parts.items()})
        return replace(
            failed,
            status="unreliable" if estimate.unreliable else "ok",
            reason=estimate.unreliable,
            metrics=truth.metrics(belief),
            fit_seconds=outcome.fit_seconds,
            step_seconds=outcome.task_seconds[task] / len(self._split.test),
            squared=squared,
            loss=loss,
            distance=None if ideal is None else truth.distance(belief.mean, ideal),
            by_component=truth.by_component(belief.mean) if belief.mean.shape[1] > 1 else None,
            confusion=confusion,
            kept=kept,
            tallies=truth.tallies(belief) if cell.scenario.data else None,
            held_out=held_out and HeldOutErrors(**{k: np.array(v) for k, v in held_out.items()}),
        )
