"""fit_winner.py SNAPSHOT"""

import sys
from pathlib import Path

from signalbench.dag.jobs import job

(snapshot,) = sys.argv[1:]
with job(Path(snapshot)) as work:
    work.fit_winners()
