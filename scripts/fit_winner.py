"""fit_winner.py SNAPSHOT MARK"""

import sys
from pathlib import Path

from signalbench.dag.jobs import fit_winners
from signalbench.dag.process import job

snapshot, mark = sys.argv[1:]
with job(snapshot) as path:
    fit_winners(path, Path(mark))
