"""A study through profiles/slurm, on a real one-node Slurm that listens on loopback only."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

from projects import Project, scores_in, wait_for

HOST = socket.gethostname().partition(".")[0]
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs.txt
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def obstacle():
    if not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "unshare"))):
        return "the packages slurm-wlm and munge are not installed"
    if Path("/etc/slurm/slurm.conf").exists() or "SLURM_CONF" in os.environ:
        return "this machine has a Slurm of its own"
    if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
        return "its daemons need root, and a mount namespace"
    if socket.gethostbyname(HOST) != "127.0.0.1":
        return f"the name {HOST} does not resolve to loopback"
    return ""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        # The plug-in's inner srun reads the default location only. A private mount puts our
        # configuration there for our own processes, and leaves the machine's folder untouched.
        script = 'mount --bind "$0" /etc/slurm && exec "$@"'
        self.prefix = ["unshare", "--mount", "sh", "-c", script, folder / "etc"]

    def call(self, *command, **options):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True, **options)

    def start(self, stack, *command):
        daemon = subprocess.Popen([*self.prefix, *command])
        stack.callback(daemon.wait, 60)
        stack.callback(daemon.terminate)


@pytest.fixture
def cluster():
    if reason := obstacle():
        required = os.environ.get("SIGNALBENCH_TEST_SLURM") == "required"
        (pytest.fail if required else pytest.skip)(f"cannot safely start a Slurm: {reason}")
    with ExitStack() as stack:
        # Not tmp_path: munge wants a short path to its socket, that everyone may enter.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        folder.chmod(0o755)
        for name in ("etc", "state", "spool"):
            (folder / name).mkdir()
        text = CONFIGURATION.format(host=HOST, folder=folder, ports=(free_port(), free_port()))
        (folder / "etc" / "slurm.conf").write_text(text)
        subprocess.run(["mungekey", "--create", "--keyfile", folder / "munge.key"], check=True)

        cluster = Cluster(folder)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        cluster.start(stack, "munged", "--foreground", f"--socket={folder}/munge.sock", *files)
        wait_for((folder / "munge.sock").exists, 30)
        cluster.start(stack, "slurmctld", "-D")
        cluster.start(stack, "slurmd", "-D")
        wait_for(lambda: "idle" in cluster.call("sinfo", "--noheader", "--format=%T").stdout, 60)
        stack.callback(cluster.call, "scancel", "--partition=main")
        yield cluster


def test_a_study_on_slurm_scores_as_it_does_locally(tmp_path, cluster):
    methods = [{"method": "kalman"}, {"method": "bootstrap", "particles": 200}]
    project = Project.new(tmp_path, methods=[*methods, {"method": "killed"}])
    project.run()
    (project.folder / "short").touch()

    command = [sys.executable, "-m", "signalbench", "run", "study.yaml", "--out", "on slurm", "--"]
    command += ["--workflow-profile", project.checkout / "profiles" / "slurm"]
    command += ["--slurm-init-seconds-before-status-checks", "2"]
    command += ["--seconds-between-status-checks", "2"]

    def edit_while_jobs_queue():
        wait_for((tmp_path / "on slurm" / "small" / ".workflow" / "plan.json").exists)
        project.write(methods=[{"method": "previous_value"}])

    with ThreadPoolExecutor() as pool:
        edit = pool.submit(edit_while_jobs_queue)
        done = cluster.call(*command, cwd=project.folder, env=project.environment, timeout=900)
        edit.result()
    assert done.returncode == 0, done.stdout + done.stderr
    pd.testing.assert_frame_equal(scores_in(tmp_path / "on slurm" / "small"), project.scores())

    lines = (cluster.folder / "jobs.txt").read_text().splitlines()
    jobs = [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines]
    assert sorted(job["JobState"] for job in jobs) == ["COMPLETED"] * 4 + ["FAILED"]
    minutes = {job["JobState"]: [] for job in jobs}
    for job in jobs:
        minutes[job["JobState"]].append(int(job["TimeLimit"]))
    assert max(minutes["COMPLETED"]) >= 2 * minutes["FAILED"][0] - 1  # the retry asked for more
