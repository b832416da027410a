"""Where a study's files lie."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from signalbench.errors import InputError
from signalbench.execution.store import Store
from signalbench.study.file import Study

OUTPUTS = (
    "scores.csv",
    "ranking.csv",
    "predictions.csv",
    "parameters.csv",
    "states.csv",
    "components.csv",
    "tables",
    "figures",
    "report.html",
    "run.json",
    "winners",
)


@dataclass(frozen=True)
class Folders:
    results: Path
    store: Store

    @classmethod
    def of(cls, study: Study, out: Path | None) -> "Folders":
        """Studies under one `out` share a store. One that names its own folder keeps its own."""
        if out is None and study.results:
            return cls(study.results, Store(study.results / ".store"))
        out = out or Path("results")
        return cls(out / study.name, Store(out / ".store"))

    @property
    def workflow(self) -> Path:
        """The latest run's bookkeeping: its plan, the marks of finished jobs, and logs."""
        return self.results / ".workflow"

    @property
    def snapshot(self) -> Path:
        return self.workflow / "plan.json"

    @property
    def manifest(self) -> Path:
        return self.workflow / "written.json"

    @property
    def marks(self) -> Path:
        return self.workflow / "done"

    def mark(self, rule: str, batch: str) -> Path:
        return self.marks / f"{rule}-{batch}.json"

    def log(self, job: str) -> Path:
        return self.workflow / "logs" / f"{job}.log"

    def check_ours(self, sources: Iterable[Path] = ()) -> None:
        """Results replace whatever has their names, which must then be earlier results."""
        if re.search(r"[{}]|<\w+>", str(self.results)):
            raise InputError(
                f"Snakemake cannot write to {self.results}; avoid {{ }} and < > in the name and "
                "path"
            )
        for path, name in product(sources, OUTPUTS):
            if path.resolve().is_relative_to(self.results.resolve() / name):
                raise InputError(f"the results would replace {path}; move it out of {name}")
        for name in () if self.workflow.exists() else OUTPUTS:
            if (self.results / name).exists():
                raise InputError(
                    f"{self.results / name} was not written by signalbench, and would be "
                    "replaced; move it, or choose another folder"
                )


def bookkeeping(store: Store, pattern: str) -> list[Path]:
    """The matching files in the workflow folder of each study that lies beside this store."""
    out = store.root.parent
    return [*out.glob(f".workflow/{pattern}"), *out.glob(f"*/.workflow/{pattern}")]
