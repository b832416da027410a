"""Whatever stops a run or a cell, the same command finishes the study with the same numbers."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

from projects import Project, wait_for

STUDY = {
    "tasks": ["predict"],
    "methods": [{"method": "kalman"}, {"method": "shrunk"}, {"method": "waits"}],
}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    project = Project.new(tmp_path_factory.mktemp("undisturbed"), **STUDY)
    project.run()
    return project.scores()


@contextlib.contextmanager
def held_run(project):
    """A run that has finished every cell but the last, and the id of the process in that one."""
    hold, waiting = project.folder / "hold", project.folder / "waiting"
    hold.touch()
    run = project.start()
    try:
        wait_for(lambda: waiting.exists() or run.poll() is not None)
        yield run, int(waiting.read_text())
    finally:
        hold.unlink(missing_ok=True)
        run.kill()
        run.wait()


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return status.read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGKILL),
        (os.kill, signal.SIGTERM),
    ],
    ids=["ctrl-c", "kill-9", "kill-9 of every process", "sigterm"],
)
def test_a_stopped_run_loses_only_the_cell_in_flight(tmp_path, undisturbed, send, number):
    project = Project.new(tmp_path, **STUDY)
    with held_run(project) as (run, worker):
        send(run.pid, number)
        assert run.wait(60) != 0
        wait_for(lambda: not is_running(worker), 60)
    assert len(project.run().computed) == 1
    pd.testing.assert_frame_equal(project.scores(), undisturbed)


def test_a_second_run_is_refused_while_the_first_is_alive(tmp_path, undisturbed):
    project = Project.new(tmp_path, **STUDY)
    with held_run(project) as (run, _):
        refusal = project.run(status=2).stderr
        assert "another run is still working" in refusal
        assert "Traceback" not in refusal
        assert "another run" in project.command("clean", "--yes", status=2).stderr
        project.write(methods=[{"method": "an edit in the meantime"}])
        (project.folder / "hold").unlink()
        assert run.wait(180) == 0
    pd.testing.assert_frame_equal(project.scores(), undisturbed)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "results"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("filling a disk of its own takes the right to mount one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_run_that_filled_the_disk_is_finished_by_the_next(tmp_path, small_disk, undisturbed):
    project = Project.new(tmp_path, **STUDY)
    with held_run(project) as (run, _):
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(17 << 20))
        (project.folder / "hold").unlink()
        assert run.wait(180) != 0
    assert "No space left" in project.run(status=2).stderr

    (small_disk / "filler").unlink()
    assert len(project.run().computed) == 1
    pd.testing.assert_frame_equal(project.scores(), undisturbed)


def test_a_failure_costs_its_own_cell_and_only_the_machines_are_tried_again(tmp_path):
    reasons = {
        "raises": "the gain is undefined",
        "diverges": "diverged",
        "crashes": "SIGSEGV",
        "killed": "SIGKILL",
        "starved": "MemoryError",
    }
    methods = [{"method": name} for name in ("kalman", *reasons, "shrunk")]
    project = Project.new(tmp_path, tasks=["predict"], methods=methods)
    (project.folder / "short").touch()
    done = project.run(status=1)
    assert "the machine lost 2 of the cells" in done.stderr
    scores = project.scores().groupby("label").first()
    assert set(scores.index[scores.status == "ok"]) == {"kalman", "shrunk"}
    ending = done.stdout.partition("FAILED")[2].partition("\n\n")[2]
    for label, reason in reasons.items():
        assert scores.status[label] == "failed"
        assert reason in scores.reason[label]
        assert reason in ending

    (project.folder / "short").unlink()
    assert len(project.run().computed) == 2
    scores = project.scores()
    assert set(scores.label[scores.status == "failed"]) == {"raises", "diverges", "crashes"}


def test_a_job_that_starts_after_its_run_was_killed_does_nothing(tmp_path):
    project = Project.new(tmp_path, **STUDY)
    with held_run(project) as (run, worker):
        job = psutil.Process(worker).parent().cmdline()
        run.kill()
        wait_for(lambda: not is_running(worker), 60)
    before = project.cells()
    late = subprocess.run(
        job, cwd=tmp_path, env=project.environment, capture_output=True, text=True
    )
    assert late.returncode and "has ended" in late.stdout
    assert project.cells() == before


def test_a_run_that_ranks_nothing_fails_every_time_even_if_nobody_reads_it(tmp_path):
    project = Project.new(tmp_path, tasks=["predict"], methods=[{"method": "raises"}])
    assert "nothing was ranked" in project.run(status=1).stderr
    command = f"set -o pipefail; {sys.executable} -m signalbench run study.yaml | head -c 1"
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=tmp_path,
        env=project.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.endswith("signalbench: every method failed, so nothing was ranked\n")
