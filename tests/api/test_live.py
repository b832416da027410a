"""Filters and stored winners, given one reading at a time."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from signalbench.cli import main
from signalbench.study.catalog import Catalog
from signalbench.winners.running import live_winner
from signalbench.winners.winner import load_winners

PINNED = Path(__file__).parents[1] / "pinned"
ENDS = ["predicted", "lower", "upper"]


class Drifting(sb.Model):
    """Two sensors of a position that an input pushes."""

    state_names = ("position",)
    input_count = 1

    def initial(self):
        return sb.Normal(0, 4)

    def transition(self, x, step):
        return sb.Normal(x + step.inputs[0] * step.dt, 0.3 * step.dt)

    def observation(self, x, step):
        return sb.Normal([x, 2 * x], [1, 2])


@pytest.fixture
def readings():
    rng = np.random.default_rng(0)
    times, inputs = 5 + rng.exponential(2, 30).cumsum(), rng.normal(size=(30, 1))
    times[[1, 12]] = times[[0, 11]]
    y = sb.simulate(Drifting(), 30, inputs=inputs, times=times).observations
    y[rng.random(y.shape) < 0.2] = np.nan
    return y, inputs, times


@pytest.mark.parametrize("start_time", [None, 1.0])
def test_uneven_and_partly_missing_readings_give_the_whole_series_estimates(
    tmp_path, readings, start_time
):
    y, inputs, times = readings
    whole = sb.kalman_filter(Drifting(), y, inputs=inputs, times=times, start_time=start_time)
    live = sb.live(Drifting(), "kalman", start_time=start_time)
    for row, reading in enumerate(zip(*readings, strict=True)):
        live.save(tmp_path / "state.npz")
        live = sb.live(Drifting(), "kalman", start_time=start_time)
        live.restore(tmp_path / "state.npz")
        if row > 2:
            ahead = live.predict(inputs=reading[1], time=reading[2])
            np.testing.assert_allclose(
                ahead.observation.variance, whole.predict().observation.variance[row]
            )
        belief = live.update(*reading)
        if start_time or row > 1:
            np.testing.assert_allclose(
                [belief.mean, belief.lower], [whole.mean[row], whole.lower[row]]
            )
    assert live.log_likelihood == pytest.approx(whole.log_likelihood) and not live.unreliable


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        (([1], [0], 1e3), "size 2"),
        (([1, np.inf], [0], 1e3), "infinite"),
        ((["a", 1], [0], 1e3), "numbers"),
        (([1, 1], None, 1e3), "inputs must have size 1"),
        (([1, 1], [np.nan], 1e3), "input"),
        (([1, 1], [0], 2), "not after"),
        (([1, 1], [0], np.nan), "finite"),
        (([1, 1], [0], None), "every reading"),
    ],
)
def test_a_bad_reading_is_refused_and_changes_nothing(readings, reading, cause):
    troubled, plain = sb.live(Drifting()), sb.live(Drifting())
    for row, good in enumerate(zip(*readings, strict=True)):
        if row in (1, 20):
            with pytest.raises(sb.InputError, match=cause):
                troubled.update(*reading)
        assert troubled.update(*good).mean == plain.update(*good).mean


def test_none_is_a_reading_with_every_sensor_missing():
    belief = sb.live(Drifting()).update(None, inputs=[2])
    np.testing.assert_allclose([belief.mean, belief.variance], [[2], [4.3]])


def test_on_an_even_clock_a_gap_is_missed_rows():
    live = sb.live(model := sb.LinearGaussian(transition_matrix=0.8))
    means = [live.update(y, time=time).mean for y, time in ((1, 0.1), (2, 0.2), (3, 0.5))]
    np.testing.assert_allclose(
        means, sb.kalman_filter(model, [1, 2, np.nan, np.nan, 3]).mean[[0, 1, 4]]
    )
    with pytest.raises(sb.InputError, match="whole steps"):
        live.update(1, time=0.65)


def test_a_models_own_inputs_follow_the_rows():
    y = sb.simulate(sb.NonlinearGrowth(), 20).observations
    live = sb.live(sb.NonlinearGrowth(), "unscented_kalman")
    whole = sb.unscented_kalman_filter(sb.NonlinearGrowth(), y)
    np.testing.assert_allclose([live.update(one).mean for one in y], whole.mean)


def test_a_state_is_restored_only_where_it_fits(tmp_path):
    sb.live(sb.NoisyAR1()).save(path := tmp_path / "state.npz")
    with pytest.raises(sb.InputError, match="another method, model"):
        sb.live(sb.NoisyAR1(phi=0.3)).restore(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(sb.InputError, match="damaged"):
        sb.live(sb.NoisyAR1()).restore(path)


@pytest.mark.parametrize("name", ["autoregression", "lstm", "ensemble", "kalman"])
def test_a_stored_winner_predicts_the_next_row_as_apply_does(name):
    folder, table = PINNED / "format_2" / name, pd.read_csv(PINNED / "signals.csv")[:60]
    (winner,) = load_winners(folder, None, Catalog())
    data, horizon, live = winner.record.data, winner.record.task.horizon, live_winner(winner)
    inputs = table[[*data.inputs, *data.known_inputs]].to_numpy()
    for row in range(len(table) - horizon):
        live.update(table.loc[row, list(data.column)], inputs[row], table.month[row])
    belief = live.predict(horizon, inputs[-horizon:])
    then = pd.read_csv(folder / "predictions.csv").iloc[len(table) - 1]
    np.testing.assert_allclose(np.ravel([belief.mean, *belief.band()]), then[ENDS], rtol=1e-5)


def streamed(monkeypatch, capsys, folder, text, status=0):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text.encode())))
    )
    assert main(["apply", str(folder), "-"]) == status
    output = capsys.readouterr()
    return pd.read_csv(io.StringIO(output.out)), output.err


@pytest.mark.parametrize(
    ("name", "file", "rows"),
    [
        ("autoregression", "signals.csv", slice(150, 200)),
        ("seasonal_naive", "signals.csv", slice(160, 200)),
        ("extended_kalman", "signals.csv", slice(0, 30)),
        ("panel", "panel.csv", slice(60, 150)),
    ],
)
def test_a_stream_gets_the_answers_of_a_file(tmp_path, monkeypatch, capsys, name, file, rows):
    folder, table = PINNED / "format_2" / name, pd.read_csv(PINNED / file)[rows]
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert main(["apply", str(folder), str(tmp_path / "rows.csv")]) == 0
    whole = pd.read_csv(io.StringIO(capsys.readouterr().out))
    text = "\ufeff" + table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    now, _ = streamed(monkeypatch, capsys, folder, text)
    both = now.merge(whole, on=[one for one in ("id", "row", "time", "column") if one in whole])
    assert len(both) == len(now) >= len(table)
    for end in ("observed", *ENDS):
        np.testing.assert_allclose(both[f"{end}_x"], both[f"{end}_y"], rtol=1e-5)


def test_a_bad_line_costs_no_other(monkeypatch, capsys):
    good = ["month,y", "2030-01,20", "2030-02,", "2030-04,22"]
    bad = [*good[:2], "2030-02,x1", "2029-12,3", "2030-02,1,2", "soon,3", "", *good[2:]]
    folder = PINNED / "format_2" / "kalman"
    clean, _ = streamed(monkeypatch, capsys, folder, "\n".join(good))
    now, said = streamed(monkeypatch, capsys, folder, "\n".join(bad), status=2)
    pd.testing.assert_frame_equal(now, clean)
    assert [line[:6] for line in said.splitlines()[:4]] == [f"line {n}" for n in (3, 4, 5, 6)]


def test_each_line_is_answered_before_the_next_arrives():
    command = [sys.executable, "-m", "signalbench", "apply", PINNED / "format_2/kalman", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as run:
        answers = []
        for line in ("month,y", "2030-01,20", "2030-02,21"):
            print(line, file=run.stdin, flush=True)
            answers.append(run.stdout.readline())
    table = pd.read_csv(io.StringIO("".join(answers)))
    assert run.returncode == 0 and table.next_predicted[0] == pytest.approx(table.predicted[1])


def test_a_winner_opens_without_the_file_of_its_model(tmp_path, readings):
    y, inputs, times = readings
    frame = pd.DataFrame({"t": times, "a": y[:, 0], "b": y[:, 1], "u": inputs[:, 0]})
    frame["position"] = sb.simulate(Drifting(), 30, inputs=inputs, times=times).states
    keys = {
        "known_inputs": ["u"],
        "states": ["position"],
        "model": Drifting(),
        "out": tmp_path / "a",
    }
    results = sb.compare(frame, ["a", "b"], time="t", methods=["kalman"], **keys)
    (winner,) = load_winners((tmp_path / "a/winners").rename(tmp_path / "alone"), None, Catalog())
    whole = sb.kalman_filter(Drifting(), y, inputs=inputs, times=times)
    for live in (live_winner(winner), results.live()):
        means = [live.update(*reading).mean for reading in zip(*readings, strict=True)]
        np.testing.assert_allclose(means[2:], whole.mean[2:])
    assert results.winner == "kalman"
