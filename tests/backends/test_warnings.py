"""Every C file compiles without a warning."""

import shutil
import subprocess

import pytest

from particle_models import Counts, Drifting
from signalbench.backends.c import build, vectorised
from signalbench.filters.gaussian import kernel as gaussian
from signalbench.filters.grid import kernel as grid
from signalbench.models.tracing import trace


class Asked(Exception):
    """Carries the header that a kernel's module was about to build with."""


def asked_for(library, *arguments):
    def intercept(source, header):
        raise Asked(header)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Asked) as caught:
        patch.setattr(build, "load", intercept)
        library.__wrapped__(*arguments)
    return caught.value.args[0]


def headers(source):
    scalar, vector = trace(Counts()), trace(Drifting())
    match source.name:
        case "particles.c":
            return [vectorised.header(scalar), vectorised.header(vector, twisted=True)]
        case "gaussian.c":
            return [
                asked_for(gaussian.library, *pair) for pair in ((scalar, True), (vector, False))
            ]
        case "grid.c":
            return [asked_for(grid.library, scalar)]
    assert '#include "generated.h"' not in source.read_text(), "say here how to print its header"
    return [""]


# GCC finds some faults only while it optimises; Clang finds all of its own before that.
@pytest.mark.parametrize(
    "command",
    [
        f"gcc -O1 -S {build.NATIVE}",
        f"clang -fsyntax-only {build.NATIVE}",
        "aarch64-linux-gnu-gcc -O1 -S",
    ],
)
@pytest.mark.parametrize(
    "source", sorted(build.FOLDER.parents[1].rglob("*.c")), ids=lambda path: path.name
)
def test_no_warnings(source, command, tmp_path):
    compiler, *mode = command.split()
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    for header in headers(source):
        (tmp_path / "generated.h").write_text(header)
        flags = [*build.FLAGS, *mode, "-Wall", "-Wextra", "-Werror", "-I.", "-I", build.FOLDER]
        done = subprocess.run(
            [compiler, *flags, source], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
