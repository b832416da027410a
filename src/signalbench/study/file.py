"""The study file: its top-level keys, and reading it within limits."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from signalbench import limits
from signalbench.core.tasks import Kind, Task
from signalbench.core.validation import build
from signalbench.data.files import files_of
from signalbench.errors import InputError

StepCount = Annotated[int, Field(ge=1, le=limits.STEPS)]
Entries = Annotated[list[dict[str, Any]], Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


class Steps(Section):
    """Lengths of the simulated series."""

    train: StepCount = 10_000
    test: StepCount = 10_000


class Study(Section):
    """Which methods to compare, on which scenarios."""

    name: str
    """Names the folder of results."""
    scenarios: Entries
    """Models with their parameters, or data files."""
    methods: Entries
    """Methods with their settings."""
    seed: int = 1
    """Every random number derives from it."""
    steps: Steps = Steps()
    """Lengths of the simulated series, or one number for both."""
    replicates: int = Field(1, ge=1, le=limits.CELLS)
    """Independent repeats of a simulation, or rolling origins in a file."""
    warm_up: int = Field(100, ge=0)
    """Leading rows of a simulated test series that go unscored; at most a fifth of it."""
    tasks: list[Kind] = Field(["predict", "filter", "smooth"], min_length=1)
    """What an estimate of row t may see: earlier rows, rows up to t, or all rows."""
    horizons: list[Annotated[int, Field(ge=1, le=limits.HORIZON)]] = Field([1], min_length=1)
    """How many steps ahead to predict."""
    rank_by: Literal["mse", "rmse", "mae", "mase", "crps"] = "mse"
    """The measure of error by which methods are ranked."""
    network_fits: int = Field(3, ge=1, le=100)
    """Fits of a network, each with its own seed, in a file or a lone replicate: its luck."""
    plugins: list[Path] = []
    """Python files that define further models and methods."""
    batch_size: int | None = Field(None, ge=1)
    """Cells per Snakemake job; by default, enough that starting a job costs little."""
    results: Path | None = None
    """The folder of results, in place of results/<name>."""

    @field_validator("name")
    @classmethod
    def _fits_a_folder(cls, name: str) -> str:
        if (
            re.search(r"^\.|[/\\{}\x00-\x1f\x7f]", name)
            or not 0 < len(name.strip().encode()) <= 200
        ):
            raise ValueError(
                f"{name!r} cannot name a folder; use 1 to 200 bytes, "
                "with no leading dot and none of / \\ { }"
            )
        return name

    @field_validator("steps", mode="before", json_schema_input_type=Steps | StepCount)
    @classmethod
    def _one_length_for_both(cls, steps: Any) -> Any:
        return build(Steps, steps if isinstance(steps, dict) else {"train": steps, "test": steps})

    @property
    def data_files(self) -> list[Path]:
        given = (_paths(entry["data"], Path) for entry in self.scenarios if "data" in entry)
        return [file for data in given for file in files_of(data)]

    def all_tasks(self) -> tuple[Task, ...]:
        ahead = [Task("predict", horizon) for horizon in sorted(set(self.horizons))]
        return tuple(
            task for task in (*ahead, Task("filter"), Task("smooth")) if task.kind in self.tasks
        )


def read_study(path: Path, overrides: Mapping[str, Any] | None = None) -> Study:
    """Read a study, making its paths absolute. `overrides` replace top-level keys."""
    values = _read_yaml(path)
    if not isinstance(values, dict):
        raise InputError("a study is a mapping with the keys name, scenarios and methods")
    study = build(Study, {**values, **(overrides or {})})
    return with_paths(study, lambda name: (path.parent / name.expanduser()).resolve())


def with_paths(study: Study, change: Callable[[Path], Path]) -> Study:
    """The study with each of its paths changed."""
    return study.model_copy(
        update={
            "plugins": [change(plugin) for plugin in study.plugins],
            "results": study.results and change(study.results),
            "scenarios": [
                entry | {"data": _paths(entry["data"], change)} if "data" in entry else entry
                for entry in study.scenarios
            ],
            "methods": [
                entry | {"estimates": _paths(entry["estimates"], change)}
                if entry.get("method") == "imported" and isinstance(entry.get("estimates"), str)
                else entry
                for entry in study.methods
            ],
        }
    )


def _paths(data: Any, change: Callable[[Path], Path]) -> str | list[str]:
    """A scenario's file, or its list of them, changed."""
    if isinstance(data, list | tuple):
        return [str(change(Path(str(one)))) for one in data]
    return str(change(Path(str(data))))


def _read_yaml(path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number and `no` is a word
    try:
        if path.stat().st_size > limits.STUDY_BYTES:
            raise InputError(f"a study file may have at most {limits.STUDY_BYTES:,} bytes")
        root = yaml.compose(path.read_text(encoding="utf-8-sig"))
        if root is None:
            return None
        _check_expanded_size(root)
        return yaml.constructor.construct_document(root)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it with that encoding") from None
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}: " if mark else ""
        raise InputError(f"{where}not valid YAML: {getattr(error, 'problem', error)}") from None


def _check_expanded_size(root: Node) -> None:
    """Walk the document as its aliases would expand, giving up at the limit."""
    waiting, seen = [root], 1
    while waiting:
        node = waiting.pop()
        if isinstance(node, MappingNode | SequenceNode):
            pairs = isinstance(node, MappingNode)
            children = [part for pair in node.value for part in pair] if pairs else node.value
            waiting += children
            seen += len(children)
        if seen > limits.STUDY_VALUES:
            raise InputError(
                f"a study may hold at most {limits.STUDY_VALUES:,} values, aliases expanded"
            )
