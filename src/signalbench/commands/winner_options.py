"""What `apply` and `forecast` share: finding the stored winners, and printing their predictions."""

import argparse
import csv
import sys
from pathlib import Path

from signalbench.report.text import spreadsheet
from signalbench.study.catalog import Catalog
from signalbench.winners.prediction import Predictions
from signalbench.winners.winner import Winner, load_winners


def add_winner_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the results of `compare`")
    parser.add_argument("--scenario", metavar="NAME", help="whose winner, if the study had several")
    parser.add_argument(
        "--plugin",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="the Python file that defines the winner, if it is your own method",
    )


def winners_of(arguments: argparse.Namespace) -> list[Winner]:
    catalog = Catalog(path.resolve() for path in arguments.plugin)
    return load_winners(arguments.folder, arguments.scenario, catalog)


def print_predictions(predictions: Predictions) -> None:
    """CSV on standard output, and the notes on standard error."""
    print(*predictions.notes, sep="\n", file=sys.stderr)
    frame, writer = predictions.frame, csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(frame.columns)
    # A time may be a negative number, and is never a formula.
    columns = [
        frame[c].tolist() if c == "time" else map(spreadsheet, frame[c].tolist()) for c in frame
    ]
    writer.writerows(zip(*columns, strict=True))
