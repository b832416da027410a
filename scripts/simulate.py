"""simulate.py SNAPSHOT BATCH MARK"""

import sys
from pathlib import Path

from signalbench.dag.jobs import simulate
from signalbench.dag.process import job

snapshot, batch, mark = sys.argv[1:]
with job(snapshot) as path:
    simulate(path, batch, Path(mark))
