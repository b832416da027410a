"""aggregate.py SNAPSHOT SUMMARY"""

import sys
from pathlib import Path

from signalbench.dag.jobs import aggregate
from signalbench.dag.process import job

snapshot, summary = sys.argv[1:]
with job(snapshot) as path:
    aggregate(path, Path(summary))
