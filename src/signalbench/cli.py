"""The `signalbench` command."""

import argparse
import importlib
import os
import sys

from signalbench.errors import InputError

COMMANDS = ("run", "init", "list", "clean", "inspect", "compare", "apply")


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    cut = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(
        prog="signalbench",
        description="Does a neural network or a model-based filter estimate a signal better?",
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"signalbench.commands.{name}")
        summary = (module.__doc__ or "").splitlines()[0]
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    passes_on = words[:1] in (["run"], ["compare"])
    arguments = parser.parse_args(words[:cut] if passes_on else words)
    arguments.snakemake_options = words[cut + 1 :]
    try:
        arguments.run(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"signalbench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
