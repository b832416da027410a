"""`signalbench export`."""

import argparse
from pathlib import Path

from signalbench.commands.winner_options import add_winner_options, winners_of
from signalbench.winners.running import live_winner
from signalbench.winners.winner import one_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_winner_options(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FOLDER", help="a new or empty folder"
    )
    parser.add_argument("--name", default="filter", help="the prefix of its files and functions")
    parser.add_argument("--id", help="whose winner, in a file of many series")


def run(arguments: argparse.Namespace) -> None:
    winner = one_of(winners_of(arguments), arguments.id)
    live_winner(winner).export(arguments.out, arguments.name)
    print(f"Exported {winner.record.label} to {arguments.out}.")
