"""CPU time without the cost of imports, which would all fall on the first cell of a batch."""

import builtins
import time
from typing import Any, Self


class Stopwatch:
    """`seconds` is what the `with` block took, less what its import statements took."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __enter__(self) -> Self:
        self._import = builtins.__import__
        self._resume()
        return self

    def __exit__(self, *_: object) -> None:
        self._pause()

    def _resume(self) -> None:
        builtins.__import__ = self._untimed_import
        self._since = time.process_time()

    def _pause(self) -> None:
        self.seconds += time.process_time() - self._since
        builtins.__import__ = self._import

    def _untimed_import(self, *args: Any, **options: Any) -> Any:
        self._pause()
        try:
            return self._import(*args, **options)
        finally:
            self._resume()
