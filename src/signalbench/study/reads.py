"""The files that plug-ins read, so that a cell is computed again when one of them changes."""

import hashlib
import inspect
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import platformdirs

READS = "__files_read__"  # in a plug-in's globals: each path, and whether it was only read
_NOT_THE_USERS = (
    *(sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])),
    *(platformdirs.user_cache_dir(), "/dev", "/proc", "/sys", "/etc", "/usr"),
)


def watch(namespace: dict[str, Any]) -> None:
    """From now on, note the files that are opened while code with these globals is running."""
    _listen()
    namespace[READS] = {}


def files_read(classes: Iterable[type]) -> dict[str, str]:
    """A hash of each file that the plug-ins of these classes have read so far, by its path."""
    modules = {inspect.getmodule(parent) for cls in classes for parent in cls.__mro__}
    opened = [item for module in modules for item in getattr(module, READS, {}).items()]
    return {path: _digest(path) for path, only_read in opened if only_read}


def changed(digests: Mapping[str, str]) -> bool:
    return any(_digest(path) != digest for path, digest in digests.items())


@cache
def _listen() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int):
        return
    frame: FrameType | None = sys._getframe()
    while frame and READS not in frame.f_globals:
        # Imports and our own code read what a cell's key already covers.
        if str(frame.f_globals.get("__name__")).startswith(("importlib.", "signalbench.backends.")):
            return
        frame = frame.f_back
    if frame is None:
        return
    path = Path(os.fsdecode(arguments[0])).absolute()
    if path.suffix != ".py" and not any(map(path.is_relative_to, _NOT_THE_USERS)):
        opened, writes = frame.f_globals[READS], arguments[2] & (os.O_WRONLY | os.O_RDWR)
        opened[str(path)] = opened.get(str(path), True) and not writes


def _digest(path: str) -> str:
    """Empty where there is no such file."""
    with suppress(OSError):
        if (file := Path(path)).is_file():
            return _content(file, (found := file.stat()).st_mtime_ns, found.st_ctime_ns)
    return ""


@cache
def _content(file: Path, *times: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
