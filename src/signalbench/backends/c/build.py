"""Compile the package's C for the CPU at hand, keep the result and load it.

`CC` names the compiler, `SIGNALBENCH_CFLAGS` replaces the flags that choose the CPU, and
`SIGNALBENCH_CACHE` names the folder of compiled libraries.
"""

import ctypes
import functools
import hashlib
import os
import platform
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from signalbench.errors import InputError

FOLDER = Path(__file__).parent
# Neither -fno flag changes a value, unlike -ffast-math, which would delete the checks for NaN.
FLAGS = ("-std=gnu11", "-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
NATIVE = "-mcpu=native" if platform.machine() in ("aarch64", "arm64") else "-march=native"

_REMEDY = (
    "Install GCC or Clang (Debian and Ubuntu: apt install build-essential; Fedora: dnf install "
    "gcc; macOS: xcode-select --install; conda: conda install c-compiler), or set CC to one."
)


def load(source: Path, header: str = "") -> ctypes.CDLL:
    """The library built from `source`, with `header` as "generated.h".

    It may include the headers beside it and those of this folder. Calls into it release the GIL.
    """
    return _load(_compiler(), cache_folder(), source, header)


def included(source: Path) -> set[Path]:
    """A C file, and the headers of ours that it includes at any depth."""
    names = re.findall(r'^#include "(.+)"', source.read_text(), re.MULTILINE)
    places = (folder / name for name in names for folder in (source.parent, FOLDER))
    return {source}.union(*(included(place) for place in set(places) if place.is_file()))


def check_compiler() -> None:
    """Raise InputError, with the remedy, unless there is a working C compiler and a safe cache."""
    _identity(_compiler())
    _private(cache_folder())


def cache_folder() -> Path:
    chosen = os.environ.get("SIGNALBENCH_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("signalbench")


def _compiler() -> tuple[str, ...]:
    """The command that compiles, with all its flags."""
    target = os.environ.get("SIGNALBENCH_CFLAGS", NATIVE)
    return (*shlex.split(os.environ.get("CC") or "cc"), *FLAGS, *shlex.split(target))


@functools.cache
def _identity(compiler: tuple[str, ...]) -> str:
    """The predefined macros, which spell out the compiler's version and the CPU's features."""
    probe = [*compiler, "-dM", "-E", "-x", "c", "-"]
    try:
        done = subprocess.run(probe, input="#include <math.h>", capture_output=True, text=True)
    except OSError as error:
        raise InputError(f"cannot run the C compiler {compiler[0]!r}. {_REMEDY}") from error
    if done.returncode:
        raise InputError(
            f"the C compiler {compiler[0]!r} does not work. {_REMEDY}\n{done.stderr}".strip()
        )
    return "\n".join(sorted(done.stdout.splitlines()))


@functools.cache
def _load(compiler: tuple[str, ...], cache: Path, source: Path, header: str) -> ctypes.CDLL:
    texts = [path.read_text() for path in sorted(included(source))]
    key = hashlib.sha256("\0".join([*compiler, _identity(compiler), header, *texts]).encode())
    library = _private(cache) / f"{source.stem}-{key.hexdigest()[:32]}.so"
    if not library.exists():
        _compile(compiler, source, header, library)
    return ctypes.CDLL(str(library))


def _private(cache: Path) -> Path:
    """Make the cache. Its files are run as code, so nobody else may be able to write there."""
    remedy = "set SIGNALBENCH_CACHE to a folder of your own"
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {cache} ({error.strerror}); {remedy}") from error
    status = cache.stat()
    if status.st_uid != os.getuid() or status.st_mode & 0o002:
        raise InputError(f"other users can write to {cache}, which holds compiled code; {remedy}")
    return cache


def _compile(compiler: tuple[str, ...], source: Path, header: str, library: Path) -> None:
    """Build under a temporary name and rename, so that racing processes need no lock."""
    with tempfile.TemporaryDirectory(prefix="building-", dir=library.parent) as scratch:
        Path(scratch, "generated.h").write_text(header)
        built = Path(scratch, library.name)
        arguments = [
            "-shared",
            "-fPIC",
            "-I",
            scratch,
            "-I",
            str(FOLDER),
            str(source),
            "-o",
            str(built),
        ]
        done = subprocess.run([*compiler, *arguments, "-lm"], capture_output=True, text=True)
        if done.returncode:
            # A full disk ends here too, and is the machine's fault rather than the model's.
            raise OSError(f"compiling {source.name} failed:\n{done.stderr}")
        built.replace(library)
