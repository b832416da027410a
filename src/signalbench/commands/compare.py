"""`signalbench compare`."""

import argparse
from pathlib import Path

from signalbench.api.comparison import run_comparison, scenario_of
from signalbench.commands.file_options import add_file_options, given, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_options(parser)
    add = parser.add_argument
    add("--column", required=True, action="append", metavar="NAME", help="the series; may repeat")
    others = parser.add_mutually_exclusive_group().add_argument
    others("--inputs", type=listed, metavar="A,B", help="columns measured alongside it")
    others(
        "--from",
        dest="sources",
        type=listed,
        metavar="A,B",
        help="estimate the series from these columns alone, never from its own past",
    )
    add("--known-inputs", type=listed, metavar="A,B", help="columns that are known in advance")
    add("--methods", type=listed, metavar="A,B", help="in place of the default line-up")
    add("--test-rows", type=int, metavar="N", help="hold out exactly the last N rows")
    add("--horizon", type=int, default=1, metavar="N", help="predict N steps ahead (default: 1)")
    add("--direction-band", type=float, metavar="X", help="a change up to X counts as staying")
    add("--cores", metavar="N", help="how many cores to use (default: all)")
    add("--out", type=Path, metavar="DIR", help="where to write (default: results/FILE_COLUMN)")
    add("--replace", action="store_true", help="even if DIR holds another series' results")
    parser.epilog = "Options after -- go to Snakemake, as in: -- --dry-run"


def run(arguments: argparse.Namespace) -> None:
    roles = given(arguments, ("inputs", "known_inputs", "test_rows", "direction_band"))
    run_comparison(
        arguments.file,
        scenario_of(arguments.column, arguments.sources, roles | given(arguments)),
        arguments.methods,
        arguments.horizon,
        arguments.out,
        arguments.cores,
        arguments.replace,
        arguments.snakemake_options,
    )
