import shlex
import sys
from pathlib import Path

from signalbench.dag.run import Run
from signalbench.system import ONE_THREAD

ROOT = Path(str(workflow.current_basedir)).parents[1]
RUN = Run(workflow, default_study=ROOT / "config" / "config.yaml")
FOLDERS = RUN.folders


wildcard_constraints:
    batch="[0-9a-f]+",


def command(script):
    """The start of a job's command line.

    Linear algebra stays on one thread, since the order of its sums would otherwise follow the cores.
    -P keeps our scripts from hiding a plug-in's neighbours of the same names.
    """
    words = [sys.executable, "-P", ROOT / "scripts" / script, FOLDERS.snapshot]
    held = [f"{name}={value}" for name, value in ONE_THREAD.items()]
    return shlex.join(["exec", "env", *held, *map(str, words)])


def reported(category, *patterns):
    def files(wildcards):
        return [report(path, category=category) for path in RUN.reported(*patterns)]

    return files


def memory(wildcards, attempt):
    return RUN.batch(wildcards).memory_request(attempt)


def runtime(wildcards, attempt):
    return RUN.batch(wildcards).runtime_request(attempt)
