"""A folder in which a user edits a study and runs it again and again, through the real DAG."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from studies import signalbench, write_study

CHECKOUT = Path(__file__).parents[1]
PLUGIN = CHECKOUT / "tests" / "plugin_methods.py"


class Project:
    """It runs its own copy of the checkout, whose code a test is free to edit."""

    def __init__(self, folder):
        self.folder = folder
        self.checkout = folder / "checkout"
        self.results = folder / "results" / "small"
        self.environment = os.environ | {"PYTHONPATH": str(self.checkout / "src")}

    @classmethod
    def new(cls, folder, **study):
        project = cls(folder)
        for name in ("src", "workflow", "scripts", "profiles", "config"):
            shutil.copytree(CHECKOUT / name, project.checkout / name)
        shutil.copy(CHECKOUT / "Snakefile", project.checkout)
        shutil.copy(PLUGIN, folder / "plugin.py")
        project.write(**study)
        return project

    def copy(self, folder):
        """The same, moved to another folder and without Snakemake's own records."""
        ignore = shutil.ignore_patterns(".snakemake")
        return Project(shutil.copytree(self.folder, folder, ignore=ignore))

    def write(self, **study):
        write_study(self.folder, **{"plugins": ["plugin.py"]} | study)

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def command(self, *words, **options):
        return signalbench(*words, cwd=self.folder, env=self.environment, **options)

    def run(self, *snakemake_options, cores=1, **options):
        """Returns the finished process, with the cells that it wrote as `.computed`."""
        before = self.cells()
        done = self.command(*_run(cores, snakemake_options), **options)
        done.computed = {key for key, stamp in self.cells().items() if before.get(key) != stamp}
        return done

    def start(self):
        """A run in the background, in a process group of its own as from a terminal."""
        return subprocess.Popen(
            [sys.executable, "-m", "signalbench", *_run(1, ())],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def cells(self):
        paths = (self.folder / "results" / ".store" / "cells").glob("*.npz")
        return {path.stem: path.stat().st_mtime_ns for path in paths}

    def scores(self):
        return scores_in(self.results)


def scores_in(results):
    """scores.csv in a fixed order, without the columns that hold times."""
    scores = pd.read_csv(results / "scores.csv")
    keys = ["scenario", "label", "settings", "task", "target", "horizon", "replicate"]
    timeless = scores.drop(columns=scores.filter(like="seconds").columns)
    return timeless.sort_values(keys, ignore_index=True)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def _run(cores, snakemake_options):
    """With an option for Snakemake, so that a small study goes through it too."""
    return ["run", "study.yaml", "--cores", str(cores), "--", "--nocolor", *snakemake_options]
