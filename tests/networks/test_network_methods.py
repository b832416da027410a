"""The network methods as a study uses them."""

import os

import numpy as np
import pytest
import torch
from torch import nn

import signalbench as sb
from fitting import later_mse, nile, predicted, series
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.core.validation import build
from signalbench.errors import InputError
from signalbench.methods.bases.method import Context, Training
from signalbench.methods.bases.network import Network
from signalbench.study.catalog import Catalog
from signalbench.study.search import read_search

NETWORKS = [name for name, cls in Catalog().methods.items() if issubclass(cls, Network)]
PREDICT, FILTER, SMOOTH = Task("predict", 1), Task("filter"), Task("smooth")
TIME = np.arange(1500)
NOISE = np.random.default_rng(0).normal(size=len(TIME))
OTHER_RULES = [
    ("elman", {"learning_rule": "bptt", "curriculum": True}),
    ("elman", {"learning_rule": "rtrl"}),
    ("elman", {"learning_rule": "ekf", "hidden_units": 6, "keep_learning": True}),
    ("narx", {"teacher_forcing": True}),
    ("neuronal_filter", {"learning_rule": "ekf", "gamma": 0.6}),
    ("distributed_tlfn", {"learning_rule": "temporal_backpropagation", "lags": 6, "rounds": 30}),
]


def method(name, **settings):
    return build(Catalog().method(name), settings)


def estimate(chosen, model, task=PREDICT, steps=4000):
    """The belief about a test series after training on another, and the test series."""
    first, second = (sb.simulate(model, steps, seed=seed) for seed in (1, 2))
    training, test = (Series(run.observations, run.inputs) for run in (first, second))
    context = Context(0, chosen.given_model(model, {}))
    found = chosen.fit(Training(training, (task,), context, first.states)).estimate(test, task)
    return found.state or found.observation, second


def mse(chosen, model, task=PREDICT, steps=4000, target="states"):
    belief, test = estimate(chosen, model, task, steps)
    return np.mean((belief.mean - getattr(test, target))[100:] ** 2)


def excess(chosen, model, *rest):
    return mse(chosen, model, *rest) / mse(method("kalman"), model, *rest) - 1


def test_all_ten_are_listed():
    assert len(NETWORKS) == 10


@pytest.mark.parametrize(("name", "settings"), [(name, {}) for name in NETWORKS] + OTHER_RULES)
def test_every_network_learns_a_persistent_signal(name, settings):
    """The series is stationary, so the scaling is no help: its mean is 250% over the floor."""
    chosen = method(name, **{"rounds": 12 if settings else 4} | settings)
    assert excess(chosen, sb.NoisyAR1(phi=0.9), PREDICT, 10_000) < 0.1


def test_the_transformer_is_within_three_per_cent_of_kalman():
    assert excess(method("transformer", rounds=8), sb.NoisyAR1(phi=0.9), PREDICT, 10_000) < 0.03


@pytest.mark.parametrize("phi", [0.1, 1])
def test_the_default_lstm_is_near_the_floor_with_honest_bands(phi):
    model = sb.NoisyAR1(phi=phi, noise_variance=2)
    belief, test = estimate(method("lstm"), model)
    floor = mse(method("kalman"), model)
    assert np.mean((belief.mean - test.states)[100:] ** 2) < 1.03 * floor
    lower, upper = belief.band()
    # The variance comes from 800 held-out rows, which gives the coverage an error of 0.7%.
    assert np.mean((lower < test.observations) & (test.observations < upper)) == pytest.approx(
        0.95, abs=0.02
    )


@pytest.mark.parametrize("task", [Task("predict", 3), FILTER, SMOOTH], ids=str)
@pytest.mark.parametrize("phi", [0.9, 1])
def test_with_states_it_does_every_task(phi, task):
    lstm = method("lstm", learns_from="states", hidden_units=16, rounds=6)
    assert -0.01 < excess(lstm, sb.NoisyAR1(phi=phi), task, 10_000) < 0.05


def test_a_recurrent_network_smooths_too():
    elman = method("elman", learns_from="states", sequence_length=6, batch_size=100, rounds=12)
    assert excess(elman, sb.NoisyAR1(phi=0.9), SMOOTH) < 0.1  # filtering is 29% over


