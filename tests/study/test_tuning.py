"""Optuna on validation rows, resumed exactly."""

from typing import ClassVar

import numpy as np
import pytest

from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.execution.tuning import tune
from signalbench.methods.bases.method import Context, Method, Training
from signalbench.study.search import read_search

FITS = []


class Level(Method):
    """Predicts a constant, and reports a learning curve that ends at its training error."""

    space: ClassVar = {"level": {"low": -4, "high": 4}, "unused": [0, 1]}

    level: float = 0.0
    unused: int = 0

    def learn(self, training):
        FITS.append(len(training.series))
        if self.level < -3:
            raise ValueError("too low")
        for round in range(5):
            training.progress(round, (self.level - 1) ** 2 + 1 / (1 + round))
        return {}

    def estimate(self, fitted, series, task):
        return Estimate(observation=Belief(np.full_like(series.observations, self.level)))


def search(journal, trials, **entry):
    """The last quarter of the training rows, on which settings are judged, is at 1."""
    FITS.clear()
    observations = np.repeat([[-2.0], [1.0]], [75, 25], axis=0)
    training = Training(Series(observations, np.empty((100, 0))), (Task("predict", 1),), Context(3))
    wanted = read_search({"trials": trials, **entry}, Level())
    return tune(Level(), wanted, training, lambda method: None, journal)


def test_it_finds_the_best_setting_on_rows_that_were_not_fitted(tmp_path):
    best, record = search(tmp_path / "journal", 40)
    assert best.level == pytest.approx(1, abs=0.2)
    assert set(FITS) == {75}
    assert {trial["state"] for trial in record["trials"]} == {"complete", "pruned", "failed"}
    assert record["importance"].keys() == {"level", "unused"}


def test_more_trials_extend_the_earlier_ones_and_fewer_reuse_them(tmp_path):
    straight = search(tmp_path / "straight", 16)
    short = search(tmp_path / "extended", 9)
    assert search(tmp_path / "extended", 16) == straight
    assert len(FITS) == 7
    assert search(tmp_path / "extended", 9) == short
    assert not FITS


def test_a_search_killed_at_any_point_resumes_exactly(tmp_path):
    straight = search(tmp_path / "straight", 12)
    journal = (tmp_path / "straight").read_bytes()
    for cut in np.random.default_rng(0).integers(len(journal), size=12):
        (tmp_path / "killed").write_bytes(journal[:cut])
        assert search(tmp_path / "killed", 12) == straight


def test_a_study_overrides_the_space(tmp_path):
    best, record = search(tmp_path / "journal", 8, space={"level": [2, 3]})
    assert best == Level(level=2)
    assert {trial["settings"]["level"] for trial in record["trials"]} == {2, 3}


def test_a_search_in_which_every_trial_fails_says_why(tmp_path):
    with pytest.raises(InputError, match="too low"):
        search(tmp_path / "journal", 2, space={"level": [-5]})


@pytest.mark.parametrize("line", [0, 7, -1])
@pytest.mark.parametrize("garbage", [b"\x00\xff not json", b'{"op_code": 99}'])
def test_a_damaged_journal_is_made_again(tmp_path, capsys, line, garbage):
    journal = tmp_path / "journal"
    straight = search(journal, 6)
    lines = journal.read_bytes().splitlines()
    lines[line] = garbage
    journal.write_bytes(b"\n".join(lines) + b"\n")
    assert search(journal, 6) == straight
    assert "was damaged" in capsys.readouterr().out
