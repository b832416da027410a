"""How the Snakemake process ends: on a signal, with its caller, or on an error."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, NoReturn

from signalbench.api.launch import CALLER_VARIABLE, REFUSED
from signalbench.errors import InputError


@cache
def _caller() -> int | None:
    """The socket to `launch`, if that started this process. Jobs must not take it for theirs."""
    number = os.environ.pop(CALLER_VARIABLE, None)
    return None if number is None else int(number)


def follow_caller() -> None:
    """Stop as on SIGTERM when the caller ends or is interrupted."""
    if (caller := _caller()) is None:
        return

    def watch() -> None:
        with suppress(OSError):
            os.read(caller, 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def stop_on_signals(lifeline: IO[str]) -> None:
    """End the jobs at once. Left to itself, Snakemake would wait for them to finish."""

    def stop(*_: Any) -> None:
        if not lifeline.closed:
            lifeline.close()
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)


def fail(message: str, status: int) -> NoReturn:
    """Leave with the message alone; Snakemake would wrap any exception in a traceback."""
    if (caller := _caller()) is None:
        print(f"signalbench: {message}", file=sys.stderr, flush=True)
    else:
        os.write(caller, message.encode())
    sys.exit(status)


@contextmanager
def refusing_plainly() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        fail(str(error), REFUSED)
