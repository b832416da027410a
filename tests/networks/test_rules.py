"""The hand-derived learning rules against autograd and against exact answers."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn

from signalbench.core.memory import Memory
from signalbench.errors import InputError
from signalbench.networks.examples import Examples
from signalbench.networks.memory import delay_line
from signalbench.networks.rules.base import frozen_outputs
from signalbench.networks.rules.choice import rule_class
from signalbench.networks.rules.sensitivity import WeightLayout
from signalbench.networks.stateful import Recurrent
from signalbench.study.catalog import Catalog

ROWS, INPUTS, OUTPUTS, LAGS = 30, 2, 2, 3
RECURRENT = [
    ("elman", {}),
    ("elman", {"layers": 2}),
    ("recurrent_mlp", {}),
    ("second_order", {}),
    ("narx", {"output_lags": 3}),
    ("narx", {"output_lags": 1}),
    ("gru", {"layers": 2}),
]


def make_rule(name, rows=ROWS, delay=1, missing=0.2, idle=0, starts=(0,), **settings):
    """A rule on random examples in double precision. The last `idle` rows have no target."""
    torch.manual_seed(0)
    if name != "neuronal_filter":
        settings = {"hidden_units": 4} | settings
    settings = Catalog().method(name)(**settings).training_settings()
    network = settings.module(LAGS, INPUTS, OUTPUTS).double()
    taps = getattr(network, "receptive_field", LAGS)
    windows = delay_line(torch.randn(rows, INPUTS).numpy(), taps, Memory()).double()
    targets = torch.randn(rows, OUTPUTS).double()
    targets[torch.rand(targets.shape) < missing] = torch.nan
    targets[rows - idle :] = torch.nan
    examples = Examples(windows, targets, delay, starts)
    return rule_class(settings.learning_rule, network)(network, settings, examples)


def freeze(rule):
    """Collect each step's gradient in place of taking the step."""
    gradients = []
    rule.optimizer.step = lambda gradient: gradients.append(gradient.clone())
    return gradients


def autograd(rule, teacher=None):
    """The outputs, and the gradient of the sum over the rows of their mean squared errors."""
    network, windows, targets = rule.network, rule.examples.windows, rule.examples.targets
    if isinstance(network, Recurrent):
        outputs = network(windows[None], None, teacher)[0][0]
    else:
        outputs = network(windows)
    loss = (outputs - targets)[~targets.isnan()].square().sum() / OUTPUTS
    parts = torch.autograd.grad(loss, rule.parameters)
    return outputs.detach(), nn.utils.parameters_to_vector(parts)