def thesis(**settings):
    shared = {"training": "online", "scaling": "none", "hidden_units": 16, "learning_rate": 0.1}
    return method("lstm", optimizer_steps=10, **shared | settings)


@pytest.mark.parametrize(
    ("noise_variance", "published", "floor", "optimizer", "lags", "layers"),
    [
        (25, 2674, 2601.0, "adagrad", 5, 1),
        (4, 505, 500.8, "ftrl", 10, 1),
        (1, 203, 200.5, "ftrl", 5, 2),
    ],
)
def test_the_thesiss_stationary_scores(noise_variance, published, floor, optimizer, lags, layers):
    """One series moves a CMSE by 2%, so this finds its expectation through the exact floor."""
    lstm = thesis(optimizer=optimizer, lags=lags, layers=layers)
    model = sb.NoisyAR1(phi=0.1, noise_variance=noise_variance)
    ratios = []
    for seed in range(8):
        y = sb.simulate(model, 10_000, seed=seed).observations
        ours = predicted(lstm, y[:, 0], trained=1).observation.mean
        best = sb.kalman_filter(model, y).predict(1).observation.mean
        ratios.append(np.mean((ours - y) ** 2) / np.mean((best - y) ** 2))
    assert floor * np.mean(ratios) == pytest.approx(published, rel=0.05)


def test_the_online_lstm_really_learns():
    lstm, previous, floor = (
        mse(one, sb.NoisyAR1(phi=0.9), steps=10_000, target="observations")
        for one in (thesis(optimizer="adagrad", lags=5), method("previous_value"), method("kalman"))
    )
    assert lstm < previous and lstm < 1.15 * floor


def test_the_online_protocol_equals_plain_torch():
    values, lags = NOISE[:350].cumsum(), 5
    found = predicted(thesis(optimizer="adagrad", lags=lags, layers=2), values, trained=1)
    torch.manual_seed(0)
    lstm, output = nn.LSTM(1, 16, 2, batch_first=True), nn.Linear(16, 1)
    weights = [*lstm.parameters(), *output.parameters()]
    optimizer = torch.optim.Adagrad(weights, lr=0.1, initial_accumulator_value=0.1)
    rows, exact = torch.tensor(np.append(np.zeros(lags), values)).float(), []
    for block in rows.unfold(0, lags + 1, 1)[..., None].split(100):
        for step in range(10):
            outputs = output(lstm(block[:, :-1])[0][:, -1])
            exact += [] if step else [outputs.detach()]
            optimizer.zero_grad()
            nn.functional.mse_loss(outputs, block[:, -1]).backward()
            optimizer.step()
    np.testing.assert_allclose(found.observation.mean, torch.cat(exact), atol=2e-3)


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lstm", {"batch_size": 20}),
        ("gru", {"hidden_units": 3}),
        ("tlfn", {"learning_rule": "ekf", "hidden_units": 3, "gamma": 0.5}),
        ("distributed_tlfn", {"learning_rule": "temporal_backpropagation"}),
    ],
)
def test_learning_online_sees_no_further_than_the_horizon(name, settings, horizon):
    online = method(name, training="online", **settings)
    for row in (98, 99, 100):  # around the end of a block
        before, after = (
            predicted(online, NOISE[:130] + shift * (TIME[:130] >= row), None, 50, horizon)
            for shift in (0, 5)
        )
        for first, second in zip(before.observation.band(), after.observation.band(), strict=True):
            assert np.flatnonzero(first != second)[0] == row + horizon


@pytest.mark.parametrize("optimizer", ["adam", "adagrad", "ftrl", "sgd"])
def test_learning_on_keeps_what_was_learned_offline(optimizer):
    values = 10 * np.sin(TIME[:500] * np.pi / 6) + NOISE[:500]
    live = method("tlfn", optimizer=optimizer, keep_learning=True, optimizer_steps=1, rounds=10)
    assert later_mse(predicted(live, values), values, 50) < 2  # untrained, 51


def test_weight_decay_acts_online_only_when_it_is_set():
    default, none, some = (
        predicted(method("elman", training="online", **more), NOISE[:50]).observation.mean
        for more in ({}, {"weight_decay": 0}, {"weight_decay": 0.01})
    )
    assert (default == none).all() and (default != some).any()


