"""The process that computes a job's cells: SNAPSHOT BATCH THREADS PIPE, with keys as JSON on stdin.

Down the pipe go lines of JSON: the `key` and `name` of each cell that it takes in hand, why one was
`lost`, an `error` that ends the job, and at the end an empty record.
"""

import json
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from signalbench.dag.jobs import open_results
from signalbench.errors import InputError
from signalbench.execution import faults, worker
from signalbench.execution.locks import follow_lifeline
from signalbench.study.plan import Cell


def work(path: Path, batch: str, threads: int, pipe: int) -> None:
    def report(**event: str) -> None:
        os.write(pipe, f"{json.dumps(event)}\n".encode())

    def in_turn(cells: list[Cell]) -> Iterator[Cell]:
        for cell in cells:
            report(key=cell.key, name=str(cell))
            yield cell

    os.set_inheritable(pipe, False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        keys = json.load(sys.stdin)
        follow_lifeline(path)
        results = open_results(path, batch)
        cells = {cell.key: cell for cell in results.plan.every_cell}
        todo = in_turn([cells[key] for key in keys])
        worker.fill(todo, results, threads, lambda cell, why: report(key=cell.key, lost=why))
    except Exception as error:
        report(error=str(error) if isinstance(error, InputError) else faults.describe(error))
        raise
    report()


if __name__ == "__main__":
    work(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
