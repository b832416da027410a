"""`sb.compare` and `sb.run_study`, as a notebook calls them."""

import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import threadpoolctl  # noqa: F401 (it sets an environment variable when first imported)
from jupyter_client.manager import start_new_kernel

import signalbench as sb
from projects import PLUGIN, scores_in, wait_for
from signalbench.core.validation import build
from signalbench.study.file import Study
from signalbench.study.plan import make_plan
from studies import SMALL, signalbench

METHODS = ["previous_value", "autoregression", "lstm", "ensemble"]


@pytest.fixture
def kernel(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    manager, client = start_new_kernel(cwd=tmp_path, env=environment)

    def run(code, interrupt_when=None):
        """The reply, and what was displayed."""
        shown, request = [], client.execute(code)
        if interrupt_when:
            wait_for(interrupt_when)
            manager.interrupt_kernel()
        while True:
            message = client.get_iopub_msg(timeout=300)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            shown.append(message["content"].get("data", {}))
        # A kernel that was slow to start still owes replies to the questions whether it is up.
        while (reply := client.get_shell_msg(timeout=60))["parent_header"]["msg_id"] != request:
            pass
        return reply["content"], shown[-1]

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_kernel_gets_the_commands_numbers_and_survives_ctrl_c(kernel, save, tmp_path):
    values = np.random.default_rng(0).normal(size=120).cumsum().round(4)
    path = save(day=pd.date_range("2024", periods=120), y=values, private=-values)
    # Any option for Snakemake sends the comparison through it.
    options = ("--methods", ",".join(METHODS), "--out", "command", "--", "--keep-going")
    signalbench("compare", path, "--column", "y", *options, cwd=tmp_path)
    expected = scores_in(tmp_path / "command").drop(columns="scenario")

    kernel(
        "import pandas as pd, signalbench as sb\n"
        "frame = pd.read_csv('series.csv', parse_dates=['day'])"
    )
    endless = [{"method": "lstm", "rounds": 100_000, "patience": 100_000}]
    stopped, _ = kernel(
        "from signalbench.api import in_process\nin_process.MOST_SECONDS = 1e9\n"
        f"sb.compare(frame, 'y', methods={['previous_value', *endless]}, out='stopped')",
        interrupt_when=lambda: any(tmp_path.glob("stopped/.store/cells/*.npz")),
    )
    assert stopped["ename"] == "KeyboardInterrupt"

    for folder in ("first", "second"):
        reply, shown = kernel(
            f"sb.compare(frame, column='y', time='day', methods={METHODS}, out={folder!r})"
        )
        assert reply["status"] == "ok", reply
        assert "<table" in shown["text/html"] and "ensemble" in shown["text/html"]
        found = scores_in(tmp_path / folder).drop(columns="scenario")
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    (saved,) = tmp_path.glob("first/*.parquet")
    assert list(pd.read_parquet(saved)) == ["day", "y"]

    shutil.copy(PLUGIN, tmp_path / "plugin.py")
    study = SMALL | {"plugins": ["plugin.py"], "methods": [{"method": "waits"}]}
    (tmp_path / "hold").touch()
    stopped, _ = kernel(f"sb.run_study({study}, cores=1)", (tmp_path / "waiting").exists)
    assert stopped["ename"] == "KeyboardInterrupt"
    (tmp_path / "hold").unlink()
    _, shown = kernel(f"sb.run_study({study}, cores=1).ranking.label[0]")
    assert shown["text/plain"] == "'waits'"


def test_a_comparison_leaves_the_process_as_it_was_and_needs_no_compiler(
    save, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", "no-such-compiler")

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return dict(os.environ), Path.cwd(), handlers, list(sys.path), threading.active_count()

    before = state()
    path = save(y=np.random.default_rng(0).normal(size=50))
    assert len(sb.compare(path, "y", methods=["mean", "previous_value"]).ranking) == 2
    assert state() == before


def test_a_mistake_in_a_study_is_an_error_with_its_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sb.InputError, match=r"^method 1: unknown method 'kalmann'"):
        sb.run_study(SMALL | {"methods": [{"method": "kalmann"}]})
    with pytest.raises(sb.InputError, match="not a range"):
        sb.run_study(SMALL | {"scenarios": [{"model": "noisy_ar1", "phi": range(2)}]})
    assert not list(tmp_path.glob("results"))


def test_a_model_that_only_smooths_a_file_gives_its_states(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = save(y=sb.simulate(sb.NoisyAR1(), 50).observations[:, 0])
    study = {"name": "level", "tasks": ["smooth"], "scenarios": [{"data": path, "column": "y"}]}
    with pytest.raises(sb.InputError, match="need a column of true states, or a model"):
        make_plan(build(Study, study | {"methods": [{"method": "ets"}]}))
    kalman = {"method": "kalman", "assume": {"model": "noisy_ar1"}, "fit": ["phi"]}
    results = sb.run_study(study | {"methods": [kalman]}, cores=1)
    assert results.ranking.empty and "phi" in results._repr_html_()
    assert (pd.read_csv(results.folder / "states.csv").task == "smooth").sum() == 50


def test_results_keep_their_winner_when_a_later_run_takes_their_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"y": np.arange(41.0)})
    first, second = (sb.compare(frame, "y", methods=[name]) for name in ("mean", "previous_value"))
    assert first.folder == second.folder
    assert [one.forecast().predicted[0] for one in (first, second)] == pytest.approx([20, 40])


def test_a_column_under_two_levels_of_names_is_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({("close", "A"): np.arange(40.0), ("open", "A"): 0})
    (saved,) = sb.compare(frame, "close A", methods=["mean"]).folder.glob("*.parquet")
    assert list(pd.read_parquet(saved)) == ["close A"]
