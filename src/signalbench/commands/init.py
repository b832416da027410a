"""`signalbench init`."""

import argparse
import shlex
from pathlib import Path

from signalbench.api.bundle import ROOT
from signalbench.errors import InputError

FILES = {
    "study.yaml": "config/starter.yaml",
    "profiles/slurm/config.yaml": "profiles/slurm/config.yaml",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR")


def run(arguments: argparse.Namespace) -> None:
    contents = {arguments.folder / name: (ROOT / FILES[name]).read_bytes() for name in FILES}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists already; move it, or choose another folder")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        print(f"Wrote {path}")
    print(f"Next: signalbench run {shlex.quote(str(arguments.folder / 'study.yaml'))} --cores 2")