def assert_equal(found, exact):
    torch.testing.assert_close(found, exact, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(("name", "settings"), RECURRENT)
def test_rtrl_has_autograds_gradient(name, settings):
    rule = make_rule(name, learning_rule="rtrl", **settings)
    gradients = freeze(rule)
    outputs, gradient = autograd(rule)
    assert_equal(rule.follow(0, ROWS), outputs)
    assert_equal(sum(gradients), gradient)


def test_rtrl_has_autograds_gradient_under_teacher_forcing():
    rule = make_rule("narx", rows=1000, learning_rule="rtrl", teacher_forcing=True)
    gradients = freeze(rule)
    rule.train(0)
    assert_equal(sum(gradients), autograd(rule, rule.examples.targets[None])[1])
    assert not torch.allclose(sum(gradients), autograd(rule)[1], rtol=1e-2)


@pytest.mark.parametrize("delay", [1, 3])
@pytest.mark.parametrize(("layers", "hidden_lags"), [(1, 1), (1, 4), (2, 3), (3, 2)])
def test_temporal_backpropagation_has_autograds_gradient(layers, hidden_lags, delay):
    late = layers * (hidden_lags - 1) + delay - 1  # the rows that an error takes to get back
    settings = {"layers": layers, "hidden_lags": hidden_lags, "delay": delay, "idle": late}
    rule = make_rule("distributed_tlfn", learning_rule="temporal_backpropagation", **settings)
    gradients = freeze(rule)
    outputs, gradient = autograd(rule)
    assert_equal(rule.follow(0, ROWS), outputs)
    assert_equal(sum(gradients), gradient)


def test_the_distributed_network_is_a_stack_of_convolutions():
    rule = make_rule("distributed_tlfn", hidden_lags=4)
    network, windows = rule.network, rule.examples.windows
    values = windows.transpose(1, 2)
    for depth, (layer, taps) in enumerate(zip(network.layers, (LAGS, 4, 4), strict=True)):
        filters = layer.weight.unflatten(1, (taps, -1)).transpose(1, 2)
        values = nn.functional.conv1d(values.tanh() if depth else values, filters, layer.bias)
    assert_equal(network(windows), values.squeeze(2))


@pytest.mark.parametrize(("name", "kind"), [("elman", nn.RNN), ("gru", nn.GRU)])
def test_stacked_cells_equal_torchs(name, kind):
    rule, theirs = make_rule(name, layers=2), kind(LAGS * INPUTS, 4, 2).double()
    ours = rule.network
    for depth, (w_row, w_state, b_row, b_state) in enumerate(theirs.all_weights):
        if name == "elman":
            ours.layers[depth].weight.data = torch.cat([w_row, w_state], dim=1)
            ours.layers[depth].bias.data = b_row + b_state
        else:
            ours.from_row[depth].load_state_dict({"weight": w_row, "bias": b_row})
            ours.from_state[depth].load_state_dict({"weight": w_state, "bias": b_state})
    windows = rule.examples.windows
    stepwise = Recurrent.forward(ours, windows[None])[0][0]
    assert_equal(stepwise, ours.output(theirs(windows.flatten(1))[0]))


@pytest.mark.parametrize(("name", "settings"), RECURRENT)
def test_estimating_in_chunks_carries_the_state(name, settings):
    rule = make_rule(name, rows=600, **settings)
    assert_equal(frozen_outputs(rule.network, rule.examples.windows), autograd(rule)[0])


@pytest.mark.parametrize("delay", [1, 4])
def test_ekf_training_of_a_linear_neuron_is_recursive_least_squares(delay):
    settings = {"learning_rule": "ekf", "weight_variance": 7.0, "weight_drift": 0.0}
    rule = make_rule("neuronal_filter", delay=delay, **settings)
    layer = rule.network.output
    start = torch.column_stack([layer.weight, layer.bias]).detach().numpy()
    rows = np.column_stack([rule.examples.windows.flatten(1), np.ones(ROWS)])
    found = rule.follow(0, ROWS).numpy()
    for output, targets in enumerate(rule.examples.targets.numpy().T):
        w, p = start[output], 7 * np.eye(rows.shape[1])
        for t in range(ROWS):
            if t >= delay and not np.isnan(target := targets[t - delay]):
                x = rows[t - delay]
                gain = p @ x / (1 + x @ p @ x)
                w, p = w + gain * (target - w @ x), p - np.outer(gain, x @ p)
            assert found[t, output] == pytest.approx(w @ rows[t], abs=1e-10)


@pytest.mark.parametrize(
    ("name", "settings"), [("tlfn", {}), ("neuronal_filter", {"activation": "tanh"})]
)
def test_the_ekf_has_autograds_jacobian(name, settings):
    rule = make_rule(name, learning_rule="ekf", **settings)
    window = rule.examples.windows[5]
    _, (jacobian, _) = rule.predict(window.numpy(), None)
    for output, found in zip(rule.network(window[None])[0], jacobian, strict=True):
        parts = torch.autograd.grad(output, rule.parameters, retain_graph=True)
        assert_equal(torch.from_numpy(found), nn.utils.parameters_to_vector(parts))


def test_an_operation_without_a_derivative_is_named():
    with pytest.raises(InputError, match="cannot differentiate relu"):
        torch.relu(WeightLayout([]).constant(np.ones(2)))


def watch(rule):
    """Record the windows, first state and last state of each of the network's runs."""
    runs = []
    rule.network.register_forward_hook(lambda _, given, out: runs.append((*given[:2], out[1])))
    return runs


def test_truncated_bptt_carries_the_state_and_cuts_the_gradient():
    rule = make_rule("elman", rows=200, sequence_length=5, batch_size=5)
    runs = watch(rule)
    rule.train(0)
    assert torch.equal(torch.cat([run[0][0] for run in runs]), rule.examples.windows)
    for before, after in pairwise(runs):
        assert torch.equal(after[1], before[2]) and not after[1].requires_grad


def test_epochwise_bptt_starts_each_sequence_from_zero():
    rule = make_rule("elman", learning_rule="bptt", sequence_length=10, batch_size=10)
    runs = watch(rule)
    rule.train(0)
    sequences = rule.examples.windows.split(10)
    for windows, state, _ in runs:
        assert state is None and any(torch.equal(windows[0], one) for one in sequences)


@pytest.mark.parametrize("learning_rule", ["bptt", "truncated_bptt"])
def test_a_curriculum_lengthens_the_sequences(learning_rule):
    rule = make_rule("elman", learning_rule=learning_rule, curriculum=True, batch_size=20)
    runs, lengths = watch(rule), []
    for round in (0, 4, 9, 30):
        rule.train(round)
        lengths.append(runs[-1][0].shape[1])
    assert lengths == [2, 10, 20, 20]


def test_teacher_forcing_fades_out():
    rule = make_rule("narx", teacher_forcing=True)
    shares = [rule._teacher(torch.ones(4000), round).nansum() / 4000 for round in (0, 5)]
    assert shares == [1, pytest.approx(0.5, abs=0.03)]
    assert rule._teacher(torch.ones(1), 10) is None


EVERY_RULE = [
    ("tlfn", "bptt"),
    ("elman", "bptt"),
    ("elman", "truncated_bptt"),
    ("elman", "rtrl"),
    ("elman", "ekf"),
    ("distributed_tlfn", "temporal_backpropagation"),
]


@pytest.mark.parametrize(("name", "learning_rule"), EVERY_RULE)
@pytest.mark.parametrize(("threshold", "moves"), [(1.0, True), (100.0, False)])
def test_errors_under_the_threshold_change_no_weight(name, learning_rule, threshold, moves):
    rule = make_rule(name, learning_rule=learning_rule, update_threshold=threshold)
    before = rule.weights.clone()
    rule.train(0)
    assert torch.equal(rule.weights, before) != moves


@pytest.mark.parametrize(("name", "learning_rule"), [r for r in EVERY_RULE if r[1] != "ekf"])
def test_weight_decay_shrinks_the_weights(name, learning_rule):
    free, decayed = (make_rule(name, learning_rule=learning_rule, weight_decay=d) for d in (0, 5))
    free.train(0), decayed.train(0)
    assert decayed.weights.norm() < 0.8 * free.weights.norm()


def test_an_online_block_steps_alike_with_and_without_autograd():
    fused, plain = (make_rule("lstm", training="online", batch_size=10) for _ in range(2))
    plain.settings = replace(plain.settings, update_threshold=1e-300)
    for start in (0, 10, 20):
        torch.testing.assert_close(fused.follow(start, start + 10), plain.follow(start, start + 10))


STARTS = (0, 7, 60, 63, 130)


@pytest.mark.parametrize("learning_rule", ["bptt", "truncated_bptt", "rtrl"])
def test_no_state_or_gradient_crosses_into_another_sequence(learning_rule):
    """Only the third sequence has targets, so the others' rows may change no weight."""
    weights = []
    for factor in (1, -3):
        rule = make_rule("elman", rows=200, starts=STARTS, learning_rule=learning_rule)
        for rows in (slice(60), slice(63, None)):
            rule.examples.targets[rows] = torch.nan
        windows = rule.examples.windows.clone()
        windows[:60] *= factor
        windows[63:] *= factor
        examples = replace(rule.examples, windows=windows)
        rule = type(rule)(rule.network, rule.settings, examples)
        before = rule.weights.clone()
        rule.train(0)
        weights.append(rule.weights)
    assert torch.equal(*weights) and not torch.equal(weights[1], before)


@pytest.mark.parametrize("first", [7, 60, 70])
def test_validation_scores_each_held_out_row_once_within_its_own_sequence(first):
    rule = make_rule("elman", rows=180, starts=STARTS)
    examples = rule.examples
    sequences = examples.windows.tensor_split(STARTS[1:])
    errors = torch.cat([frozen_outputs(rule.network, one) for one in sequences]) - examples.targets
    with torch.no_grad():
        loss = rule.loss(examples, first)
    assert loss == pytest.approx(float(errors[first:].square().nanmean()), rel=1e-6)
