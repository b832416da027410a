"""What a source file depends on: other source at any depth, and installed libraries."""

import ast
import hashlib
import json
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from signalbench.backends.c.build import cache_folder, included

PACKAGE = Path(__file__).parents[1]
# These refuse input or show progress, and compute nothing.
_HARMLESS = {PACKAGE / name for name in ("errors.py", "limits.py", "core/progress.py")}
_PARSER = sys.version.encode() + Path(__file__).read_bytes()
_ALWAYS_THERE = {*sys.stdlib_module_names, "__main__"}
_C_TEXT_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|[ \t]*(?:/\*.*?\*/|//[^\n]*)[ \t]*""", re.DOTALL
)


@dataclass(frozen=True)
class _Source:
    digest: str  # blind to comments, docstrings and layout
    modules: frozenset[str] = frozenset()  # with each name that it imports from one
    kernels: frozenset[str] = frozenset()  # the C files that it names


def follow(roots: Iterable[Path]) -> tuple[set[Path], set[str]]:
    """The roots with the source that they reach, and the installed libraries that it imports.

    Our own source is followed module by module, and a user's package counts whole.
    """
    files, libraries, waiting = set(), set(), list(roots)
    while waiting:
        if (path := waiting.pop()) in files or path in _HARMLESS:
            continue
        files.add(path)
        source, ours = _read(path), path.is_relative_to(PACKAGE)
        for kernel in filter(Path.is_file, map(path.parent.joinpath, source.kernels)):
            files |= included(kernel)
        for module in source.modules:
            top, *parts = module.split(".")
            if top == "signalbench" and parts:
                waiting += filter(Path.is_file, [PACKAGE.joinpath(*parts).with_suffix(".py")])
            elif top not in _ALWAYS_THERE:
                own = [] if ours else _users_source(top)
                waiting += own
                if not own and not (ours and top == "signalbench"):
                    libraries.add(top)
    return files, libraries


def digest(path: Path) -> str:
    """A hash of what the file does. Moving it, or editing its comments, changes nothing."""
    return _read(path).digest


def _read(path: Path) -> _Source:
    return _remembered(path.read_bytes(), path.suffix)


@cache
def _remembered(content: bytes, suffix: str) -> _Source:
    """Kept on disk too, since parsing would take longer than a small study does."""
    file = cache_folder() / "sources" / _hash(_PARSER + suffix.encode() + content)
    with suppress(OSError, ValueError):
        digest, modules, kernels = json.loads(file.read_bytes())
        return _Source(digest, frozenset(modules), frozenset(kernels))
    source = _parse(content, suffix)
    with suppress(OSError):
        cache_folder().mkdir(0o700, parents=True, exist_ok=True)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps([source.digest, [*source.modules], [*source.kernels]]))
    return source


def _parse(content: bytes, suffix: str) -> _Source:
    if suffix in (".c", ".h"):
        code = _C_TEXT_OR_COMMENT.sub(lambda found: found[1] or " ", content.decode())
        return _Source(_hash("\n".join(filter(None, map(str.strip, code.splitlines()))).encode()))
    try:
        nodes = _running(ast.parse(content)) if suffix == ".py" else []
    except (SyntaxError, ValueError):  # importing it will say so, if anything does
        nodes = []
    if not nodes:
        return _Source(_hash(content))
    modules, kernels = set(), set()
    for node in (one for one in nodes if type(one) in (ast.Import, ast.ImportFrom, ast.Constant)):
        match node:
            case ast.Import(names):
                modules |= {alias.name for alias in names}
            case ast.ImportFrom(str(module), names, level=0):
                modules |= {module, *(f"{module}.{alias.name}" for alias in names)}
            case ast.Constant(str(text)) if re.fullmatch(r"\w+\.c", text):
                kernels.add(text)
    return _Source(_hash(ast.dump(nodes[0]).encode()), frozenset(modules), frozenset(kernels))


def _running(tree: ast.AST) -> list[ast.AST]:
    """Its nodes, after cutting out docstrings and the imports that only a type checker sees."""
    nodes = [tree]
    for node in nodes:
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = filter(_runs, body)
        nodes += ast.iter_child_nodes(node)
    return nodes


def _runs(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant(str())) | ast.If(ast.Name("TYPE_CHECKING"), orelse=[]):
            return False
    return True


def _users_source(name: str) -> list[Path]:
    """The files of a module or package that is not installed, found without importing it."""
    spec = None if name == "signalbench" else find_spec(name)
    places = (
        [Path(p) for p in spec.submodule_search_locations or [str(spec.origin)]] if spec else []
    )
    if any({"site-packages", "dist-packages"} & set(place.parts) for place in places):
        return []
    found = (file for p in places for file in (p.rglob("*.py") if p.is_dir() else [p]))
    return [file for file in found if file.is_file()]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
