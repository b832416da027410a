"""What every job's process does first and last."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from signalbench.core.progress import say
from signalbench.errors import InputError
from signalbench.execution import faults
from signalbench.execution.locks import follow_lifeline


@contextmanager
def job(snapshot: str) -> Iterator[Path]:
    """Tie the job to its run. Errors are named on the terminal, since stderr goes to a log."""
    path = Path(snapshot)
    try:
        follow_lifeline(path)
        yield path
    except (InputError, OSError) as error:
        say(f"signalbench: {error}")
        raise
    except Exception as error:
        say(f"signalbench: {faults.describe(error)}; the traceback is in {path.with_name('logs')}")
        raise
    except KeyboardInterrupt:
        sys.exit(130)