def test_a_second_order_network_learns_parity_and_holds_it_ten_times_as_long():
    random = np.random.default_rng(0)
    bits = random.integers(2, size=(300, 10))  # each row is one sequence
    parity = (bits.cumsum(axis=1) % 2).reshape(-1, 1).astype(float)
    network = method(
        "second_order",
        learns_from="states",
        learning_rule="bptt",
        sequence_length=10,
        curriculum=True,
        hidden_units=4,
        learning_rate=0.03,
        rounds=40,
    )
    fitted = network.fit(Training(series(bits.ravel()), (FILTER,), Context(0), parity))
    for long in random.integers(2, size=(50, 100)):
        found = fitted.estimate(series(long), FILTER).state.mean[:, 0]
        np.testing.assert_array_equal(found > 0.5, long.cumsum() % 2)


def test_online_rtrl_beats_the_same_network_frozen_once_the_dynamics_change():
    values = np.random.default_rng(0).normal(size=6000)
    for t in range(1, len(values)):
        values[t] += (0.8 if t < 3000 else -0.8) * values[t - 1]
    live, frozen = (
        predicted(method("elman", learning_rule="rtrl", rounds=3, **more), values, trained=2000)
        for more in ({}, {"keep_learning": False})
    )
    assert live.observation.mean[0] == pytest.approx(frozen.observation.mean[0], abs=1e-5)
    assert later_mse(live, values, 4000) < 1.2  # the floor is 1
    assert later_mse(frozen, values, 4000) > 4


@pytest.mark.parametrize(
    "signal",
    [0.5 * TIME, 10 * np.sin(TIME * np.pi / 12), 0.05 * TIME + 3 * (TIME % 7), 1e-3 * TIME**2],
    ids=["trend", "season", "trend and season", "curve"],
)
@pytest.mark.parametrize("name", ["lstm", "tlfn"])
def test_defaults_follow_trends_and_seasons(name, signal):
    found = predicted(method(name), signal + NOISE, trained=1000)
    assert later_mse(found, signal + NOISE, 1000) < 1.6  # the floor is 1, and repeating gives 2


@pytest.mark.parametrize("values", [NOISE[:400], NOISE[:400].cumsum()], ids=["still", "drifting"])
@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1e3), (0, 1e-12), (-1e30, 1e30)])
def test_scale_and_offset_change_nothing(values, offset, scale):
    plain, moved = (
        predicted(method("lstm", rounds=2), one).observation
        for one in (values, offset + scale * values)
    )
    np.testing.assert_allclose((moved.mean - offset) / scale, plain.mean, atol=1e-3)
    np.testing.assert_allclose(moved.variance / scale**2, plain.variance, rtol=1e-3)


@pytest.mark.parametrize("name", ["lstm", "tlfn"])
def test_seventy_rows_of_the_nile_are_enough_to_beat_repeating(name):
    flow = nile()
    assert later_mse(predicted(method(name), flow, trained=70), flow, 70) < np.mean(
        np.diff(flow)[69:] ** 2
    )


@pytest.mark.parametrize("values", [np.full(60, 3.5), np.zeros(60), 2.0 * TIME[:60]])
def test_an_exact_pattern_is_continued(values):
    found = predicted(method("lstm", rounds=2), values, trained=40).observation
    np.testing.assert_allclose(found.mean[40:, 0], values[40:], atol=1e-9)
    assert (found.variance > 0).all()


@pytest.mark.parametrize("constant", [0, 3.5])
def test_a_series_that_was_constant_in_training_is_followed_once_it_moves(constant):
    values = constant + np.append(np.zeros(40), NOISE[:20].cumsum())
    found = predicted(method("lstm", rounds=2), values, trained=40).observation
    np.testing.assert_allclose(found.mean[1:, 0], values[:-1], atol=1e-9)
    assert np.isfinite(found.variance).all()


def test_inputs_and_other_columns_are_used():
    drive, other = np.random.default_rng(1).normal(size=(2, len(TIME)))
    values = np.column_stack([np.abs(drive) + np.roll(other, 2) + 0.1 * NOISE, other])
    found = predicted(method("tlfn", lags=3), values, drive, trained=1000)
    assert later_mse(found, values[:, 0], 1000) < 0.1  # the floor is 0.01; linear, 0.37


