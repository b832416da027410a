"""Moving a finished draft into the folder of results, without touching a file of the user's.

A draft is committed by one rename. Whoever next opens the folder finishes moving its files if a
kill cut that short, so results are seen either all old or all new.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from signalbench.errors import InputError
from signalbench.execution.folders import Folders
from signalbench.execution.locks import waiting_for
from signalbench.execution.store import Store, write_json

# Release 0.1.0 kept no list of its files. These were always its own.
_UNLISTED = ("scores.csv", "ranking.csv", "predictions.csv", "report.html", "run.json", "winners/*")
_LISTS = ".lists.json"  # in a committed draft: its files, and those that it outdates


@contextmanager
def drafting(folders: Folders) -> Iterator[Path]:
    """A folder whose files replace the earlier results once all of them are whole."""
    draft = folders.workflow / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    _finish(folders)
    try:
        yield draft
        _commit(draft, folders)
        _finish(folders)
    finally:
        _finish(folders)  # after Ctrl-C too
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def reading(results: Path) -> Iterator[None]:
    """Within it, the folder holds the results of one run."""
    folders = Folders(results, Store(results))
    while True:
        _finish(folders)
        with waiting_for(_lock(folders), shared=True):
            if not _committed(folders).exists():
                yield
                return


def published(folders: Folders) -> set[str] | None:
    """The files that the latest report wrote, or None if there is no record of them."""
    try:
        return _within(folders, json.loads(folders.manifest.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _within(folders: Folders, names: list[str]) -> set[str]:
    """A folder of results may come from somebody else."""
    root = folders.results.resolve()
    return {name for name in names if (root / name).parent.resolve().is_relative_to(root)}


def _committed(folders: Folders) -> Path:
    return folders.workflow / "committed"


def _lock(folders: Folders) -> Path:
    return folders.workflow / "publishing.lock"


def _commit(draft: Path, folders: Folders) -> None:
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
    write_json(draft / _LISTS, [sorted(new), sorted(old - new)])
    draft.rename(_committed(folders))


def _finish(folders: Folders) -> None:
    """Move what is left of a committed draft into place."""
    committed, results = _committed(folders), folders.results
    if not committed.exists():
        return
    with waiting_for(_lock(folders)):
        if (committed / _LISTS).exists():
            lists = json.loads((committed / _LISTS).read_bytes())
            new, outdated = (_within(folders, names) for names in lists)
            for name in new:
                if (committed / name).exists():
                    (results / name).parent.mkdir(parents=True, exist_ok=True)
                    (committed / name).replace(results / name)
            for path in (results / name for name in outdated):
                path.unlink(missing_ok=True)
                with suppress(OSError):  # it still holds something
                    path.parent.rmdir()
            write_json(folders.manifest, sorted(new))
        if committed.exists():
            shutil.rmtree(committed)
