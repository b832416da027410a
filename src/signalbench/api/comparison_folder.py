"""The folder of a comparison, and the study that is written there."""

import hashlib
import io
import itertools
import os
import re
import shlex
from collections.abc import Collection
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


def default_folder(name: str, study: dict[str, Any], saved: Collection[str]) -> Path:
    """results/<name>, or with a number after it if another comparison has that folder."""
    for number in itertools.count(1):
        folder = Path("results", name if number == 1 else f"{name}_{number}")
        if not os.path.lexists(folder):
            break
        ours, theirs = located(study, folder, saved), _stored(folder)
        if theirs is None and (folder / STUDY_FILE).exists():
            break  # the user's own, which `check_folder` leaves alone
        if theirs and _question(theirs) == _question(ours):
            break
    return folder


def located(study: dict[str, Any], folder: Path, saved: Collection[str] = ()) -> dict[str, Any]:
    """The study as it is written in the folder, with relative paths so that it can be shared.

    `saved` are the names of the files that are written beside it.
    """

    def relative(path: Any) -> Any:
        if isinstance(path, list):
            return [relative(one) for one in path]
        return path if path in saved else os.path.relpath(Path(path).resolve(), folder.resolve())

    (scenario,) = study["scenarios"]
    study = study | {"results": ".", "scenarios": [scenario | {"data": relative(scenario["data"])}]}
    return study | {"plugins": relative(study["plugins"])} if "plugins" in study else study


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


def frame_file(content: bytes) -> str:
    return f"frame_{hashlib.sha256(content).hexdigest()[:12]}.parquet"


def write_saved(folder: Path, saved: dict[str, bytes]) -> None:
    """What the caller had in memory, in place of such files of an earlier comparison."""
    for name, content in saved.items():
        with replacing(folder / name) as file:
            file.write(content)
    for earlier in folder.iterdir():
        if _is_saved(earlier.name) and earlier.name not in saved:
            earlier.unlink()


def _is_saved(name: object) -> bool:
    return bool(re.fullmatch(r"frame_[0-9a-f]{12}\.parquet|model_[0-9a-f]{12}\.json", str(name)))


def _stored(folder: Path) -> dict[str, Any] | None:
    """The study that `compare` wrote there, unless it has been edited since."""
    if not (folder / STUDY_FILE).is_file():
        return None
    found = (folder / STUDY_FILE).read_bytes()
    if found != _signed(found.split(b"\n", HEADING.count("\n"))[-1]):
        return None
    return _yaml().load(found)


def _series(study: dict[str, Any]) -> list[Any]:
    scenario = study["scenarios"][0]
    file = "a frame" if _is_saved(scenario["data"]) else scenario["data"]
    return [file, *(plain(str(scenario.get(key))) for key in _SERIES_KEYS)]


def _question(study: dict[str, Any]) -> list[Any]:
    """What makes two comparisons the same. Other methods or reading options make a rerun."""
    scenario = study["scenarios"][0]
    keys = ("data", "inputs", "known_inputs", "test_rows", "recording", "test_recordings")
    asked = [scenario.get(key) for key in keys]
    return [*_series(study), *asked, study["horizons"]]


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _signed(body: bytes) -> bytes:
    return HEADING.format(hashlib.sha256(body).hexdigest()[:12]).encode() + body
