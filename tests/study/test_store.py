"""Stored cells: those of earlier versions open, and nothing wrong is kept for good."""

import shutil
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
from signalbench.methods.base import Belief, Estimate, Method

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


@pytest.mark.parametrize("size", [0, 3, 500])
def test_a_cell_that_was_cut_short_is_named(tmp_path, size):
    copy = Store(shutil.copytree(FORMAT_1.root, tmp_path / "copy"))
    copy.path("cells", "tiny").write_bytes(FORMAT_1.path("cells", "tiny").read_bytes()[:size])
    with pytest.raises(InputError, match=r"tiny\.npz is damaged"):
        copy.load_outcome("tiny")


def read_with(folder, action):
    (folder / "reader.py").write_text(READER.format(action=action))
    return computed(folder, plugins=["reader.py"], methods=[{"method": "reader"}])


def test_a_failure_for_want_of_a_file_is_not_kept(tmp_path):
    action = "Path(__file__).with_name('weights').read_bytes()"
    (reason,) = read_with(tmp_path, action).lost.values()
    assert "FileNotFoundError" in reason
    (tmp_path / "weights").touch()
    results = read_with(tmp_path, action)
    assert not results.outcome(results.plan.cells[0]).failure


def test_a_cell_whose_code_was_edited_under_it_is_not_kept(tmp_path):
    with pytest.raises(InputError, match="changed while the study was running"):
        read_with(tmp_path, "Path(__file__).write_text('')")
    assert len(Store(tmp_path / ".store").keys("cells")) == 1  # the floor
