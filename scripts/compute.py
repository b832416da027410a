"""compute.py SNAPSHOT BATCH MARK THREADS ATTEMPT"""

import sys
from pathlib import Path

from signalbench.dag.process import job
from signalbench.dag.supervisor import supervise

snapshot, batch, mark, threads, attempt = sys.argv[1:]
with job(snapshot) as path:
    supervise(path, batch, Path(mark), int(threads), int(attempt))
