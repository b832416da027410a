"""Running a study from Python."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from signalbench.api.launch import launch
from signalbench.api.study_results import StudyResults
from signalbench.core.validation import build, within
from signalbench.errors import InputError
from signalbench.execution.folders import Folders
from signalbench.study.file import Study, read_study, with_paths


def run_study(
    study: str | os.PathLike[str] | Mapping[str, Any],
    cores: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> StudyResults:
    """Run a study through Snakemake, computing only the cells that are not stored yet.

    Args:
        study: The path of a study file, or its content, with paths from the working folder.
        cores: How many to use; all by default.
        out: Write out/<name>/, in place of results/<name>/.

    Raises:
        InputError: The study has a mistake.
        RunError: The machine lost cells, or nothing could be ranked. What was computed is kept.

    >>> import signalbench as sb
    >>> results = sb.run_study({
    ...     "name": "walk", "steps": 200, "tasks": ["predict"],
    ...     "scenarios": [{"model": "noisy_ar1"}],
    ...     "methods": [{"method": "kalman"}, {"method": "mean"}],
    ... }, cores=1)  # doctest: +ELLIPSIS
    walk: 2 cells to compute...
    >>> results.ranking.label[0]
    'kalman'
    """
    folder = None if out is None else Path(out)
    if isinstance(study, Mapping):
        checked = with_paths(build(Study, _plain(study)), lambda path: path.expanduser().resolve())
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "study.yaml")
            content = checked.model_dump(mode="json", exclude_unset=True)
            path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
            try:
                launch(path, cores, folder)
            except InputError as error:  # without the name of a file that the caller never saw
                raise InputError(str(error).removeprefix(f"{os.path.relpath(path)}: ")) from None
    else:
        with within(str(study)):
            checked = read_study(Path(study))
        launch(Path(study), cores, folder)
    return StudyResults(Folders.of(checked, folder).results, checked.plugins)


def _plain(content: Mapping[str, Any]) -> dict[str, Any]:
    """As a file would hold it, with NumPy's numbers and arrays as Python's."""

    def convert(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise InputError(
                f"a study holds names and numbers, not a {type(value).__name__}; name a file for "
                "data, and put models and methods of your own in a file under `plugins`"
            )
        return value.tolist()

    return json.loads(
        json.dumps(dict(content), default=lambda v: str(v) if isinstance(v, Path) else convert(v))
    )
