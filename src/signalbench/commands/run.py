"""Run a study, computing only the cells that are not stored yet."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from signalbench.core.validation import within
from signalbench.dag.bundle import ROOT
from signalbench.dag.run import OUT_VARIABLE
from signalbench.study.file import read_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="the study's YAML file")
    parser.add_argument("--cores", metavar="N", help="how many cores to use (default: all)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write DIR/<name>/, not results/")
    parser.epilog = "Options after -- go to Snakemake, as in: -- --dry-run"


def run(arguments: argparse.Namespace) -> None:
    launch(arguments.study, arguments.cores, arguments.out, arguments.snakemake_options)


def launch(
    study: Path, cores: int | str | None, out: Path | None = None, options: Sequence[str] = ()
) -> NoReturn:
    """Become Snakemake, so that a signal sent to this process reaches it."""
    with within(str(study)):
        read_study(study)  # Snakemake parses the file too, but knows no limits
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", ROOT / "workflow/Snakefile"]
    command += ["--configfile", study.absolute()]
    if not any(option.startswith("--workflow-profile") for option in options):
        command += ["--workflow-profile", ROOT / "profiles/default"]
        cores = cores or "all"
    if cores:
        command += ["--cores", str(cores)]
    environment = os.environ | {OUT_VARIABLE: str(out or "")}
    sys.stdout.flush()
    os.execve(sys.executable, [*map(str, command), *options], environment)
