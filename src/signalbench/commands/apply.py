"""`signalbench apply`."""

import argparse
import codecs
import csv
import sys
from collections.abc import Iterator

from signalbench.commands.file_options import add_file_options, given
from signalbench.commands.winner_options import add_winner_options, print_predictions, winners_of
from signalbench.data.sources import FileSource
from signalbench.errors import InputError
from signalbench.report.text import count, spreadsheet
from signalbench.winners.prediction import apply
from signalbench.winners.stream import Stream

LONGEST_LINE = 2**20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_winner_options(parser)
    add_file_options(parser)
    parser.epilog = "With - for FILE, each line of standard input is answered as it arrives."


def run(arguments: argparse.Namespace) -> None:
    winners, options = winners_of(arguments), given(arguments)
    if str(arguments.file) != "-":
        print_predictions(apply(winners, FileSource(arguments.file), options))
        return
    writer, stream, refused = csv.writer(sys.stdout, lineterminator="\n"), None, 0
    for lines in _arriving(arguments.encoding or "utf-8-sig"):
        if stream is None:
            stream = Stream(winners, lines.pop(0), options)
            writer.writerow(stream.columns)
        for answer in stream.answer(lines) if lines else ():
            if isinstance(answer, list):
                writer.writerow(map(spreadsheet, answer))
            else:
                refused += isinstance(answer, InputError)
                print(answer, file=sys.stderr)
        sys.stdout.flush()
    if stream is None:
        raise InputError("standard input is empty; it needs a header, and then a line for each row")
    if refused:
        raise InputError(f"{count(refused, 'line')} of standard input could not be used")


def _arriving(encoding: str) -> Iterator[list[str]]:
    """All the whole lines that have arrived, whenever there are some."""
    try:
        decoder, rest = codecs.getincrementaldecoder(encoding)(errors="replace"), ""
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    while chunk := sys.stdin.buffer.read1():  # type: ignore[union-attr]
        *lines, rest = (rest + decoder.decode(chunk)).split("\n")
        if len(rest) > LONGEST_LINE:
            raise InputError(f"a line of standard input has over {LONGEST_LINE:,} characters")
        if lines:
            yield lines
    if rest:
        yield [rest]
