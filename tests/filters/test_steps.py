"""A Gaussian filter's step gives the same answers live as over a whole series."""

import numpy as np
import pytest

import signalbench as sb
from particle_models import Counts
from signalbench.backends.c import series

NAN = np.nan
WIDE = sb.LinearGaussian(0.9 * np.eye(7), np.ones((2, 7)), None, 1 + np.eye(2))


@pytest.mark.parametrize(
    ("name", "run_filter", "model", "settings"),
    [
        ("kalman", sb.kalman_filter, sb.NoisyAR1(), {}),
        ("kalman", sb.kalman_filter, WIDE, {"robust": True}),
        ("extended_kalman", sb.extended_kalman_filter, sb.Lorenz(), {"inflation": 1.1}),
        ("iterated_kalman", sb.iterated_kalman_filter, Counts(), {}),
    ],
)
def test_live_equals_whole_across_a_restore(name, run_filter, model, settings, tmp_path):
    y = sb.simulate(model, 90).observations
    y[5:8], y[70, 0] = NAN, NAN
    run, live = run_filter(model, y, **settings), sb.live(model, name, **settings)
    ahead = run.predict(3)
    for t, row in enumerate(y):
        if t == 60:
            live.save(tmp_path / "state.npz")
            live = sb.live(model, name, **settings)
            live.restore(tmp_path / "state.npz")
        if t in (0, 6, 80):
            coming = live.predict(3)
            assert coming.state.variance == pytest.approx(ahead.state.variance[t + 2])
            assert coming.observation.mean == pytest.approx(ahead.observation.mean[t + 2])
        belief = live.update(row)
        assert belief.mean == pytest.approx(run.mean[t])
        assert belief.variance == pytest.approx(run.variance[t])
    assert live.log_likelihood == pytest.approx(run.log_likelihood)


def test_a_row_without_a_finite_answer_leaves_the_state_as_it_was():
    live, twin = (sb.live(sb.Ricker(), "extended_kalman") for _ in range(2))
    for one in (live, twin):
        one.update(10**9)  # the mean overshoots, so that the next row overflows
    with pytest.raises(sb.InputError, match="no finite value at row 2"):
        live.update(3)
    with pytest.raises(sb.InputError, match="no finite value at row 2"):
        live.update(3)
    assert live.log_likelihood == twin.log_likelihood


def test_a_live_filter_is_lost_where_the_whole_pass_is():
    model, y = sb.NoisyAR1(phi=0.1, process_variance=0.01), 5 + np.arange(60) / 10
    live = sb.live(model, "kalman")
    for row in y:
        live.update(row)
    assert live.unreliable == sb.kalman_filter(model, y).unreliable != ""


def test_no_digit_depends_on_where_the_calls_into_c_end(monkeypatch):
    y = sb.simulate(sb.NoisyAR1(), 300).observations

    def answers():
        run = sb.kalman_filter(sb.NoisyAR1(), y)
        beliefs = run.filtered(), run.smooth(), run.predict(2).observation
        return np.array([(belief.mean, belief.variance) for belief in beliefs])

    whole, chunks = answers(), series.chunks
    monkeypatch.setattr(series, "chunks", lambda count, backwards, *_: chunks(count, backwards, 3))
    assert (answers() == whole).all()


@pytest.mark.parametrize("backwards", [False, True])
def test_slow_rows_go_in_short_chunks(monkeypatch, backwards):
    now, rows = [0.0], []
    monkeypatch.setattr(series.time, "perf_counter", lambda: now[0])
    for begin, end in series.chunks(1000, backwards):
        assert end - begin <= 5
        now[0] += 0.01 * (end - begin)
        rows += range(begin, end)[:: -1 if backwards else 1]
    assert rows == sorted(range(1000), reverse=backwards)
