"""Ranking the methods on a user's own data: the work of `compare`, in Python and as a command."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from signalbench.api import comparison_folder as place
from signalbench.api.frame_types import FrameTypes
from signalbench.api.given_model import GivenModel
from signalbench.api.in_process import fits_in_process, run_in_process
from signalbench.api.launch import launch
from signalbench.api.lineup import TRANSFORMERS, lineup
from signalbench.api.study_results import Data, StudyResults
from signalbench.core.progress import say
from signalbench.core.validation import build
from signalbench.data.dataset import Dataset, load_dataset
from signalbench.data.settings import DataSettings
from signalbench.data.sources import as_pandas, save_frame, source_of
from signalbench.errors import InputError
from signalbench.execution.folders import Folders
from signalbench.execution.locks import lock_store
from signalbench.execution.schedule import check_size
from signalbench.execution.store import Store
from signalbench.models.base import Model
from signalbench.models.tracing import trace
from signalbench.study.file import Study
from signalbench.study.plan import Plan, make_plan

Several: TypeAlias = Sequence[Data] | Mapping[Any, Data]

ORIGINS = 3
MOST_NOTES = 20


def compare(
    data: Data | Several,
    column: str | Sequence[str],
    time: str | bool | None = None,
    id: str | Sequence[str] | None = None,
    methods: Sequence[str | dict[str, Any]] | None = None,
    horizon: int = 1,
    test_rows: int | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    states: str | Sequence[str] | None = None,
    model: Model | str | None = None,
    recording: str | None = None,
    test_recordings: Sequence[str | int] | None = None,
    sources: Sequence[str] | None = None,
    cores: int | None = None,
    replace: bool = False,
    **options: Any,
) -> StudyResults:
    """Rank the methods on held-out rows of your data, and keep the winner.

    Args:
        data: A data frame, or the path of a file. A list of either, a mapping from names to frames
            or a pattern of files holds one recording in each.
        column: The series; or several, to predict together. With `states`, the readings.
        time: The column of times. By default one is looked for, in the index too.
        id: The column that tells many series apart, or a list of them.
        methods: Names, or entries as in a study, in place of the default line-up.
        horizon: How many steps ahead the ranked predictions are.
        test_rows: Hold out exactly this many last rows; by default 30%, from up to three origins.
        out: The folder of results; by default one under results/.
        states: Columns of true states, which are then estimated. They may have blanks.
        model: Your model of the system, or "file.py:Class". Its `state_names` include `states`.
        recording: The column that tells runs of one system apart.
        test_recordings: The runs to score; by default each is held out in turn.
        sources: Estimate `column` from these columns alone, never from its own past.
        cores: How many a long comparison may use; all by default. With 1 it starts no jobs.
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
    given |= {"states": states, "recording": recording, "test_recordings": test_recordings}
    if frames := _frames(data):
        given["recording"] = recording = recording or "recording"
        data = _stacked(frames, recording)
    if sources is not None and methods is None and model is None:
        methods = TRANSFORMERS
    scenario = scenario_of(column, sources, {k: v for k, v in given.items() if v is not None})
    folder = None if out is None else Path(out)
    folder = run_comparison(data, scenario, methods, horizon, folder, cores, replace, model=model)
    return StudyResults(folder, types=FrameTypes.of(data, id or recording, time))


def scenario_of(
    column: str | Sequence[str], sources: Sequence[str] | None, settings: dict[str, Any]
) -> dict[str, Any]:
    """The keys of a data scenario, apart from `data`."""
    parts: dict[str, Any] = {"column": column}
    if sources is not None:
        if "states" in settings:
            raise InputError("--from takes the column for the state; with --states, drop it")
        parts = {"column": sources, "states": column, "gaps": "refuse"}
    # NumPy's arrays and numbers, such as frame.run.unique()[-2:], as Python's.
    parts |= {key: np.asarray(v).tolist() if np.ndim(v) else v for key, v in settings.items()}
    return build(DataSettings, {"data": "", **parts}).model_dump(mode="json", include=set(parts))


def run_comparison(
    data: Data | Several,
    scenario: dict[str, Any],
    methods: Sequence[str | dict[str, Any]] | None,
    horizon: int,
    out: Path | None,
    cores: int | str | None,
    replace: bool,
    snakemake_options: Sequence[str] = (),
    model: Model | str | None = None,
) -> Path:
    """Write the study and run it. Returns its folder. Nothing is written unless all is in order."""
    if scenario.get("states") and horizon != 1:
        raise InputError("states are estimated from the readings up to their row; drop --horizon")
    given = None if model is None else GivenModel.of(model)
    named = _paths(data)
    dataset, scenario = _read(data, named, scenario, horizon, given)
    settings = dataset.scenarios[0].settings
    name = place.study_name(settings.stem, (settings.states or settings.column)[0])
    saved = dict(given.saved) if given else {}
    study = _study(name, {"data": named, **scenario}, horizon)
    study["methods"] = lineup(methods, dataset, horizon, given)
    if given and (plugins := [*map(str, given.plugins), *saved]):
        study["plugins"] = plugins
    if not named:
        content = _parquet(data, dataset)
        saved[file := place.frame_file(content)] = content
        study["scenarios"] = [{"name": "data", **scenario, "data": file}]
    folder = out or place.default_folder(name, study, saved)
    plan, written = _plan(study, folder, dataset, saved), place.located(study, folder, saved)
    folders = Folders.of(plan.study, None)
    folders.check_ours([*plan.study.data_files, *plan.study.plugins])
    place.check_folder(folder, written, replace)
    # The first lock keeps other comparisons out to the end; the run takes the store's for itself.
    with lock_store(Store(folders.workflow)):
        with lock_store(folders.store):
            place.check_folder(folder, written, replace)
            place.write_study(folder, written)
            place.write_saved(folder, saved)
        for note in (*_notes(plan, dataset), f"The study is {folder / place.STUDY_FILE}."):
            say(note)
        _run(plan, folders, cores, snakemake_options)
    return folder


