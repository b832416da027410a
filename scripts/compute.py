"""compute.py SNAPSHOT BATCH MARK THREADS ATTEMPT"""

import sys
from pathlib import Path

from signalbench.dag.jobs import job

snapshot, batch, mark, threads, attempt = sys.argv[1:]
with job(Path(snapshot)) as work:
    work.compute(batch, Path(mark), int(threads), int(attempt))
