"""How a run ended, kept beside its results."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from signalbench.execution.folders import Folders
from signalbench.execution.store import write_json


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
