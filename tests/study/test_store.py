"""Stored cells: those of earlier versions open, and nothing wrong is kept for good."""

from pathlib import Path

import numpy as np
import pytest

from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.execution import store
from signalbench.execution.store import Outcome, Store
from studies import computed

FORMAT_1 = Store(Path(__file__).with_name("format_1"))  # written once; never write it again
READER = """
from pathlib import Path
from signalbench.methods.bases.method import Belief, Estimate, Method

class Reader(Method):
    def estimate(self, fitted, series, task):
        {action}
        return Estimate(observation=Belief(series.observations * 0))
"""


def test_a_cell_of_format_1_opens():
    outcome = FORMAT_1.load_outcome("tiny")
    ahead, now = outcome.estimates[Task("predict", 2)], outcome.estimates[Task("filter")]
    np.testing.assert_array_equal(ahead.observation.mean, [[1], [2]])
    assert ahead.state is ahead.observation.variance is now.observation is None
    np.testing.assert_array_equal(now.state.variance, [[0.5], [0.25]])
    np.testing.assert_array_equal(now.state.band(), [[[0], [1]], [[5], [6]]])
    assert (now.unreliable, now.diagnostics) == ("collapsed", {"ess": [1.0, 9.5]})
    assert outcome.task_seconds == {Task("predict", 2): 0.25, Task("filter"): 0.75}
    assert (outcome.failure, outcome.seconds, outcome.fit_seconds) == ("", 3, 2)
    assert outcome.tuning["best"] == {"lags": 4}


def test_a_cell_of_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(store, "FORMAT", store.FORMAT + 1)
        Store(tmp_path).save_outcome("new", Outcome())
    with pytest.raises(InputError, match="newer signalbench"):
        Store(tmp_path).load_outcome("new")


@pytest.mark.parametrize("kind", ["cells", "series"])
@pytest.mark.parametrize("damage", ["emptied", "cut short", "overwritten"])
def test_a_damaged_file_is_made_again(tmp_path, capsys, kind, damage):
    results = computed(tmp_path)
    (cell,) = results.plan.cells

    def content():
        mean = results.outcome(cell).estimates[Task("filter")].state.mean
        return mean, results.split(cell.replicate).test.observations

    before = content()
    path = results.store.path(kind, cell.key if kind == "cells" else cell.replicate.key)
    whole = path.read_bytes()
    hole = whole[:300] + bytes(50) + whole[350:]
    path.write_bytes({"emptied": b"", "cut short": whole[:500], "overwritten": hole}[damage])
    np.testing.assert_array_equal(content(), before)
    assert f"{path.name} was damaged, and is made again" in capsys.readouterr().out


def read_with(folder, action):
    (folder / "reader.py").write_text(READER.format(action=action))
    return computed(folder, plugins=["reader.py"], methods=[{"method": "reader"}])


def test_a_failure_for_want_of_a_file_is_not_kept(tmp_path):
    action = "Path(__file__).with_name('weights').read_bytes()"
    (reason,) = read_with(tmp_path, action).lost.values()
    assert "FileNotFoundError" in reason and "'weights'" in reason  # without its folder
    (tmp_path / "weights").touch()
    results = read_with(tmp_path, action)
    assert not results.outcome(results.plan.cells[0]).failure


def test_a_cell_whose_code_was_edited_under_it_is_not_kept(tmp_path):
    with pytest.raises(InputError, match="changed while the study was running"):
        read_with(tmp_path, "Path(__file__).write_text('')")
    assert len(Store(tmp_path / ".store").keys("cells")) == 1  # the floor


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("CUDA error: no kernel image is available for execution on the device", False),
        ("all CUDA-capable devices are busy or unavailable", False),
        ("device busy", False),
        ("CUBLAS_STATUS_NOT_INITIALIZED when calling cublasCreate(handle)", False),
        ("the barracuda count is singular", True),
    ],
)
def test_a_fault_of_the_device_is_not_kept_as_the_methods(tmp_path, message, kept):
    results = read_with(tmp_path, f"raise RuntimeError({message!r})")
    assert results.store.has("cells", results.plan.cells[0].key) == kept == (not results.lost)
