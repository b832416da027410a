"""The options on how to read a data file, which `inspect`, `compare` and `apply` share."""

import argparse
import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from signalbench.data.reading.options import ReadOptions


def add_file_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "file",
        type=Path,
        nargs=None if required else "?",
        metavar="FILE",
        help="CSV, TSV, xlsx or Parquet",
    )
    parser.add_argument(
        "--id",
        type=listed,
        action="extend",
        metavar="NAME",
        help="the column that tells several series apart; repeat it for each further one",
    )
    group = parser.add_argument_group("reading, where the file leaves something open")
    time = group.add_mutually_exclusive_group()
    time.add_argument("--time", metavar="NAME", help="the column of times (default: looked for)")
    time.add_argument(
        "--no-time",
        dest="time",
        action="store_const",
        const=False,
        help="take the rows as even steps, oldest first",
    )
    fields = ReadOptions.model_fields
    for name, choices in (
        ("gaps", get_args(fields["gaps"].annotation)),
        ("date_order", ("dmy", "mdy", "ymd")),
        ("decimal", ("point", "comma")),
    ):
        group.add_argument(
            f"--{name.replace('_', '-')}", choices=choices, help=fields[name].description
        )
    for name in ("timezone", "sheet", "encoding"):
        group.add_argument(f"--{name}", metavar="NAME", help=fields[name].description)
    group.add_argument(
        "--missing", action="append", metavar="TEXT", help="another spelling of a missing value"
    )
    group.add_argument(
        "--keep-codes", action="store_const", const=True, help=fields["keep_codes"].description
    )


def given(
    arguments: argparse.Namespace, names: Iterable[str] = ReadOptions.model_fields
) -> dict[str, Any]:
    """Those of the named options that the user set."""
    values = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def listed(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes."""
    return [
        name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()
    ]
