"""Ranking the methods on a user's own data: the work of `compare`, in Python and as a command."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from signalbench.api import comparison_folder as place
from signalbench.api.frame_types import FrameTypes
from signalbench.api.in_process import fits_in_process, run_in_process
from signalbench.api.launch import launch
from signalbench.api.lineup import lineup
from signalbench.api.study_results import Data, StudyResults
from signalbench.core.outliers import wild_rows
from signalbench.core.progress import say
from signalbench.core.validation import build
from signalbench.data.dataset import Dataset, load_dataset
from signalbench.data.settings import DataSettings
from signalbench.data.sources import FrameSource, save_frame, source_of
from signalbench.errors import InputError
from signalbench.execution.folders import Folders
from signalbench.execution.schedule import check_size
from signalbench.study.file import Study
from signalbench.study.plan import Plan, make_plan

ORIGINS = 3
MOST_NOTES = 20


def compare(
    data: Data,
    column: str | Sequence[str],
    time: str | bool | None = None,
    id: str | None = None,
    methods: Sequence[str | dict[str, Any]] | None = None,
    horizon: int = 1,
    test_rows: int | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    sources: Sequence[str] | None = None,
    cores: int | None = None,
    replace: bool = False,
    **options: Any,
) -> StudyResults:
    """Rank the methods on the last rows of your data, and keep the winner.

    Args:
        data: A data frame, or the path of a file.
        column: The series; or several, to predict together.
        time: The column of times. By default one is looked for, in the index too.
        id: The column that tells many series apart.
        methods: Names, or entries as in a study, in place of the default line-up.
        horizon: How many steps ahead the ranked predictions are.
        test_rows: Hold out exactly this many last rows; by default 30%, from up to three origins.
        out: The folder of results; by default one under results/.
        sources: Estimate `column` from these columns alone, never from its own past.
        cores: How many a long comparison may use; all by default.
        replace: Whether `out` may be taken from the comparison of another series.
        **options: Other keys of a data scenario, such as `inputs`, `known_inputs` or `gaps`.

    >>> import pandas as pd, signalbench as sb
    >>> frame = pd.DataFrame({"year": range(1950, 2000), "level": [7.0, 9.0] * 25})
    >>> results = sb.compare(frame, "level", methods=["autoregression"])  # doctest: +ELLIPSIS
    Read 50 rows...
    >>> results.forecast(steps=2).round(1)[["time", "predicted"]].values.tolist()
    [[2000.0, 7.0], [2001.0, 9.0]]
    """
    given = {"time": time, "id": id, "test_rows": test_rows, **options}
    scenario = scenario_of(column, sources, {k: v for k, v in given.items() if v is not None})
    folder = None if out is None else Path(out)
    folder = run_comparison(data, scenario, methods, horizon, folder, cores, replace)
    return StudyResults(folder, types=FrameTypes.of(data, id, time))


def scenario_of(
    column: str | Sequence[str], sources: Sequence[str] | None, settings: dict[str, Any]
) -> dict[str, Any]:
    """The keys of a data scenario, apart from `data`."""
    parts = {"column": column} if sources is None else {"column": sources, "states": column}
    checked = build(DataSettings, {"data": "", **parts, **settings})
    return checked.model_dump(mode="json", exclude_unset=True, exclude={"data"})


def run_comparison(
    data: Data,
    scenario: dict[str, Any],
    methods: Sequence[str | dict[str, Any]] | None,
    horizon: int,
    out: Path | None,
    cores: int | str | None,
    replace: bool,
    snakemake_options: Sequence[str] = (),
) -> Path:
    """Write the study and run it. Returns its folder. Nothing is written unless all is in order."""
    if scenario.get("states") and horizon != 1:
        raise InputError("--from estimates each row from the others' same row; drop --horizon")
    source = source_of(data)
    framed = isinstance(source, FrameSource)
    settings = build(DataSettings, {"data": "data" if framed else data, **scenario})
    name = place.study_name(settings.data.stem, (settings.states or settings.column)[0])
    study = _study(name, {"data": str(settings.data), **scenario}, horizon)
    dataset = load_dataset(settings, source, horizon)
    study["methods"] = lineup(methods, dataset, horizon)
    with _as_file(data, dataset) as file:
        own = None if framed else file
        if framed:
            study["scenarios"] = [{"name": "data", **scenario, "data": file.name}]
        folder = out or place.default_folder(name, study, own)
        plan = make_plan(build(Study, study | {"results": folder}), datasets={0: dataset})
        check_size(plan)
        folders = Folders.of(plan.study, None)
        folders.check_ours([file])
        place.check_folder(folder, written := place.located(study, folder, own), replace)
        place.write_study(folder, written)
        if framed:
            shutil.copyfile(file, folder / file.name)
    for earlier in folder.glob("*.parquet"):
        if place.is_frame_file(earlier.name) and earlier.name != file.name:
            earlier.unlink()
    for note in (*_notes(plan, dataset), f"The study is {folder / place.STUDY_FILE}."):
        say(note)
    if not snakemake_options and fits_in_process(plan, folders.store):
        run_in_process(plan, folders)
    else:
        # Snakemake keeps its own records, with absolute paths, in the folder that it works in.
        options = [
            "--directory",
            str(folders.workflow.absolute() / "snakemake"),
            *snakemake_options,
        ]
        launch(folder / place.STUDY_FILE, cores, None, options)
        shutil.rmtree(folders.workflow / "snakemake", ignore_errors=True)
    return folder


def _study(name: str, scenario: dict[str, Any], horizon: int) -> dict[str, Any]:
    """Without its methods yet."""
    study = {
        "name": name,
        "results": ".",
        # A later origin would train on some of the rows that were to be held out.
        "replicates": 1 if "test_rows" in scenario else ORIGINS,
        "tasks": ["filter" if scenario.get("states") else "predict"],
        "horizons": [horizon],
        "scenarios": [scenario],
        "methods": [{}],
    }
    return study | {"horizons": build(Study, study).horizons}


@contextmanager
def _as_file(data: Data, dataset: Dataset) -> Iterator[Path]:
    """The user's file; or the columns in use of a frame, in a file named by their content."""
    if isinstance(data, str | os.PathLike):
        yield Path(data)
        return
    first = dataset.scenarios[0]
    used = (*first.names, *first.recording.time_columns, first.settings.id or "")
    with tempfile.TemporaryDirectory() as scratch:
        save_frame(data, path := Path(scratch, "frame"), used)
        yield path.rename(
            path.with_name(place.frame_file(hashlib.sha256(path.read_bytes()).hexdigest()))
        )


def _notes(plan: Plan, dataset: Dataset) -> list[str]:
    """What was read, and what was decided on the user's behalf."""
    rows = sum(len(one.recording) for one in dataset.scenarios)
    first = next(one.read for one in plan.replicates if one.read)
    opening = f"Read {rows:,} rows; the last {rows - first.first_scored:,} are scored."
    if dataset.scenarios[0].id is not None:
        opening = f"Read {rows:,} rows of {len(dataset.scenarios):,} series."
    notes = [*plan.notes, *(note for one in dataset.scenarios for note in one.recording.notes)]
    for one in dataset.scenarios:
        values = one.whole().training
        for row, index in np.argwhere(wild_rows(values)):
            notes.append(
                f"{values.observations[row, index]:.10g} in column {one.column[index]!r}, "
                f"{one.recording.place(row)}, is far from all other values, and is not learned "
                "from."
            )
    notes = list(dict.fromkeys(notes))
    more = [f"And {len(notes) - MOST_NOTES:,} more notes."] if len(notes) > MOST_NOTES else []
    return [opening, *notes[:MOST_NOTES], *more]
