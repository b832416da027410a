"""Every C file compiles without a warning, and links for a Mac."""

import os
import shutil
import subprocess

import pytest
import sympy

import signalbench as sb
from particle_models import Counts, Drifting
from signalbench.backends import batch, simulation
from signalbench.backends.c import build
from signalbench.filters.finite import chain, readings
from signalbench.filters.gaussian.iterated import iterated_kernel
from signalbench.filters.gaussian.kernel import kalman_kernel
from signalbench.filters.gaussian.switching import switching_kernel
from signalbench.filters.grid.kernel import layout
from signalbench.filters.particles.header import header as particle_header
from signalbench.models.problem import prepare
from signalbench.models.tracing import trace
from signalbench.parameters.chain_score import chain_likelihood
from signalbench.parameters.kalman_score import kalman_likelihood


def kalman_headers(make, model, **settings):
    series = sb.simulate(model, 1)
    header = make(prepare(model, series.observations, series.inputs), **settings).header
    return [header, *(f"#define FILTERING {filtering}\n{header}" for filtering in (0, 1))]


def headers(source):
    scalar, vector = trace(Counts()), trace(Drifting())
    match source.name:
        case "bootstrap.c" | "guided.c" | "controlled.c":
            return [particle_header(scalar, source.stem)]
        case "laplace.c":
            return [particle_header(vector, "laplace")]
        case "swarm.c":
            return [particle_header(scalar, "swarm", (0,))]
        case "kalman.c":
            wide = sb.LinearGaussian(observation_matrix=[[1]] * 9)
            curved = kalman_headers(kalman_kernel, sb.Ricker(), robust=True)
            return curved + kalman_headers(kalman_kernel, wide)
        case "iterated.c":
            return kalman_headers(iterated_kernel, sb.Ricker())
        case "switching.c":
            return kalman_headers(switching_kernel, sb.RegimeSwitching())[::2]
        case "structural.c":
            return ["#define STATES 13\n"]
        case "chain.c":
            return [chain.header(trace(sb.RegimeSwitching()))]
        case "readings.c":
            return [readings.header(scalar)]
        case "grid.c":
            return [layout(scalar).header]
        case "simulation.c":
            return [simulation.header(vector), simulation.header(trace(sb.SIR()))]
        case "kalman_score.c":
            return [kalman_likelihood([prepare(sb.NoisyAR1(), [0.0])], [0, 1], False)._build[1]]
        case "chain_score.c":
            return [chain_likelihood([prepare(sb.RegimeSwitching(), [0.0])], [0, 2])._build[1]]
        case "size.c":
            return ["#include <stdint.h>\ntypedef int Live;"]
        case "batch.c":
            return [batch.Kernel(vector, [sympy.exp(vector.state[0])]).header]
    assert '#include "generated.h"' not in source.read_text(), "say here how to print its header"
    return [""]


each_source = pytest.mark.parametrize(
    "source", sorted(build.FOLDER.parents[1].rglob("*.c")), ids=lambda path: path.name
)


# GCC finds some faults only while it optimises; Clang finds all of its own before that.
@pytest.mark.parametrize(
    "command",
    [
        f"gcc -O1 -S {build.NATIVE}",
        f"clang -fsyntax-only {build.NATIVE}",
        "aarch64-linux-gnu-gcc -O1 -S",
    ],
)
@each_source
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


@pytest.mark.skipif(
    not os.environ.get("SIGNALBENCH_TEST_INSTALLS"),
    reason="the extra's compiler first builds its own libraries; set SIGNALBENCH_TEST_INSTALLS=1",
)
@each_source
def test_it_links_for_macos_on_arm(source, tmp_path):
    """The linker refuses any symbol that macOS lacks."""
    for header in headers(source):
        (tmp_path / "generated.h").write_text(header)
        flags = ["-target", "aarch64-macos", *build.FLAGS, "-O1", "-I.", "-I", build.FOLDER]
        command = [*build.bundled_compiler(), *flags, "-shared", source, "-lm", "-o", "kernel"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert (tmp_path / "kernel").read_bytes()[:8].hex() == "cffaedfe0c000001"  # Mach-O, arm64
