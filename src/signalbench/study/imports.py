"""What a plug-in imports: the user's own source files, at any depth, and installed libraries."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path

_distributions = cache(packages_distributions)  # slow, since it reads every library's file list


def follow(plugins: Iterable[Path]) -> tuple[set[Path], set[str]]:
    """The plug-ins with the source that they reach, and the distributions that all this imports."""
    files, libraries, waiting = set(), set(), list(plugins)
    while waiting:
        if (path := waiting.pop()) in files:
            continue
        files.add(path)
        for name in _imported(path) - sys.stdlib_module_names - {"__main__"}:
            places = _places(name)
            if name in ("signalbench", "numpy"):
                libraries.add(name)
            elif any({"site-packages", "dist-packages"} & set(place.parts) for place in places):
                libraries.update(_distributions().get(name, ()))
            else:
                waiting += (file for place in places for file in _sources(place))
    return files, libraries


def _imported(path: Path) -> set[str]:
    """Top-level names. A package counts whole, so relative imports need no following."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError):  # importing it will say so, if anything does
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _places(name: str) -> list[Path]:
    """The file of a module, or the folders of a package, without importing it."""
    if not (spec := find_spec(name)):
        return []
    return [Path(place) for place in spec.submodule_search_locations or [str(spec.origin)]]


def _sources(place: Path) -> Iterator[Path]:
    return filter(Path.is_file, place.rglob("*.py") if place.is_dir() else [place])