@pytest.mark.parametrize("trained_on_gaps", [False, True])
def test_gaps_widen_the_bands_as_they_do_kalmans(trained_on_gaps):
    model = sb.NoisyAR1()
    values = sb.simulate(model, 4000, seed=0).observations[:, 0]
    missing = np.random.default_rng(0).random(4000) < 0.2
    missing[:2000] &= trained_on_gaps
    missing[3000:3030] = True
    gappy = np.where(missing, np.nan, values)
    found = predicted(method("lstm"), gappy, trained=2000)
    training = Training(series(gappy), (PREDICT,), Context(0, model))
    exact = method("kalman").fit(training).estimate(series(gappy), PREDICT)
    assert later_mse(found, gappy, 2000) < 1.05 * later_mse(exact, gappy, 2000)
    ratios = (found.observation.variance / exact.observation.variance)[2000:]
    # Elsewhere, a run of small or large errors may move the calibration further for a while.
    for usual in (ratios[1000:1032], np.quantile(ratios, [0.05, 0.95])):
        assert usual.min() > 0.7 and usual.max() < 1.4


@pytest.mark.parametrize("scaling", ["auto", "none"])
def test_a_series_with_no_value_at_all_gets_finite_estimates(scaling):
    training = Training(series(NOISE.cumsum()), (PREDICT,), Context(0))
    fitted = method("lstm", rounds=1, scaling=scaling).fit(training)
    found = fitted.estimate(series(np.full(5, np.nan)), PREDICT).observation
    assert np.isfinite(found.band()).all()
    with pytest.raises(InputError, match="not fitted for predict at horizon 2"):
        fitted.estimate(training.series, Task("predict", 2))


@pytest.mark.parametrize(
    ("values", "horizon", "message"),
    [([1, np.nan, np.nan], 1, "fewer than two values"), (TIME[:9], 20, "too short")],
)
def test_too_little_to_train_on_is_refused(values, horizon, message):
    with pytest.raises(InputError, match=message):
        predicted(method("lstm"), values, horizon=horizon)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lstm", {"training": "online", "optimizer": "sgd"}),
        ("lstm", {"optimizer": "sgd"}),
        ("tlfn", {"weight_decay": 0}),
        ("recurrent_mlp", {"learning_rule": "rtrl"}),
    ],
)
def test_divergence_is_an_error(name, settings):
    with pytest.raises(FloatingPointError, match="diverged"):
        predicted(method(name, learning_rate=1e6, **settings), NOISE[:300])


def test_early_stopping_keeps_the_best_round_and_reports_every_one():
    reports, values = [], series(3 * (NOISE[:500] + NOISE[1:501]))
    training = Training(values, (PREDICT,), Context(0), progress=lambda *both: reports.append(both))
    found = method("tlfn", patience=4).fit(training).estimate(values, PREDICT)
    rounds, losses = zip(*reports, strict=True)
    assert rounds == tuple(range(len(rounds))) and len(rounds) < 20
    assert later_mse(found, values.observations[:, 0], 400) == pytest.approx(losses[-5], rel=1e-4)


def test_progress_may_stop_a_fit():
    def prune(round, loss):
        raise LookupError

    with pytest.raises(LookupError):
        method("lstm").fit(Training(series(NOISE), (PREDICT,), Context(0), progress=prune))


def test_a_fit_is_silent_leaves_no_trace_and_depends_on_its_seed_alone(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "4")  # which Lightning would take for a distributed run
    monkeypatch.setenv("SLURM_JOB_NAME", "batch")
    fits, threads = [], torch.get_num_threads()
    for seed, count in ((2**63 - 1, 2), (2**63 - 1, threads), (0, threads)):
        torch.set_num_threads(count)
        random = torch.manual_seed(count).get_state()
        training = Training(series(NOISE), (PREDICT,), Context(seed, threads=count))
        fits.append(method("tlfn", rounds=2).learn(training)["predict_1.weights.output.weight"])
        assert torch.get_num_threads() == count and torch.equal(torch.get_rng_state(), random)
    assert (fits[0] == fits[1]).all() and (fits[0] != fits[2]).all()
    assert capfd.readouterr() == ("", "") and not os.listdir()  # noqa: PTH208


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gpu_that_is_asked_for_is_required():
    assert method("lstm", accelerator="gpu").wants_gpu and not method("lstm").wants_gpu
    with pytest.raises(OSError, match="no CUDA device"):
        predicted(method("lstm", accelerator="gpu"), NOISE)


