"""The files that a scenario's `data` names: one, a list, or a pattern such as runs/*.csv."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from signalbench.errors import InputError


def is_pattern(path: Path) -> bool:
    return bool(re.search(r"[*?[]", str(_below_existing(path)[1]))) and not path.exists()


def files_of(data: str | Path | Sequence[str | Path]) -> tuple[Path, ...]:
    """In the order given, and those of a pattern by name, with run2 before run10."""
    paths = [Path(data)] if isinstance(data, str | Path) else map(Path, data)
    files = tuple(file for path in paths for file in _matches(path))
    for file, count in Counter(map(os.path.realpath, files)).items():
        if count > 1:
            raise InputError(f"{file} is named twice, and would be both trained and tested on")
    return files


def recording_names(files: Sequence[Path]) -> list[str]:
    """Their stems, or as much of their paths as tells them apart."""
    paths = [Path(os.path.normpath(file.absolute())) for file in files]
    root = os.path.commonpath([path.parent for path in paths])
    within = [path.relative_to(root) for path in paths]
    choices = [path.stem for path in within], [str(path.with_suffix("")) for path in within]
    return next((one for one in choices if len(set(one)) == len(one)), list(map(str, within)))


def _matches(path: Path) -> list[Path]:
    if not is_pattern(path):
        return [path]
    folder, pattern = _below_existing(path)
    # Hidden files and a spreadsheet's lock files are no recordings.
    found = [one for one in folder.glob(str(pattern)) if one.is_file() and one.name[0] not in ".~"]
    if not found:
        raise InputError(f"no file matches {path}")
    return sorted(found, key=lambda one: re.sub(r"\d+", lambda n: n[0].zfill(20), str(one)))


def _below_existing(path: Path) -> tuple[Path, Path]:
    """The nearest folder that exists, whose name is no pattern whatever it holds, and the rest."""
    folder = next((one for one in path.parents if one.is_dir()), Path())
    return folder, path.relative_to(folder)
