"""simulate.py SNAPSHOT BATCH MARK"""

import sys
from pathlib import Path

from signalbench.dag.jobs import job

snapshot, batch, mark = sys.argv[1:]
with job(Path(snapshot)) as work:
    work.simulate(batch, Path(mark))
