"""Telling a method's own failure, which would recur, from the machine's, which may not."""

import errno
import os
import signal

from signalbench.errors import InputError

_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EIO, errno.EMFILE)
# torch and compilers report these in the text of an ordinary error.
_SHORTAGE_TEXTS = (*map(os.strerror, _SHORTAGES), "out of memory", "Killed signal")
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP)


def is_machine_fault(error: BaseException) -> bool:
    """Whether its cause lies outside the cell's key: a shortage, or a missing file or tool."""
    if isinstance(error, MemoryError | ImportError | OSError):
        return True
    if any(text in str(error) for text in _SHORTAGE_TEXTS):
        return True
    return error.__cause__ is not None and is_machine_fault(error.__cause__)


def is_crash(exit_code: int) -> bool:
    """Whether a process ended by its own doing, rather than being killed from outside."""
    return exit_code >= 0 or -exit_code in _CRASHES


def describe(error: BaseException) -> str:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split()).removesuffix(":")[:500]


def describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"its process exited with status {exit_code}"
    verb = "crashed" if is_crash(exit_code) else "was killed, perhaps for lack of memory"
    return f"its process {verb} ({signal.Signals(-exit_code).name})"
