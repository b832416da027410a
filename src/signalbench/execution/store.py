"""Computed cells and simulated series, each a file named by its key and written by rename."""

from __future__ import annotations

import json
import os
import re
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, get_args

import numpy as np

from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.progress import say
from signalbench.core.series import Series
from signalbench.core.tasks import Target, Task
from signalbench.data.split import Split
from signalbench.errors import InputError
from signalbench.study import reads

FORMAT = 1
DAMAGE = (EOFError, ValueError, TokenError, NotImplementedError, zipfile.BadZipFile)
KINDS = {"cells": ".npz", "series": ".npz", "trials": ".log", "fits": ".npz", "reads": ".json"}


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file so that it is either whole or as it was; if `durable`, after a power cut too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=1).encode())


def write_arrays(path: Path, arrays: dict[str, Any], durable: bool = True) -> None:
    with replacing(path, durable) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return dict(np.load(file))


def drop_damaged(path: Path) -> None:
    say(f"  {path.parent.name}/{path.name} was damaged, and is made again")
    path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Outcome:
    """What came of computing a cell. Times are CPU seconds."""

    estimates: dict[Task, Estimate] = field(default_factory=dict)
    failure: str = ""  # why there are no estimates
    seconds: float = 0.0  # in all
    fit_seconds: float = 0.0  # tuning included
    task_seconds: dict[Task, float] = field(default_factory=dict)
    tuning: dict[str, Any] | None = None  # see tuning.tune
    cpu: str = ""


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, kind: str, key: str) -> Path:
        return self.root / kind / f"{key}{KINDS[kind]}"

    def has(self, kind: str, key: str) -> bool:
        return self.path(kind, key).exists()

    def whole(self, kind: str, wanted: set[str]) -> set[str]:
        """Those of the keys whose files are there, after dropping any that were cut short."""
        found = wanted & self.keys(kind)
        damaged = {key for key in found if not zipfile.is_zipfile(self.path(kind, key))}
        for key in damaged:
            drop_damaged(self.path(kind, key))
        return found - damaged

    def files(self) -> list[Path]:
        """All that it wrote, with what a kill left unfinished."""
        ours = re.compile(r"[0-9a-f]{24}\.(npz|log|json)|\.[0-9a-f]{32}\.partial")
        return [p for kind in KINDS for p in self.root.glob(f"{kind}/*") if ours.fullmatch(p.name)]

    def keys(self, kind: str) -> set[str]:
        return {path.stem for path in (self.root / kind).glob(f"*{KINDS[kind]}")}

    def note_reads(self, key: str, digests: dict[str, str]) -> None:
        """Keep, beside a cell or a series, a hash of each file that a plug-in read for it."""
        if digests:
            write_json(self.path("reads", key), {self._relative(p): d for p, d in digests.items()})

    def outdated(self, wanted: set[str]) -> set[str]:
        """Those of the keys for which a plug-in read a file that has since changed."""

        def stale(key: str) -> bool:
            try:
                digests = json.loads(self.path("reads", key).read_bytes())
            except ValueError:
                return True
            return reads.changed({str(self.root / name): one for name, one in digests.items()})

        return set(filter(stale, wanted & self.keys("reads")))

    def _relative(self, path: str) -> str:
        """So that a project can be moved with its results."""
        return os.path.relpath(Path(path).resolve(), self.root.resolve())

    def save_split(self, key: str, split: Split) -> None:
        arrays = {
            "training": split.training.observations,
            "training_inputs": split.training.inputs,
            "training_states": split.training_states,
            "training_starts": np.array(split.training.starts),
            "test_starts": np.array(split.test.starts),
            "test": split.test.observations,
            "test_inputs": split.test.inputs,
            "test_states": split.test_states,
        }
        self.save("series", key, arrays)

    def load_split(self, key: str) -> Split | None:
        if (arrays := self.load("series", key)) is None:
            return None
        training, test = (
            Series(
                arrays[part],
                arrays[f"{part}_inputs"],
                starts=tuple(arrays[f"{part}_starts"].tolist()),
            )
            for part in ("training", "test")
        )
        return Split(
            training, test, arrays["training_states"], arrays["test_states"], first_scored=0
        )

    def save_outcome(self, key: str, outcome: Outcome) -> None:
        arrays: dict[str, Any] = {}
        notes = []
        for index, (task, estimate) in enumerate(outcome.estimates.items()):
            notes.append(
                {
                    "task": vars(task),
                    "seconds": outcome.task_seconds[task],
                    "unreliable": estimate.unreliable,
                    "diagnostics": dict(estimate.diagnostics),
                }
            )
            for target in get_args(Target):
                if belief := getattr(estimate, target):
                    arrays |= {f"{index}.{target}.{k}": a for k, a in belief.arrays().items()}
        record = vars(outcome) | {"format": FORMAT, "estimates": notes, "task_seconds": None}
        text = json.dumps(record, default=lambda value: np.asarray(value).tolist())
        self.save("cells", key, arrays | {"record": np.bytes_(text)})

    def load_outcome(self, key: str) -> Outcome | None:
        if (arrays := self.load("cells", key)) is None:
            return None

        def belief(prefix: str) -> Belief | None:
            parts = {k.rpartition(".")[2]: a for k, a in arrays.items() if k.startswith(prefix)}
            return Belief(**parts) if parts else None

        record = json.loads(arrays["record"].item())
        if record.pop("format") > FORMAT:
            raise InputError(f"{self.root} was written by a newer signalbench; upgrade this one")
        estimates, task_seconds = {}, {}
        for index, note in enumerate(record["estimates"]):
            task = Task(**note["task"])
            task_seconds[task] = note["seconds"]
            estimates[task] = Estimate(
                state=belief(f"{index}.state"),
                observation=belief(f"{index}.observation"),
                unreliable=note["unreliable"],
                diagnostics=note["diagnostics"],
            )
        return Outcome(**record | {"estimates": estimates, "task_seconds": task_seconds})

    def load(self, kind: str, key: str) -> dict[str, Any] | None:
        """The stored arrays, or None if they are missing or damaged."""
        try:
            return read_arrays(self.path(kind, key))
        except FileNotFoundError:
            return None
        except DAMAGE:
            drop_damaged(self.path(kind, key))
            return None

    def save(self, kind: str, key: str, arrays: dict[str, Any]) -> None:
        # Waiting for the disk takes longer than a small cell, and a checksum shows any damage.
        write_arrays(self.path(kind, key), arrays, durable=False)
