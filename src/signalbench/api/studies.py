"""Running a study from Python."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from signalbench.api.given_model import GivenModel
from signalbench.api.in_process import is_small, run_in_process
from signalbench.api.launch import launch
from signalbench.api.study_results import StudyResults
from signalbench.api.summary import stamp_of
from signalbench.core.validation import build, within
from signalbench.errors import InputError
from signalbench.execution.folders import Folders
from signalbench.execution.schedule import check_size
from signalbench.models.base import Model
from signalbench.study.file import Study, read_study, with_paths
from signalbench.study.plan import make_plan
from signalbench.system import seldom_collecting


def run_study(
    study: str | os.PathLike[str] | Mapping[str, Any],
    cores: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> StudyResults:
    """Run a study, computing only the cells that are not stored yet.

    A small one runs in this process, and any other through Snakemake.

    Args:
        study: The path of a study file, or its content, with paths from the working folder.
            There a `model` may also be an `sb.Model` itself, such as one from a notebook.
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
        saved: dict[str, bytes] = {}
        checked = build(Study, _plain(_with_named_models(study, saved)))
        checked = with_paths(checked, lambda path: path.expanduser().resolve())
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "study.yaml")
            content = checked.model_dump(mode="json", exclude_unset=True)
            for name, model in saved.items():
                Path(scratch, name).write_bytes(model)
                content["plugins"] = [*content.get("plugins", ()), name]
            path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
            try:
                run_file(path, cores, folder)
            except InputError as error:  # without the name of a file that the caller never saw
                raise InputError(str(error).removeprefix(f"{os.path.relpath(path)}: ")) from None
    else:
        with within(str(study)):
            checked = read_study(Path(study))
        run_file(Path(study), cores, folder)
    return StudyResults(Folders.of(checked, folder).results, checked.plugins)


@seldom_collecting()
def run_file(
    path: Path, cores: int | str | None, out: Path | None, options: Sequence[str] = ()
) -> None:
    """Run the study in a file. `options` go to Snakemake, which is then always used."""
    if not options:
        if str(cores or "all") != "all" and not (str(cores).isdecimal() and int(str(cores))):
            raise InputError(f"cores must be a whole number from 1, or all, not {cores!r}")
        with within(os.path.relpath(path)):
            plan = make_plan(read_study(path))
            check_size(plan)
        if is_small(plan):
            folders = Folders.of(plan.study, out)
            folders.check_ours([path, *plan.study.plugins, *plan.study.data_files])
            return run_in_process(plan, folders, stamp_of(plan, folders))
    return launch(path, cores, out, options)


def _with_named_models(content: Any, saved: dict[str, bytes]) -> Any:
    """With names in place of the models in it. `saved` gains the files that define those."""
    if isinstance(content, list | tuple):
        return [_with_named_models(one, saved) for one in content]
    if not isinstance(content, Mapping):
        return content
    plain = {key: _with_named_models(value, saved) for key, value in content.items()}
    if not isinstance(model := plain.get("model"), Model | type):
        return plain
    given = GivenModel.of(model)
    saved |= given.saved
    del plain["model"]
    varied = plain.get("grid", ())
    return {key: value for key, value in given.keys.items() if key not in varied} | plain


def _plain(content: Mapping[str, Any]) -> dict[str, Any]:
    """As a file would hold it, with NumPy's numbers and arrays as Python's."""

    def convert(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise InputError(
                f"a study holds names and numbers, not a {type(value).__name__}; name a file for "
                "data, and put methods of your own in a file under `plugins`"
            )
        return value.tolist()

    return json.loads(
        json.dumps(dict(content), default=lambda v: str(v) if isinstance(v, Path) else convert(v))
    )
