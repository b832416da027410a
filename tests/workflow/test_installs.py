"""The ways of installing. Each builds a whole environment, so only CI runs them unasked."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from projects import CHECKOUT

pytestmark = pytest.mark.skipif(
    not os.environ.get("SIGNALBENCH_TEST_INSTALLS"),
    reason="it installs every dependency anew; set SIGNALBENCH_TEST_INSTALLS=1",
)


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]


def assert_finished(results):
    assert set(pd.read_csv(results / "scores.csv").status) == {"ok"}
    assert (results / "report.html").exists()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_then_run_in_an_empty_folder(tmp_path, source):
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("*-py3-none-any.whl")
    else:
        package = f"git+{CHECKOUT.as_uri()}"
    environment, folder = tmp_path / "an environment", tmp_path / "my study"
    call(sys.executable, "-m", "venv", environment)
    constraints = ("--constraint", CHECKOUT / "constraints.txt")
    call(environment / "bin" / "pip", "install", "--no-compile", *constraints, package)

    folder.mkdir()
    call(environment / "bin" / "signalbench", "init", cwd=folder)
    call(environment / "bin" / "signalbench", "run", "study.yaml", "--cores", "2", cwd=folder)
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
