"""`signalbench compare`."""

import argparse
from pathlib import Path

from signalbench.api.comparison import run_comparison, scenario_of
from signalbench.api.lineup import TRANSFORMERS
from signalbench.commands.file_options import add_file_options, given, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_options(parser)
    add = parser.add_argument
    add("more", type=Path, nargs="*", metavar="FILE", help="further files, one recording in each")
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
    add("--states", type=listed, metavar="A,B", help="columns of true states, to be estimated")
    add("--model", metavar="FILE:CLASS", help="your model of the system, such as cell.py:Cell")
    add("--recording", metavar="NAME", help="the column that tells runs of one system apart")
    add(
        "--test-recordings", type=listed, metavar="A,B", help="the runs to score (default: in turn)"
    )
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
    roles |= given(arguments, ("states", "recording", "test_recordings"))
    transforms = arguments.sources is not None and arguments.model is None
    run_comparison(
        [arguments.file, *arguments.more] if arguments.more else arguments.file,
        scenario_of(arguments.column, arguments.sources, roles | given(arguments)),
        arguments.methods or (TRANSFORMERS if transforms else None),
        arguments.horizon,
        arguments.out,
        arguments.cores,
        arguments.replace,
        arguments.snakemake_options,
        arguments.model,
    )
