"""Estimates that were made elsewhere, on the test series that `signalbench splits` writes."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Self
from urllib.parse import quote

import numpy as np
from pydantic import ConfigDict, Field, field_validator, model_validator

from signalbench import limits
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Kind, Target, Task
from signalbench.core.validation import within
from signalbench.errors import InputError
from signalbench.methods.bases.method import Estimator, Knows, Method, Needs, Side, Training
from signalbench.models.base import Model

PLACES = ("sequence", "row", "time", "scored")  # the columns of a split that only locate a row
SPREADS = ("variance", "lower", "upper", "covariance")
MOST_BYTES = 2**30
NEEDS: dict[Knows, Needs] = {
    "parameters": Needs(model=True, parameters=True),
    "form": Needs(model=True),
    "form and states": Needs(model=True, states=True),
    "states": Needs(states=True),
    "observations": Needs(),
}


def file_name(scenario: str) -> str:
    """A scenario's name as part of a file's, with what a file system would refuse as in a URL."""
    return re.sub(r'^\.|[%/\\:*?"<>|\x00-\x1f]', lambda found: _escaped(found[0]), scenario)


class Imported(Method):
    """Estimates from CSV files, made by other software on the series of `signalbench splits`."""

    model_config = ConfigDict(serialize_by_alias=True)
    checks_causality = False

    estimates: str = "{scenario}_{replicate}.csv"
    """The files, relative to the study; {scenario} and {replicate} are filled in for each cell."""
    task: Kind | None = None
    """What they answer; by default filter if the study scores that, or else its first task."""
    horizon: int | None = Field(None, ge=1, le=limits.HORIZON)
    """Of a prediction; by default the study's shortest."""
    target: Target | None = None
    """What a prediction is of; by default the observation."""
    knowledge: Knows | None = Field(None, alias="knows")
    """What the method was given, which sets its league; by default the columns of its target."""
    own_side: Side = Field("classical", alias="side")
    """Whether the report counts it as classical, a hybrid or a network."""

    @field_validator("estimates")
    @classmethod
    def _fillable(cls, pattern: str) -> str:
        if other := set(re.findall(r"\{(\w*)\}", Path(pattern).name)) - {"scenario", "replicate"}:
            raise ValueError(
                f"only {{scenario}} and {{replicate}} are filled in, not {{{min(other)}}}"
            )
        return pattern

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.task in ("filter", "smooth") and (self.horizon or self.target == "observation"):
            raise ValueError("a horizon and the target observation are for task: predict")
        return self

    def among(self, tasks: Collection[Task]) -> Self:
        """With its task settled, in a study that can score these."""
        predicts = self.horizon or self.target == "observation"
        first = "filter" if Task("filter") in tasks else next((one.kind for one in tasks), "filter")
        task = self.task or ("predict" if predicts else first)
        shortest = min((one.horizon for one in tasks if one.horizon), default=1)
        horizon = (self.horizon or shortest) if task == "predict" else None
        return self.model_copy(update={"task": task, "horizon": horizon})

    @property
    def needs(self) -> Needs:
        return NEEDS[self.knowledge or ("states" if self._target == "state" else "observations")]

    @property
    def side(self) -> Side:
        return self.own_side

    @property
    def learns(self) -> bool:
        return False

    def supports(self, task: Task) -> bool:
        kind = self.task or "filter"
        return task == Task(kind, (self.horizon or 1) if kind == "predict" else 0)

    def targets(self, task: Task) -> tuple[Target, ...]:
        return (self._target,)

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> None:
        """What it knows only says whom it is ranked with."""

    def objection(self, model: Model | None) -> str:
        return ""

    def source_files(self, scenario: str, replicate: int) -> list[Path]:
        values = {"scenario": file_name(scenario), "replicate": str(replicate)}
        return [
            Path(re.sub(r"\{(scenario|replicate)\}", lambda key: values[key[1]], self.estimates))
        ]

    def learn(self, training: Training) -> Learned:
        """Each test sequence's seed is one more than the last's, which tells it their numbers."""
        return {"first_seed": np.array(training.context.seed, np.uint64)}

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        context = fitted.context
        (path,) = self.source_files(context.scenario, context.replicate)
        with within(path.name):
            if not path.is_file():
                raise InputError(f"there is no such file in {path.parent.name}/")
            if (status := path.stat()).st_size > MOST_BYTES:
                raise InputError(f"it is past the limit of {MOST_BYTES:,} bytes")
            names, table = _read(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
            number = context.seed - int(fitted.learned["first_seed"]) + 1
            belief = _belief(names, _rows(names, table, number, len(series)))
        return Estimate(belief) if self._target == "state" else Estimate(observation=belief)

    @property
    def _target(self) -> Target:
        return self.target or ("observation" if self.task == "predict" else "state")


def _escaped(character: str) -> str:
    return "%2E" if character == "." else quote(character, safe="")


@lru_cache(maxsize=1)
def _read(path: Path, *version: int) -> tuple[list[str], Array]:
    """The columns' names, which are blank if there is no header, and the numbers."""
    try:
        lines = list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"), newline="")))
    except (UnicodeDecodeError, csv.Error):
        raise InputError("it is not a CSV file in UTF-8") from None
    while lines and not lines[-1]:
        lines.pop()
    if not lines:
        raise InputError("it is empty")
    headed = any(_number(field) is None for field in lines[0])
    names = [name.strip().lower() if headed else "" for name in lines[0] or [""]]
    table = np.empty((len(lines) - headed, len(names)))
    for row, fields in enumerate(lines[headed:]):
        values = list(map(_number, fields or [""]))
        if len(values) != len(names) or None in values:
            raise InputError(f"line {row + 1 + headed} is not {len(names)} numbers between commas")
        table[row] = values
    return names, table


def _number(field: str) -> float | None:
    try:
        return np.nan if field.strip() in ("", "NA") else float(field)
    except ValueError:
        return None


def _rows(names: list[str], table: Array, sequence: int, steps: int) -> Array:
    """Those of one test sequence, in order."""
    if "sequence" in names:
        table = table[table[:, names.index("sequence")] == sequence]
    elif sequence > 1:
        raise InputError("there are several test sequences, so it needs their column `sequence`")
    if len(table) != steps:
        raise InputError(
            f"it has {len(table):,} rows for test sequence {sequence}, which has {steps:,}; give "
            "every row of the test file, with its column `sequence` if there are several"
        )
    if "row" in names and (table[:, names.index("row")] != np.arange(1, steps + 1)).any():
        raise InputError(f"its column `row` does not count from 1 to {steps:,}")
    return table


def _belief(names: list[str], table: Array) -> Belief:
    """A column is a mean, unless a word in its name is one of `SPREADS`."""
    columns: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        kind = next((word for word in re.findall("[a-z]+", name) if word in SPREADS), "mean")
        if name not in PLACES:
            columns.setdefault(kind, []).append(index)
    if not (size := len(columns.get("mean", ()))):
        raise InputError("it has no column of estimates")
    for kind, own in columns.items():
        if len(own) != (needed := size**2 if kind == "covariance" else size):
            raise InputError(
                f"it has {size} columns of means, so {needed} of {kind}, not {len(own)}"
            )
    if ("lower" in columns) != ("upper" in columns):
        raise InputError("it has only one end of a band; give both lower and upper")
    parts = {kind: table[:, own] for kind, own in columns.items()}
    if "covariance" in parts:
        parts["covariance"] = parts["covariance"].reshape(-1, size, size)
    belief = Belief(**parts)  # type: ignore[arg-type]
    if belief.variance is not None and (belief.variance < 0).any():
        raise InputError("it has a negative variance")
    if "lower" in parts and (parts["lower"] > parts["upper"]).any():
        raise InputError("it has a band whose lower end is above its upper")
    return belief
