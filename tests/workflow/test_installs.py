"""The ways of installing. Each builds a whole environment, so only CI runs them unasked."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from projects import CHECKOUT

pytestmark = pytest.mark.skipif(
    not os.environ.get("SIGNALBENCH_TEST_INSTALLS"),
    reason="it installs every dependency anew; set SIGNALBENCH_TEST_INSTALLS=1",
)


def call(*command, **options):
    done = subprocess.run(command, **options, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]


def assert_finished(results):
    assert set(pd.read_csv(results / "scores.csv").status) == {"ok"}
    assert (results / "report.html").exists()


def without_compilers(folder):
    """A PATH with the system's programs, but no compiler, assembler or linker."""
    folder.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not re.search(r"cc|clang|\+\+|(^|-)(as|ld|cpp|c89|c99)\b", program.name):
            (folder / program.name).symlink_to(program)
    return str(folder)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_then_run_in_an_empty_folder(tmp_path, source):
    """The wheel brings its own compiler, to a machine that has none."""
    machine = os.environ | {"SIGNALBENCH_CACHE": str(tmp_path / "cache")}
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT)
        (wheel,) = tmp_path.glob("*-py3-none-any.whl")
        package, machine["PATH"] = f"{wheel}[compiler]", without_compilers(tmp_path / "bin")
        machine.pop("CC", None)
    else:
        package = f"git+{CHECKOUT.as_uri()}"
    environment, folder = tmp_path / "an environment", tmp_path / "my study"
    call(sys.executable, "-m", "venv", environment)
    constraints = ("--constraint", CHECKOUT / "constraints.txt")
    call(environment / "bin" / "pip", "install", "--no-compile", *constraints, package)

    folder.mkdir()
    program = environment / "bin" / "signalbench"
    call(program, "init", cwd=folder, env=machine)
    call(program, "run", "study.yaml", "--cores", "2", cwd=folder, env=machine)
    assert_finished(folder / "results" / "starter")
    shutil.rmtree(environment)


def test_the_conda_environment_runs_the_miniature_study(tmp_path):
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    clone, environment = tmp_path / "clone", tmp_path / "environment"
    call("git", "clone", CHECKOUT, clone)
    call("micromamba", "create", "--yes", "-p", environment, "-f", "environment.yml", cwd=clone)
    snakemake = ("snakemake", "--cores", "2", "--configfile", "tests/miniature.yaml")
    call("micromamba", "run", "-p", environment, *snakemake, cwd=clone)
    assert_finished(clone / "results" / "miniature")
    shutil.rmtree(environment)