class Own(sb.Network):
    extra_outputs: int = 0

    def module(self, lags, inputs, outputs):
        hidden = nn.Flatten(), nn.Linear(lags * inputs, 8), nn.BatchNorm1d(8), nn.Dropout(0.1)
        return nn.Sequential(*hidden, nn.Linear(8, outputs + self.extra_outputs))


def test_a_users_own_module_trains_on_the_same_path():
    assert excess(Own(), sb.NoisyAR1(phi=0.9)) < 0.1
    with pytest.raises(InputError, match=r"must map \(batch, 8, 1\) to \(batch, 1\)"):
        predicted(Own(extra_outputs=1), NOISE)


class Restless(nn.Linear):
    """Moves its weights to new memory whenever it runs, as `nn.LSTM` does on a GPU."""

    def forward(self, windows):
        self.weight.data, self.bias.data = self.weight.data.clone(), self.bias.data.clone()
        return super().forward(windows.flatten(1))


def test_a_module_that_moves_its_weights_learns_as_one_that_does_not():
    class Moving(sb.Network):
        moves: bool

        def module(self, lags, inputs, outputs):
            if self.moves:
                return Restless(lags * inputs, outputs)
            return nn.Sequential(nn.Flatten(), nn.Linear(lags * inputs, outputs))

    values = NOISE[:500] + NOISE[1:501]
    moving, still = (predicted(Moving(moves=one, rounds=3), values) for one in (True, False))
    np.testing.assert_array_equal(moving.observation.mean, still.observation.mean)
    assert later_mse(moving, values, 10) < 0.7 * values.var()


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("tlfn", {"learning_rule": "rtrl"}, "carries its state"),
        ("lstm", {"learning_rule": "truncated_bptt"}, "carries its state"),
        ("lstm", {"learning_rule": "ekf"}, "derivatives at every row"),
        ("elman", {"learning_rule": "temporal_backpropagation"}, "FIR synapses"),
        ("elman", {"teacher_forcing": True}, "only narx"),
        ("tlfn", {"curriculum": True}, "lengthens the sequences"),
        ("elman", {"learning_rule": "rtrl", "curriculum": True}, "lengthens the sequences"),
        ("lstm", {"training": "online", "learns_from": "states"}, "hidden"),
        ("elman", {"keep_learning": True, "learns_from": "states"}, "hidden"),
        ("gru", {"training": "online", "learning_rule": "bptt"}, "use rtrl or ekf"),
        ("lstm", {"training": "online", "patience": 3}, "offline training only"),
        ("lstm", {"optimizer_steps": 100}, "training: online"),
        ("elman", {"learning_rule": "ekf", "optimizer": "sgd"}, "covariance"),
        ("elman", {"weight_drift": 0.1}, "belong to learning_rule: ekf"),
        ("elman", {"learning_rule": "rtrl", "sequence_length": 5}, "at every row"),
        ("elman", {"learning_rule": "rtrl", "accelerator": "gpu"}, "on the CPU"),
        ("lstm", {"assume": {"phi": 0.5}}, "learns_from: simulator"),
        ("lstm", {"updates": 100}, "learns_from: states or simulator"),
        ("lstm", {"training": "online", "learns_from": "simulator"}, "hidden"),
        ("elman", {"learning_rule": "ekf", "learns_variance": True}, "cannot learn the variance"),
        ("lstm", {"batch_size": 100_000, "lags": 1000}, "gigabytes"),
    ],
)
def test_a_senseless_combination_is_refused_with_the_reason(name, settings, reason):
    with pytest.raises(InputError, match=reason):
        method(name, **settings)


def test_too_many_weights_for_the_ekf_are_refused():
    with pytest.raises(InputError, match="at most 5,000"):
        predicted(method("tlfn", learning_rule="ekf", hidden_units=100), NOISE)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_whole_default_space_is_valid(name):
    assert set(read_search({}, method(name)).space) == set(method(name).space)
