"""Compile the package's C for the CPU at hand, keep the result and load it.

`CC` names the compiler, `SIGNALBENCH_CFLAGS` replaces the flags that choose the CPU, and
`SIGNALBENCH_CACHE` names the folder of compiled libraries. Without `CC`, the compiler is the
machine's own if one works, and otherwise the Clang in the ziglang package.
"""

import ctypes
import functools
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from signalbench import system
from signalbench.errors import MachineError

FOLDER = Path(__file__).parent
# Neither -fno flag changes a value, unlike -ffast-math, which would delete the checks for NaN.
FLAGS = ("-std=gnu11", "-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
NATIVE = "-mcpu=native" if system.IS_ARM else "-march=native"
# The same digits on every CPU, and the same as Python's: no fused operations, and narrow vectors.
PORTABLE = ("-ffp-contract=off", "-DVECTOR_BYTES=16")

_REMEDY = (
    'Install signalbench with its extra `compiler` (pip install ".[compiler]" in its folder, or '
    "pip install ziglang). Or install GCC or Clang (Debian and Ubuntu: apt install "
    "build-essential; macOS: xcode-select --install), or set CC to one."
)
_SETTINGS = ("CC", "PATH", "SIGNALBENCH_CFLAGS", "SIGNALBENCH_CACHE", "HOME", "XDG_CACHE_HOME")
_MOVE_CACHE = "set SIGNALBENCH_CACHE to a folder that you alone can write to"


def load(source: Path, header: str = "", *, portable: bool = False) -> ctypes.CDLL:
    """The library built from `source`, with `header` as "generated.h".

    It may include the headers beside it and those of this folder. Calls into it release the GIL.
    """
    return _load(*_choices(portable, *map(os.environ.get, _SETTINGS)), source, header)


@functools.cache
def _choices(portable: bool, *_: str | None) -> tuple[tuple[str, ...], Path]:
    """Kept for as long as the rest of the arguments, which they follow from, stay the same."""
    return _compiler(portable), cache_folder()


def preprocessed(text: str) -> str:
    """C that includes no header of ours, after the compiler's preprocessor."""
    done = _run([*_compiler(), "-E", "-P", "-x", "c", "-"], text)
    if done.returncode:
        raise MachineError(f"preprocessing failed:\n{done.stderr}")
    return done.stdout


def included(source: Path) -> set[Path]:
    """A C file, and the headers of ours that it includes at any depth."""
    return {source} | _included_by(source.read_text(), source.parent)


def _included_by(text: str, beside: Path) -> set[Path]:
    found: set[Path] = set()
    waiting = [(text, beside)]
    for content, home in waiting:
        names = re.findall(r'^#include "(.+)"', content, re.MULTILINE)
        places = {folder / name for name in names for folder in (home, FOLDER)}
        for place in filter(Path.is_file, places - found):
            found.add(place)
            waiting.append((place.read_text(), place.parent))
    return found


def check_compiler() -> None:
    """Refuse, with the remedy, unless there is a working C compiler and a safe cache."""
    _identity(_compiler())
    _scratch(_private(cache_folder())).cleanup()


def cache_folder() -> Path:
    chosen = os.environ.get("SIGNALBENCH_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("signalbench")


def _compiler(portable: bool = False) -> tuple[str, ...]:
    """The command that compiles, with all its flags."""
    target = os.environ.get("SIGNALBENCH_CFLAGS", "" if portable else NATIVE)
    flags = (*FLAGS, *shlex.split(target), *(PORTABLE if portable else ()))
    return _first_working(os.environ.get("CC"), os.environ.get("PATH"), flags)


@functools.cache
def _first_working(chosen: str | None, path: str | None, flags: tuple[str, ...]) -> tuple[str, ...]:
    """To be there is not enough: macOS has a `cc` that only offers to install one."""
    if chosen:
        return (*shlex.split(chosen), *flags)
    for command in (("cc",), ("gcc",), ("clang",), *filter(None, [bundled_compiler()])):
        with suppress(MachineError):
            _identity((*command, *flags))
            return (*command, *flags)
    return ("cc", *flags)


def bundled_compiler() -> tuple[str, ...]:
    """The command of the one that the extra `compiler` brings; empty if it is not installed."""
    package = find_spec("ziglang")
    return (str(Path(package.origin).with_name("zig")), "cc") if package and package.origin else ()


@functools.cache
def _identity(compiler: tuple[str, ...]) -> str:
    """The predefined macros, which spell out the compiler's version and the CPU's features."""
    try:
        done = _run([*compiler, "-dM", "-E", "-x", "c", "-"], "#include <math.h>")
    except OSError as error:
        raise MachineError(f"cannot run the C compiler {compiler[0]!r}. {_REMEDY}") from error
    if done.returncode:
        raise MachineError(
            f"the C compiler {compiler[0]!r} does not work. {_REMEDY}\n{done.stderr}".strip()
        )
    return "\n".join(sorted(done.stdout.splitlines()))


@functools.cache
def _load(compiler: tuple[str, ...], cache: Path, source: Path, header: str) -> ctypes.CDLL:
    files = included(source) | _included_by(header, source.parent)
    texts = [path.read_text() for path in sorted(files)]
    key = hashlib.sha256("\0".join([*compiler, _identity(compiler), header, *texts]).encode())
    library = _private(cache) / f"{source.stem}-{key.hexdigest()[:32]}.so"
    if not _is_whole(library):
        _compile(compiler, source, header, library)
    try:
        return ctypes.CDLL(str(library))
    except OSError as error:  # as on a disk that is mounted noexec
        raise MachineError(f"cannot load compiled code ({error}); {_MOVE_CACHE}") from error


def _run(command: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    """Zig keeps what it builds, and a home folder may have no room for that."""
    environment = dict(os.environ)
    if Path(command[0]).name == "zig":
        environment.setdefault("ZIG_GLOBAL_CACHE_DIR", str(_private(cache_folder()) / "zig"))
    return subprocess.run(command, input=text, capture_output=True, text=True, env=environment)


def _checksum(library: Path) -> bytes:
    return hashlib.sha256(library.read_bytes()).digest()


def _is_whole(library: Path) -> bool:
    """Loading one that has been cut short would crash the process."""
    try:
        return library.with_suffix(".sha256").read_bytes() == _checksum(library)
    except OSError:
        return False


def _private(cache: Path) -> Path:
    """Make the cache. Its files are run as code, so nobody else may be able to write there."""
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise MachineError(f"cannot make {cache} ({error.strerror}); {_MOVE_CACHE}") from error
    status = cache.stat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise MachineError(
            f"other users can write to {cache}, which holds compiled code; {_MOVE_CACHE}"
        )
    return cache


def _scratch(cache: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix="building-", dir=cache)
    except OSError as error:
        raise MachineError(f"cannot write to {cache} ({error.strerror}); {_MOVE_CACHE}") from error


def _compile(compiler: tuple[str, ...], source: Path, header: str, library: Path) -> None:
    """Build under a temporary name and rename, so that racing processes need no lock."""
    with _scratch(library.parent) as scratch:
        Path(scratch, "generated.h").write_text(header)
        built = Path(scratch, library.name)
        options = ["-shared", "-fPIC", "-I", scratch, "-I", str(FOLDER), "-o", str(built)]
        done = _run([*compiler, *options, str(source), "-lm"])
        if done.returncode:
            # A full disk ends here too, and is the machine's fault rather than the model's.
            raise MachineError(f"compiling {source.name} failed:\n{done.stderr}")
        built.with_suffix(".sha256").write_bytes(_checksum(built))
        for path in (built, built.with_suffix(".sha256")):
            path.chmod(0o700)  # whatever the umask
            path.replace(library.with_name(path.name))
