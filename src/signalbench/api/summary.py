"""How a run ended, kept beside its results."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from signalbench.execution.folders import Folders
from signalbench.execution.publishing import published
from signalbench.execution.store import write_json
from signalbench.study import identity
from signalbench.study.imports import PACKAGE
from signalbench.study.plan import Plan

REPORTING = ("data", "study", "execution", "evaluation", "report", "winners", "api", "dag")


class Summary(BaseModel):
    ranking: str  # the short one that a run prints last
    problem: str = ""  # why the answer is not whole

    @classmethod
    def read(cls, path: Path) -> "Summary | None":
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump())

    def text(self, folders: Folders) -> str:
        where = f"Results are in {folders.results}; start with report.html."
        return f"\n{self.ranking.rstrip()}\n\n{where}"


def stamp_of(plan: Plan, folders: Folders) -> Path:
    """The run's summary, in a file named by all that the tables and figures depend on."""
    study, keys = plan.study, list(dict.fromkeys(cell.key for cell in plan.every_cell))
    code = (path for one in REPORTING for path in sorted(PACKAGE.glob(f"{one}/**/*.*[!c]")))
    files = identity.file_digests([*study.data_files, *code])
    name = identity.digest(study.model_dump(mode="json"), keys, files)
    return folders.workflow / f"{name}.summary"


def finished(stamp: Path, folders: Folders) -> Summary | None:
    """The summary, if that run had no problem and its results are all still there."""
    summary, files = Summary.read(stamp), published(folders)
    whole = files and all((folders.results / name).exists() for name in files)
    return summary if whole and summary and not summary.problem else None
