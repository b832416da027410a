"""The `signalbench` command."""

import argparse
import gc
import importlib
import os
import signal
import sys

from signalbench import system
from signalbench.errors import InputError, RunError

# Only the chosen command is imported, so that the help comes at once.
COMMANDS = {
    "run": "Run a study, computing only the cells that are not stored yet.",
    "init": "Write a study to edit: of a simulation, your own model or a data file.",
    "list": "Show the models and methods, with their settings and defaults.",
    "splits": "Write a study's series as CSV, for a method that runs elsewhere.",
    "clean": "Remove the stored cells that no study's latest run uses.",
    "inspect": "Show what is read from a data file.",
    "compare": "Rank the methods on a series of your own, and keep the winner.",
    "forecast": "Forecast the steps after the data end, with a stored winner.",
    "apply": "Predict each row of a file, with a stored winner.",
    "export": "Write a stored winner as plain C, or a network as ONNX.",
}


def program() -> int:
    """The command as a process of its own."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Thread pools only slow down work of this size, and take time to start.
    for name, value in system.ONE_THREAD.items():
        os.environ.setdefault(name, value)
    with system.seldom_collecting():
        status = main(sys.argv[1:])
        gc.freeze()  # so that leaving does not walk through all that the libraries hold
    return status


def main(words: list[str]) -> int:
    try:
        arguments = _parse(words)
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, RunError) as error:
        print(f"signalbench: {error}", file=sys.stderr)
        return 1 if isinstance(error, RunError) else 2
    except KeyboardInterrupt:
        return 130
    return 0


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="signalbench",
        description="Does a neural network or a model-based filter estimate a signal better?",
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"signalbench.commands.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    passes_on = words[:1] in (["run"], ["compare"]) and "--" in words
    cut = words.index("--") if passes_on else len(words)
    arguments = parser.parse_args(words[:cut])
    arguments.snakemake_options = words[cut + 1 :]
    return arguments
