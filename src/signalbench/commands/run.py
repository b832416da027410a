"""`signalbench run`."""

import argparse
from pathlib import Path

from signalbench.api.studies import run_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="the study's YAML file")
    parser.add_argument("--cores", metavar="N", help="how many cores to use (default: all)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write DIR/<name>/, not results/")
    parser.epilog = "Options after -- go to Snakemake, as in: -- --dry-run"


def run(arguments: argparse.Namespace) -> None:
    run_file(arguments.study, arguments.cores, arguments.out, arguments.snakemake_options)
