"""`signalbench apply`."""

import argparse

from signalbench.commands.file_options import add_file_options, given
from signalbench.commands.winner_options import add_winner_options, print_predictions, winners_of
from signalbench.data.sources import FileSource
from signalbench.winners.prediction import apply


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_winner_options(parser)
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    print_predictions(apply(winners_of(arguments), FileSource(arguments.file), given(arguments)))
