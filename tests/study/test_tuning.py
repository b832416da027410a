"""Optuna on validation rows, resumed exactly."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.execution.compute import fit
from signalbench.execution.store import Store
from signalbench.execution.tuning import tune
from signalbench.methods.bases.method import Context, Method, Training
from signalbench.study.search import read_search
from studies import planned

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


class Pair(Method):
    """Predicts constants in each column's unit. Each setting is nearly right for one column."""

    first: bool = True

    def estimate(self, fitted, series, task):
        units = np.abs(series.observations[:1])
        shares = [0.01, 0.9] if self.first else [0.3, 0.01]
        return Estimate(observation=Belief(np.ones_like(series.observations) * units * shares))


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_files_units_do_not_choose_the_settings(tmp_path, unit):
    signs = np.resize([1.0, -1], 200)
    pd.DataFrame({"a": unit * signs, "b": signs}).to_csv(tmp_path / "pair.csv", index=False)
    (cell,) = planned(
        tmp_path,
        scenarios=[{"data": "pair.csv", "column": ["a", "b"]}],
        methods=[{"method": "mean"}],
    ).cells
    training = Training(cell.replicate.read.training, (Task("predict", 1),), Context(0))
    wanted = read_search({"trials": 6, "space": {"first": [True, False]}}, Pair())
    best, _ = tune(Pair(), wanted, training, lambda method: None, tmp_path / "j", cell.scenario)
    assert not best.first


@pytest.mark.parametrize(("rank_by", "level"), [("mse", 3), ("mae", 1)])
def test_it_tunes_by_what_the_study_ranks_by(tmp_path, rank_by, level):
    observations = np.resize([1.0, 1, 1, 1, 11], (100, 1))  # the mean is 3 and the median 1
    training = Training(
        Series(observations, observations[:, :0]), (Task("predict", 1),), Context(0)
    )
    wanted = read_search({"trials": 4, "space": {"level": [1, 3]}}, Level(), rank_by)
    assert tune(Level(), wanted, training, lambda method: None, tmp_path / "j")[0].level == level


def test_a_network_on_a_simulator_is_tuned_on_its_simulated_states(tmp_path):
    space = {"trials": 4, "space": {"learning_rate": [1e-7, 0.02]}}
    entry = {"method": "lstm", "learns_from": "simulator", "updates": 30, "hidden_units": 4}
    scenario = {"model": "noisy_ar1", "phi": 0.5}
    study = {"scenarios": [scenario], "tasks": ["filter"], "steps": 2000}
    plan = planned(tmp_path, methods=[entry | {"tune": space}], **study)
    (cell,) = (one for one in plan.cells if one.contender.search)
    _, record = fit(cell, cell.replicate.simulate(), cell.pairing.tasks, Store(tmp_path))
    assert record["best"] == {"learning_rate": 0.02}
