"""The folder of a comparison, and the study that is written there."""

import hashlib
import io
import itertools
import os
import re
import shlex
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from signalbench.data.reading.header import plain
from signalbench.errors import InputError
from signalbench.execution.store import replacing

HEADING = """\
# Written by `signalbench compare`. Edit it freely, and rerun it with `signalbench run`.
# Once it no longer matches this checksum, `compare` leaves it alone: {}
"""
STUDY_FILE = "study.yaml"
# The keys of a data scenario that say which series it is of.
_SERIES_KEYS = ("column", "states", "id", "sheet")


def study_name(stem: str, column: str) -> str:
    return re.sub(r"[^\w-]+", "_", f"{stem}_{column}")[:48].strip("_-") or "series"


def default_folder(name: str, study: dict[str, Any], file: Path | None) -> Path:
    """results/<name>, or with a number after it if another comparison has that folder.

    `file` is None for a data frame, whose scenario's `data` is named by its content.
    """
    for number in itertools.count(1):
        folder = Path("results", name if number == 1 else f"{name}_{number}")
        if not os.path.lexists(folder):
            break
        ours, theirs = located(study, folder, file), _stored(folder)
        if theirs is None and (folder / STUDY_FILE).exists():
            break  # the user's own, which `check_folder` leaves alone
        if theirs and _question(theirs) == _question(ours):
            break
    return folder


def located(study: dict[str, Any], folder: Path, file: Path | None) -> dict[str, Any]:
    """The study as it is written in the folder, with a relative path so that it can be shared."""
    (scenario,) = study["scenarios"]
    if file is not None:
        scenario = scenario | {"data": os.path.relpath(file.resolve(), folder.resolve())}
    return study | {"results": ".", "scenarios": [scenario]}


def check_folder(folder: Path, study: dict[str, Any], replace: bool) -> None:
    """Refuse to write over a study of the user's, or unasked over that of another series."""
    path = folder / STUDY_FILE
    if not os.path.lexists(path):
        return
    if (theirs := _stored(folder)) is None:
        raise InputError(
            f"{path} was written or edited by you, and is left alone; run it with "
            f"`signalbench run {shlex.quote(str(path))}`, or choose another --out"
        )
    if not replace and _series(theirs) != _series(study):
        scenario = theirs["scenarios"][0]
        raise InputError(
            f"{folder} holds the comparison of "
            f"{', '.join(scenario.get('states') or scenario['column'])} "
            f"in {scenario['data']}; choose another --out, or add --replace"
        )


def write_study(folder: Path, study: dict[str, Any]) -> None:
    yaml, body = _yaml(), io.BytesIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 100
    yaml.dump(study, body)
    with replacing(folder / STUDY_FILE) as file:
        file.write(_signed(body.getvalue()))


def frame_file(digest: str) -> str:
    return f"frame_{digest[:12]}.parquet"


def is_frame_file(name: str) -> bool:
    return bool(re.fullmatch(r"frame_[0-9a-f]{12}\.parquet", name))


def _stored(folder: Path) -> dict[str, Any] | None:
    """The study that `compare` wrote there, unless it has been edited since."""
    if not (folder / STUDY_FILE).is_file():
        return None
    found = (folder / STUDY_FILE).read_bytes()
    if found != _signed(found.split(b"\n", HEADING.count("\n"))[-1]):
        return None
    study = _yaml().load(found)
    return located(study, folder, folder / study["scenarios"][0]["data"])


def _series(study: dict[str, Any]) -> list[Any]:
    scenario = study["scenarios"][0]
    file = "a frame" if is_frame_file(scenario["data"]) else scenario["data"]
    return [file, *(plain(str(scenario.get(key))) for key in _SERIES_KEYS)]


def _question(study: dict[str, Any]) -> list[Any]:
    """What makes two comparisons the same. Other methods or reading options make a rerun."""
    scenario = study["scenarios"][0]
    asked = [scenario.get(key) for key in ("data", "inputs", "known_inputs", "test_rows")]
    return [*_series(study), *asked, study["horizons"]]


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _signed(body: bytes) -> bytes:
    return HEADING.format(hashlib.sha256(body).hexdigest()[:12]).encode() + body
