"""What is particular to an operating system. Linux and macOS are served; Windows, through WSL."""

import ctypes
import fcntl
import gc
import platform
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

# Each holds a library to one thread, if it is set before the library loads. The last is for
# Apple's Accelerate.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
IS_ARM = platform.machine() in ("aarch64", "arm64")
_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold the numerical libraries that are already loaded to one thread."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), _accelerate_held():
        yield


@contextmanager
def _accelerate_held() -> Iterator[None]:
    """threadpoolctl cannot reach Accelerate, which has had a switch of its own since macOS 15."""
    library = ctypes.CDLL(_ACCELERATE) if platform.system() == "Darwin" else None
    if library is None or not hasattr(library, "BLASSetThreading"):
        yield
        return
    before, single_threaded = library.BLASGetThreading(), 1
    library.BLASSetThreading(single_threaded)
    try:
        yield
    finally:
        library.BLASSetThreading(before)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C until the end. A library that is half imported stays broken in a notebook."""
    handler, heard = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda number, frame: heard.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Collecting garbage would otherwise take a tenth of the time of the imports."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@cache
def cpu_name() -> str:
    """Its model, where the system tells it, and its architecture."""
    names = []
    with suppress(OSError, subprocess.CalledProcessError):
        if platform.system() == "Darwin":
            query = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            names = [subprocess.check_output(query, text=True)]
        else:
            lines = Path("/proc/cpuinfo").read_text().splitlines()
            names = [line.partition(":")[2] for line in lines if line.startswith("model name")]
    return " ".join([*map(str.strip, names[:1]), platform.machine()])


def lock(file: IO[Any], *, shared: bool = False, wait: bool = True) -> bool:
    """Lock an open file until it is closed or its process ends. Returns whether it got the lock."""
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(file, kind if wait else kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
