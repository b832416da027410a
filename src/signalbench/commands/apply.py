"""Predict the rows of a file, and the step after them, with a stored winner."""

import argparse
import csv
import sys
from pathlib import Path

from signalbench.commands.file_options import add_file_options, given
from signalbench.report.text import spreadsheet
from signalbench.study.catalog import Catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the results of `compare`")
    add_file_options(parser)
    parser.add_argument("--scenario", metavar="NAME", help="whose winner, if the study had several")
    parser.add_argument(
        "--plugin",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="the Python file that defines the winner, if it is your own method",
    )


def run(arguments: argparse.Namespace) -> None:
    from signalbench.api.forecast import forecast
    from signalbench.api.winner import load_winner

    catalog = Catalog([path.resolve() for path in arguments.plugin])
    winner = load_winner(arguments.folder, arguments.scenario, catalog)
    result = forecast(winner, arguments.file, given(arguments))
    print(*result.notes, sep="\n", file=sys.stderr)
    several = len(result.names) > 1
    writer = csv.writer(sys.stdout, lineterminator="\n")
    heading = ["row", *["time"] * bool(result.times), *["column"] * several]
    writer.writerow([*heading, "observed", "predicted", "lower", "upper"])
    for row, columns in enumerate(result.values):
        for name, numbers in zip(result.names, columns.tolist(), strict=True):
            keys = [*result.times[row : row + 1], *[spreadsheet(name)] * several]
            writer.writerow([row + 1, *keys, *map(spreadsheet, numbers)])
