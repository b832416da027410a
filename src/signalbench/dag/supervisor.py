"""A compute job's own process. It restarts its worker, so one cell's crash costs no other."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from signalbench.core.progress import draws_bars, say
from signalbench.errors import InputError
from signalbench.execution import faults
from signalbench.execution.snapshot import Snapshot
from signalbench.execution.store import Outcome, write_json


def supervise(path: Path, batch: str, mark: Path, threads: int, attempt: int) -> None:
    """The mark lists the cells that the machine lost, once no retry is left to save them."""
    snapshot = Snapshot.read(path)
    store, lost = snapshot.folders(path).store, dict[str, str]()
    keys = snapshot.batches[batch]
    while todo := [key for key in keys if key not in lost and not store.has("cells", key)]:
        status, events = _run_worker([str(path), batch, str(threads)], todo)
        lost |= {event["key"]: event["lost"] for event in events if "lost" in event}
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        if status == 0 and events[-1:] == [{}]:
            break
        if not events or "error" in events[-1]:
            raise InputError(events[-1]["error"] if events else faults.describe_exit(status))
        # The cell in hand is the cause or the victim.
        key, reason = events[-1].get("key"), faults.describe_exit(status)
        if key and key not in lost and not store.has("cells", key):
            if faults.is_crash(status):
                store.save_outcome(key, Outcome(failure=reason))
            else:
                lost[key] = reason
            say(f"  {events[-1]['name']}: FAILED: {reason}")
    if lost and attempt <= snapshot.retries:
        raise InputError(f"{len(lost)} cells were lost; the job will be tried again")
    write_json(mark, lost)
    if not draws_bars():
        cells = {key for name in snapshot.batches for key in snapshot.batches[name]}
        cells -= store.keys("series")
        say(f"{len(cells & store.keys('cells')):,} of {len(cells):,} cells done")


def _run_worker(arguments: list[str], keys: list[str]) -> tuple[int, list[dict[str, str]]]:
    """Its exit status, and what it reported; see dag/worker.py."""
    ours, theirs = os.pipe()
    command = [sys.executable, "-P", "-m", "signalbench.dag.worker", *arguments, str(theirs)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[theirs], text=True) as worker:
        os.close(theirs)
        assert worker.stdin
        with worker.stdin:
            json.dump(keys, worker.stdin)
        with os.fdopen(ours) as events:
            reported = [json.loads(line) for line in events]
    return worker.returncode, reported
