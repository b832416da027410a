"""aggregate.py SNAPSHOT SUMMARY"""

import sys
from pathlib import Path

from signalbench.dag.jobs import job

snapshot, summary = sys.argv[1:]
with job(Path(snapshot)) as work:
    work.aggregate(Path(summary))
