"""`signalbench forecast`."""

import argparse
from pathlib import Path

from signalbench.commands.file_options import add_file_options, given
from signalbench.commands.winner_options import add_winner_options, print_predictions, winners_of
from signalbench.data.sources import FileSource
from signalbench.winners.prediction import forecast


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_winner_options(parser)
    add_file_options(parser, required=False)
    parser.add_argument("--steps", type=int, default=1, metavar="N", help="how far (default: 1)")
    parser.add_argument("--figure", type=Path, metavar="FILE", help="draw it too, as .png or .pdf")


def run(arguments: argparse.Namespace) -> None:
    source = FileSource(arguments.file) if arguments.file else None
    winners, options = winners_of(arguments), given(arguments)
    print_predictions(forecast(winners, arguments.steps, source, options, arguments.figure))