def _frames(data: Data | Several) -> dict[Any, Any]:
    """By name, if the data are several frames. Those of a list count from 1."""
    if isinstance(data, Mapping):
        return dict(data)
    return dict(enumerate(data, 1)) if isinstance(data, list | tuple) and not _paths(data) else {}


def _stacked(frames: dict[Any, Any], recording: str) -> Data:
    import pandas as pd

    frames = {name: as_pandas(frame) for name, frame in frames.items()}
    if any(frame is None for frame in frames.values()):
        raise InputError("several recordings must be all paths, or all data frames")
    parts = [f if recording in f else f.assign(**{recording: name}) for name, f in frames.items()]
    return pd.concat(parts, ignore_index=all(isinstance(f.index, pd.RangeIndex) for f in parts))


def _paths(data: Data | Several) -> str | list[str] | None:
    """As a study names them, unless the data are in memory."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, list | tuple) and all(isinstance(one, str | os.PathLike) for one in data):
        return [os.fspath(one) for one in data]
    return None


def _read(
    data: Any,
    paths: str | list[str] | None,
    scenario: dict[str, Any],
    horizon: int,
    given: GivenModel | None,
) -> tuple[Dataset, dict[str, Any]]:
    """With the scenario as it was read: to a model of fixed steps, a gap is lost rows."""

    def load(keys: dict[str, Any]) -> tuple[Dataset, dict[str, Any]]:
        settings = build(DataSettings, {"data": paths or "data", **keys})
        return load_dataset(settings, None if paths else source_of(data), horizon), keys

    dataset, _ = load(scenario)
    fixed = given and not trace(given.model, timed=True).uses_dt
    if fixed and "gaps" not in scenario and any(one.uneven for one in dataset.scenarios):
        jitters = all(one.only_jitters for one in dataset.scenarios)
        with suppress(InputError):  # the plan then says why the model does not fit the times
            return load(scenario | {"gaps": "ignore" if jitters else "missing"})
    return dataset, scenario


def _plan(study: dict[str, Any], folder: Path, dataset: Dataset, saved: dict[str, bytes]) -> Plan:
    """Of a study whose folder has not been written yet."""
    with tempfile.TemporaryDirectory() as scratch:
        plugins = [Path(scratch, name) for name in study.get("plugins", ())]  # absolute ones stay
        for path in (path for path in plugins if path.name in saved):
            path.write_bytes(saved[path.name])
        checked = build(Study, study | {"results": folder, "plugins": plugins})
        plan = make_plan(checked, datasets={0: dataset})
    check_size(plan)
    return plan


def _run(plan: Plan, folders: Folders, cores: int | str | None, options: Sequence[str]) -> None:
    if not options and (str(cores) == "1" or fits_in_process(plan, folders.store)):
        run_in_process(plan, folders)
        return
    # Snakemake keeps its own records, with absolute paths, in the folder that it works in.
    own = folders.workflow.absolute() / "snakemake"
    launch(folders.results / place.STUDY_FILE, cores, None, ["--directory", str(own), *options])
    shutil.rmtree(own, ignore_errors=True)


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
    if scenario.get("states"):  # each method is fitted three times already, to choose the winner
        study["network_fits"] = 1
    return study | {"horizons": build(Study, study).horizons}


def _parquet(frame: Any, dataset: Dataset) -> bytes:
    """The columns in use."""
    first, content = dataset.scenarios[0], io.BytesIO()
    keys = filter(None, (*first.settings.ids, first.settings.recording))
    save_frame(frame, content, (*first.names, *first.recording.time_columns, *keys))
    return content.getvalue()


def _notes(plan: Plan, dataset: Dataset) -> list[str]:
    """What was read, and what was decided on the user's behalf."""
    rows, data = sum(one.rows for one in dataset.scenarios), dataset.scenarios[0]
    first = next(one.read for one in plan.replicates if one.read)
    opening = f"Read {rows:,} rows; the last {rows - first.first_scored:,} are scored."
    if data.id is not None:
        opening = f"Read {rows:,} rows of {len(dataset.scenarios):,} series."
    elif data.folds:
        held = "each is held out in turn" if data.folds[1:] else f"{len(data.folds[0])} held out"
        opening = f"Read {rows:,} rows of {len(data.recordings):,} recordings; {held}."
    notes = list(plan.notes)
    for one in dataset.scenarios:
        notes += (note for recording in one.recordings.values() for note in recording.notes)
        notes += (
            f"{value:.10g} in column {column!r}, {where}, is far from all other values, and is "
            "not learned from."
            for value, column, where in (() if one.states else one.outliers(one.whole()))
        )
    notes = list(dict.fromkeys(notes))
    more = [f"And {len(notes) - MOST_NOTES:,} more notes."] if len(notes) > MOST_NOTES else []
    return [opening, *notes[:MOST_NOTES], *more]
