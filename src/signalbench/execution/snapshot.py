"""The copy of a run's plan that its jobs work from, so the study may be edited meanwhile."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from signalbench.errors import InputError
from signalbench.execution.folders import Folders
from signalbench.execution.store import Store, write_json
from signalbench.study.file import Study, with_paths


class Snapshot(BaseModel):
    """Its paths are relative to the folder of results, which may be moved or shared."""

    run: dict[str, Any]  # see provenance.describe_run
    batches: dict[str, list[str]]  # the keys of each one's cells or series
    trials: list[str]  # the keys of the tuning journals
    store: str
    study: dict[str, Any] = {}
    entries: dict[str, list[int]] = {}  # the entries under `scenarios` that each batch needs
    retries: int = 0

    @classmethod
    def read(cls, path: Path) -> "Snapshot":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} is damaged; run its study again, which mends it") from None

    def write(self, folders: Folders) -> None:
        write_json(folders.snapshot, self.model_dump(mode="json"))

    def folders(self, path: Path) -> Folders:
        """Those of the run, given where this snapshot lies."""
        results = path.parents[1]
        return Folders(results, Store((results / self.store).resolve()))

    def located_study(self, path: Path) -> Study:
        return with_paths(Study(**self.study), lambda name: (path.parents[1] / name).resolve())


def relative_to_results(path: Path, folders: Folders) -> Path:
    return Path(os.path.relpath(path.resolve(), folders.results.resolve()))


def used_keys(snapshots: Iterable[Snapshot]) -> set[str]:
    return {
        key for one in snapshots for keys in (one.trials, *one.batches.values()) for key in keys
    }
