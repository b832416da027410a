"""Rank the methods on a series of your own, and keep the winner."""

import argparse
import hashlib
import io
import os
import re
import shlex
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from signalbench.api.lineup import lineup
from signalbench.commands.file_options import add_file_options, given, listed
from signalbench.commands.run import launch
from signalbench.core.validation import build
from signalbench.data.scenario import DataScenario
from signalbench.errors import InputError
from signalbench.execution.folders import OUTPUTS, Folders
from signalbench.execution.store import replacing
from signalbench.study.file import Study
from signalbench.study.plan import make_plan

ORIGINS = 3
HEADING = """\
# Written by `signalbench compare`. Edit it freely, and rerun it with `signalbench run`.
# Once it no longer matches this checksum, `compare` leaves it alone: {}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_options(parser)
    add = parser.add_argument
    add("--column", required=True, action="append", metavar="NAME", help="the series; may repeat")
    others = parser.add_mutually_exclusive_group().add_argument
    others("--inputs", type=listed, metavar="A,B", help="columns measured alongside it")
    others(
        "--from",
        dest="sources",
        type=listed,
        metavar="A,B",
        help="estimate the series from these columns alone, never from its own past",
    )
    add("--known-inputs", type=listed, metavar="A,B", help="columns that are known in advance")
    add("--methods", type=listed, metavar="A,B", help="in place of the default line-up")
    add("--test-rows", type=int, metavar="N", help="hold out exactly the last N rows")
    add("--horizon", type=int, metavar="N", help="predict N steps ahead (default: 1)")
    add("--direction-band", type=float, metavar="X", help="a change up to X counts as staying")
    add("--cores", metavar="N", help="how many cores to use (default: all)")
    add("--out", type=Path, metavar="DIR", help="where to write (default: results/FILE_COLUMN)")
    parser.epilog = "Options after -- go to Snakemake, as in: -- --dry-run"


def run(arguments: argparse.Namespace) -> None:
    if arguments.sources and arguments.horizon is not None:
        raise InputError("--from estimates each row from the others' same row; drop --horizon")
    name = re.sub(r"[^\w-]+", "_", f"{arguments.file.stem}_{arguments.column[0]}")[:48].strip("_-")
    folder = arguments.out or Path("results", name or "series")
    scenario = _scenario(arguments)
    data = build(DataScenario, scenario)
    horizon = 1 if arguments.horizon is None else arguments.horizon
    study: dict[str, Any] = {
        "name": name or "series",
        "results": folder,
        # A later origin would train on some of the rows that were to be held out.
        "replicates": ORIGINS if data.test_rows is None else 1,
        "tasks": ["filter" if data.states else "predict"],
        "horizons": [horizon],
        "scenarios": [scenario],
        "methods": [{}],
    }
    build(Study, study)
    splits = data.splits(study["replicates"], horizon)
    study["methods"] = lineup(arguments.methods, splits[0])
    checked = build(Study, study)
    make_plan(checked)
    Folders.of(checked, None).check_ours()
    if any(arguments.file.resolve().is_relative_to(folder.resolve() / out) for out in OUTPUTS):
        raise InputError(f"the results would replace {arguments.file}; choose another --out")

    study |= {"results": ".", "scenarios": [scenario | {"data": _seen_from(folder, data.data)}]}
    path = folder / "study.yaml"
    _write(path, study)
    rows = len(data.recording)
    print(f"Read {rows:,} rows; the last {rows - splits[0].first_scored:,} are scored.")
    print(*data.recording.notes, f"The study is {path}.", sep="\n")
    # Snakemake keeps its own records in the folder that it works in.
    options = ["--directory", str(folder.absolute()), *arguments.snakemake_options]
    launch(path, arguments.cores, None, options)


def _scenario(arguments: argparse.Namespace) -> dict[str, Any]:
    parts = {"column": arguments.column}
    if arguments.sources is not None:
        parts = {"column": arguments.sources, "states": arguments.column}
    settings = given(arguments, ("inputs", "known_inputs", "test_rows", "direction_band"))
    return {"data": str(arguments.file), **parts, **settings, **given(arguments)}


def _seen_from(folder: Path, file: Path) -> str:
    """A relative path where both lie in the working folder, so that they can move together."""
    folder, file = folder.resolve(), file.resolve()
    together = all(path.is_relative_to(Path.cwd()) for path in (folder, file))
    return os.path.relpath(file, folder) if together else str(file)


def _write(path: Path, study: dict[str, Any]) -> None:
    if os.path.lexists(path):
        found = path.read_bytes()
        if found != _signed(found.split(b"\n", HEADING.count("\n"))[-1]):
            raise InputError(
                f"{path} was written or edited by you, and is left alone; run it with "
                f"`signalbench run {shlex.quote(str(path))}`, or choose another --out"
            )
    yaml, body = YAML(typ="safe", pure=True), io.BytesIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 100
    yaml.dump(study, body)
    with replacing(path) as file:
        file.write(_signed(body.getvalue()))


def _signed(body: bytes) -> bytes:
    return HEADING.format(hashlib.sha256(body).hexdigest()[:12]).encode() + body
