"""Running studies from tests: in this process, or through the real command."""

import json
import subprocess
import sys

from signalbench.execution import worker
from signalbench.execution.provenance import describe_run
from signalbench.execution.results import Results
from signalbench.execution.store import Store
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan

SMALL = {
    "name": "small",
    "steps": {"train": 120, "test": 120},
    "scenarios": [{"name": "walk", "model": "noisy_ar1"}],
    "methods": [{"method": "kalman"}],
}


def write_study(folder, file="study.yaml", **study):
    """Write a study; keys that are not given come from a very small one."""
    path = folder / file
    path.write_text(json.dumps(SMALL | study, default=str))
    return path


def planned(folder, **study):
    return make_plan(read_study(write_study(folder, **study)))


def computed(folder, **study):
    """Compute every cell of a study without Snakemake."""
    plan = planned(folder, **study)
    store = Store(folder / ".store")
    lost = worker.fill(
        sorted(plan.every_cell, key=lambda cell: bool(cell.members)), Results(plan, store)
    )
    return Results(plan, store, describe_run(plan), lost)


def signalbench(*words, cwd, status=0, **options):
    """Run the command, check its exit status, and return the finished process."""
    command = [sys.executable, "-m", "signalbench", *map(str, words)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done
