"""Locks that end with their process, however it ends."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from signalbench.errors import InputError
from signalbench.execution.store import Store
from signalbench.system import lock

PATIENCE_SECONDS = 2  # a run that was just stopped needs a moment to let go


def lock_store(store: Store) -> IO[str]:
    """Hold the store until the returned file is closed."""
    store.root.mkdir(parents=True, exist_ok=True)
    file, deadline = (store.root / "lock").open("a"), time.monotonic() + PATIENCE_SECONDS
    while not lock(file, wait=False):
        if time.monotonic() > deadline:
            file.close()
            raise InputError(
                f"another run is still working in {store.root.parent}; wait for it to end, or "
                "stop it"
            )
        time.sleep(0.05)
    return file


@contextmanager
def waiting_for(path: Path, shared: bool = False) -> Iterator[None]:
    """Hold a lock, however long that takes. Readers share it, and write nothing."""
    if shared and not path.exists():
        yield
        return
    with path.open("r" if shared else "a") as file:
        lock(file, shared=shared)
        yield


def hold_lifeline(path: Path) -> IO[str]:
    """The run's end of a lifeline. Its jobs live until the returned file is closed."""
    file = path.open("a")
    lock(file)
    return file


def follow_lifeline(path: Path) -> None:
    """End this job's process as soon as its run has ended, on this machine or another."""
    file = path.open()
    if lock(file, shared=True, wait=False):
        raise InputError(
            "the run that started this job has ended, or the folder of results is on a file "
            "system that does not share flock between machines"
        )

    def watch() -> None:
        lock(file, shared=True)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
