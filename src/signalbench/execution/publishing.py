"""Moving a finished draft into the folder of results, without touching a file of the user's."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from signalbench.errors import InputError
from signalbench.execution.folders import Folders
from signalbench.execution.store import write_json

# Release 0.1.0 kept no list of its files. These were always its own.
_UNLISTED = ("scores.csv", "ranking.csv", "predictions.csv", "report.html", "run.json", "winners/*")


@contextmanager
def drafting(folders: Folders) -> Iterator[Path]:
    """A folder whose files replace the earlier results once all of them are whole."""
    draft = folders.workflow / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        _publish(draft, folders)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def published(folders: Folders) -> set[str] | None:
    """The files that the latest report wrote, or None if there is no record of them."""
    try:
        names = set(json.loads(folders.manifest.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    # A folder of results may come from somebody else.
    root = folders.results.resolve()
    return {name for name in names if (root / name).parent.resolve().is_relative_to(root)}


def _publish(draft: Path, folders: Folders) -> None:
    results = folders.results
    new = {str(path.relative_to(draft)) for path in draft.rglob("*") if path.is_file()}
    if (old := published(folders)) is None:
        old = {name for name in new if "/" in name or any(map(Path(name).match, _UNLISTED))}
        old |= {str(path.relative_to(results)) for path in results.glob("winners/[0-9]*.*")}
    for name in sorted(new - old):
        if (results / name).exists():
            raise InputError(
                f"{results / name} was not written by signalbench, and would be replaced; "
                "move it, and run again"
            )
    write_json(folders.manifest, sorted(old | new))  # so that a kill from here on disowns no file
    for name in new:
        (results / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(results / name)
    for path in (results / name for name in old - new):
        path.unlink(missing_ok=True)
        with suppress(OSError):  # it still holds something
            path.parent.rmdir()
    write_json(folders.manifest, sorted(new))
