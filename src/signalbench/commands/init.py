"""`signalbench init`."""

import argparse
import shlex
from pathlib import Path

from signalbench.api.bundle import ROOT
from signalbench.errors import InputError

PROFILE = {"profiles/slurm/config.yaml": "profiles/slurm/config.yaml"}
# The files of each starter, and where in a checkout they come from.
STARTERS = {
    "simulation": {"study.yaml": "config/starter.yaml"},
    "model": {
        "study.yaml": "config/starters/model.yaml",
        "my_model.py": "config/starters/my_model.py",
    },
    "data": {"study.yaml": "config/starters/data.yaml", "nile.csv": "examples/nile.csv"},
    "recordings": {
        "study.yaml": "config/starters/recordings.yaml",
        "rover.py": "config/starters/rover.py",
        "rover.csv": "examples/rover.csv",
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR")
    parser.add_argument(
        "--starter",
        choices=STARTERS,
        default="simulation",
        help="a built-in simulation (the default), your own model, a series, or recordings",
    )


def run(arguments: argparse.Namespace) -> None:
    files = STARTERS[arguments.starter] | PROFILE
    contents = {arguments.folder / name: (ROOT / files[name]).read_bytes() for name in files}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists already; move it, or choose another folder")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        print(f"Wrote {path}")
    print(f"Next: signalbench run {shlex.quote(str(arguments.folder / 'study.yaml'))} --cores 2")
