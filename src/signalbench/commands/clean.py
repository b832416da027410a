"""`signalbench clean`."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from signalbench.errors import InputError
from signalbench.execution.folders import bookkeeping
from signalbench.execution.locks import lock_store
from signalbench.execution.snapshot import Snapshot, used_keys
from signalbench.execution.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("results"), metavar="DIR", help="default: results"
    )
    parser.add_argument("--yes", action="store_true", help="remove without asking")


def run(arguments: argparse.Namespace) -> None:
    store = Store(arguments.out / ".store")
    if not store.root.is_dir():
        raise InputError(f"{arguments.out} holds no stored cells; name the folder with --out")
    with lock_store(store):
        runs = [Snapshot.read(path) for path in bookkeeping(store, "plan.json")]
        used = used_keys(runs)
        unused = [path for path in store.files() if path.stem not in used]
        kept = ", ".join(sorted(run.run["study"]["name"] for run in runs)) or "none"
        print(f"Keeping what these studies last used: {kept}")
        if not unused:
            print("Nothing to remove.")
            return
        counts = Counter(path.parent.name for path in unused)
        megabytes = sum(path.stat().st_size for path in unused) / 1e6
        what = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
        print(f"To remove from {store.root}: {what} ({megabytes:.1f} MB)")
        if arguments.yes or (sys.stdin.isatty() and input("Remove them? [y/N] ").lower() == "y"):
            for path in unused:
                path.unlink()
            print("Removed.")
        else:
            print("Nothing was removed; --yes removes them without asking.")
