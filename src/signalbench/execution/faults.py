"""Telling a method's own failure, which would recur, from the machine's, which may not."""

import errno
import os
import re
import signal

from signalbench.errors import InputError, MachineError

_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EIO, errno.EMFILE)
# torch, its device libraries and compilers report these in the text of an ordinary error.
_MACHINE_TEXTS = re.compile(
    "|".join(map(os.strerror, (*_SHORTAGES, errno.EBUSY)))
    + r"|out of memory|Killed signal|can't start new thread|no kernel image"
    + r"|device\S* (is |are )?busy|(?<![a-z])(cuda|cudnn|cublas|cusolver|nccl|nvidia)(?![a-z])",
    re.IGNORECASE,
)
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP)
_FOLDERS = re.compile(r"""(?<=')/[^']*/|(?<=")/[^"]*/|(?<![^\s(])/(?:[^\s/]+/)+""")


def is_machine_fault(error: BaseException) -> bool:
    """Whether its cause lies outside the cell's key: a shortage, a device or a missing file."""
    if isinstance(error, MachineError | MemoryError | ImportError | OSError):
        return True
    if _MACHINE_TEXTS.search(str(error)):
        return True
    return error.__cause__ is not None and is_machine_fault(error.__cause__)


def is_crash(exit_code: int) -> bool:
    """Whether a process ended by its own doing, rather than being killed from outside."""
    return exit_code >= 0 or -exit_code in _CRASHES


def describe(error: BaseException) -> str:
    """One line for the report, which may be shared, so files appear without their folders."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return " ".join(_FOLDERS.sub("", text).split()).removesuffix(":")[:500]


def describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"its process exited with status {exit_code}"
    verb = "crashed" if is_crash(exit_code) else "was killed, perhaps for lack of memory"
    return f"its process {verb} ({signal.Signals(-exit_code).name})"
