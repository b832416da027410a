import pytest
import torch
from torch import nn

from signalbench.networks.architectures.fused_lstm import WIDEST_FUSED, StatefulLSTM, WindowLSTM
from signalbench.networks.architectures.lstm_kernel import KEEP_NONE, Shape, library
from signalbench.networks.heads import head_for

# inputs, hidden units, layers, outputs, batch, lags
SIZES = [
    (1, 16, 2, 1, 100, 10),
    (1, 1, 1, 1, 1, 1),
    (3, 7, 3, 2, 33, 4),
    (19, 17, 2, 21, 13, 3),
    (2, 48, 1, 70, 67, 2),
    (5, 65, 2, 3, 6, 5),
    (2, WIDEST_FUSED + 1, 2, 3, 5, 3),
]


class Plain(nn.Module):
    def __init__(self, inputs, hidden_units, layers, outputs):
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden_units, layers, batch_first=True)
        self.read_out = nn.Linear(hidden_units, outputs)

    def forward(self, windows):
        return self.read_out(self.lstm(windows)[0][:, -1])


def twins(*sizes, scale=1.0):
    """Our network, and torch's in double precision, from the same seed."""
    networks = []
    for kind in (WindowLSTM, Plain):
        torch.manual_seed(0)
        networks.append(kind(*sizes))
        for parameter in networks[-1].parameters():
            parameter.data *= scale
    return networks[0], networks[1].double()


def results(network, windows):
    """The outputs, and one loss's gradients for the weights and for the windows."""
    parameters = list(network.parameters())
    windows = windows.to(parameters[0].dtype).requires_grad_()
    outputs = network(windows)
    slopes = torch.arange(outputs.numel()).reshape(outputs.shape).cos()
    *dweights, dwindows = torch.autograd.grad((outputs * slopes).sum(), [*parameters, windows])
    return outputs.detach(), nn.utils.parameters_to_vector(dweights), dwindows


def assert_agree(ours, plain, windows, tolerance=1e-5):
    for found, exact in zip(results(ours, windows), results(plain, windows), strict=True):
        assert found.shape == exact.shape
        assert (found - exact).abs().max() <= tolerance * exact.abs().max()


@pytest.mark.parametrize("sizes", SIZES)
def test_outputs_and_gradients_equal_torchs(sizes):
    ours, plain = twins(*sizes[:4])
    assert_agree(ours, plain, 2 * torch.randn(*sizes[4:], sizes[0]))


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("missing", [0.0, 0.3, 1.0])
def test_the_direct_gradient_equals_autograds(sizes, missing):
    ours, plain = twins(*sizes[:4])
    windows, targets = torch.randn(*sizes[4:], sizes[0]), torch.randn(sizes[4], sizes[3])
    present = torch.rand(targets.shape) >= missing
    loss = nn.functional.mse_loss(plain(windows.double())[present], targets.double()[present])
    exact = nn.utils.parameters_to_vector(torch.autograd.grad(loss, list(plain.parameters())))
    gradient = ours.fused_gradient(windows, targets.where(present, torch.nan))
    for _ in range(2):  # it replaces the last result, and does not add to it
        assert (gradient() - exact).abs().max() <= 1e-5 * exact.abs().max()


@pytest.mark.parametrize("sizes", [(3, 7, 2, 2, 33, 4), (1, 32, 1, 4, 5, 25), (19, 17, 3, 6, 1, 1)])
@pytest.mark.parametrize("learns_variance", [False, True])
@pytest.mark.parametrize("kind", [torch.float32, torch.float64])
def test_with_a_state_it_equals_torchs_lstm_under_either_head(sizes, learns_variance, kind):
    inputs, units, layers, outputs, batch, length = sizes
    torch.manual_seed(0)
    ours = StatefulLSTM(inputs, units, layers, outputs).to(kind)
    torch.manual_seed(0)
    lstm, linear = nn.LSTM(inputs, units, layers, batch_first=True), nn.Linear(units, outputs)
    rows, start = torch.randn(batch, length, inputs), torch.randn(batch, layers, 2, units)
    targets = torch.randn(batch, length, outputs // (1 + learns_variance))
    targets[torch.rand(targets.shape) < 0.2] = torch.nan
    hidden, last = lstm(rows, tuple(start.permute(2, 1, 0, 3).contiguous()))
    exact, known = linear(hidden), ~targets.isnan()
    losses = (exact[..., : targets.shape[2]] - targets)[known] ** 2
    if learns_variance:
        variance = exact[..., targets.shape[2] :][known].exp() + 1e-5
        losses = variance.detach().sqrt() * (losses / variance + variance.log())
    parts = torch.autograd.grad(losses.mean(), [*lstm.parameters(), *linear.parameters()])
    rows, state = rows.to(kind), start.flatten(1).to(kind)
    found, moved = ours(rows[:, :, None], state)
    slopes = head_for(learns_variance).slopes(found.detach(), targets)
    by_autograd = torch.autograd.grad(found, ours.weights, slopes)[0]
    direct = ours.fused_gradient(rows, targets.to(kind), state)()
    for one, other in [
        (found, exact),
        *((one, torch.stack(last).permute(2, 1, 0, 3).flatten(1)) for one in (moved, state)),
        *((one, nn.utils.parameters_to_vector(parts)) for one in (by_autograd, direct)),
    ]:
        torch.testing.assert_close(one.float(), other, rtol=1e-4, atol=1e-5)


def test_double_precision_goes_through_torch():
    ours, plain = twins(3, 7, 3, 2)
    assert_agree(ours.double(), plain, torch.randn(9, 4, 3), tolerance=1e-12)


def test_it_starts_as_torch_does_with_one_parameter():
    ours, plain = twins(3, 7, 3, 2)
    (weights,) = ours.parameters()
    assert torch.equal(weights.double(), nn.utils.parameters_to_vector(plain.parameters()))


def test_saturated_gates():
    assert_agree(*twins(1, 16, 2, 1), 300 * torch.randn(50, 10, 1), tolerance=1e-4)


def test_tiny_weights_keep_their_relative_precision():
    ours, plain = twins(1, 16, 1, 1, scale=1e-6)
    windows = torch.randn(20, 5, 1)
    read_out = slice(-17, -1)  # its gradient is a sum of hidden states
    found, exact = (results(network, windows)[1][read_out] for network in (ours, plain))
    assert (found - exact).abs().max() <= 1e-5 * exact.abs().max()


@pytest.mark.parametrize("sizes", SIZES[:-1])
def test_a_window_does_not_depend_on_its_batch(sizes):
    network, _ = twins(*sizes[:4])
    windows = torch.randn(45, sizes[5], sizes[0])
    together = network(windows)
    with torch.no_grad():
        for size in (1, 7, 45):
            assert torch.equal(torch.cat([network(part) for part in windows.split(size)]), together)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_non_finite_value_acts_as_in_torch_on_its_own_window_alone(value):
    ours, plain = twins(2, 7, 2, 1)
    windows = torch.randn(9, 4, 2)
    clean = ours(windows)
    windows[3, 1, 0] = value
    outputs, dweights, _ = results(ours, windows)
    torch.testing.assert_close(outputs, plain(windows.double()).float(), equal_nan=True)
    assert torch.equal(outputs[4:], clean[4:])
    assert dweights.isnan().any()


def test_any_nan_weight_reaches_the_output():
    network, _ = twins(1, 2, 2, 1)
    for weight in network.weights.data:
        before = weight.item()
        weight.fill_(torch.nan)
        assert network(torch.ones(1, 2, 1)).isnan().all()
        weight.fill_(before)


def test_windows_may_be_overlapping_views_or_none_at_all():
    ours, plain = twins(2, 5, 1, 3)
    windows = torch.randn(30, 2).unfold(0, 4, 1).transpose(1, 2)
    assert_agree(ours, plain, windows)
    outputs, dweights, _ = results(ours, windows[:0])
    assert outputs.shape == (0, 3)
    assert not dweights.any()


def test_passes_may_interleave_and_repeat():
    network, _ = twins(1, 5, 2, 1)
    first, second = torch.randn(2, 6, 3, 1)
    (alone,) = torch.autograd.grad(network(first).sum(), network.weights)
    loss = network(first).sum()
    network(second).sum().backward()
    for _ in range(2):
        assert torch.equal(torch.autograd.grad(loss, network.weights, retain_graph=True)[0], alone)


def test_inference_needs_no_more_memory_for_more_windows():
    few, many = (Shape(1, 16, 3, 1, *size, KEEP_NONE) for size in [(1, 1), (200_000, 100)])
    assert library().lstm_workspace(few) == library().lstm_workspace(many) < 100_000


def test_subnormal_numbers_work_again_after_a_call():
    results(WindowLSTM(1, 2, 1, 1), torch.ones(1, 1, 1))
    assert (torch.tensor(1e-30) * 1e-10).item() > 0


@pytest.mark.parametrize("shape", [(4, 3), (4, 0, 2), (4, 3, 1)])
def test_windows_of_a_wrong_shape_are_refused(shape):
    with pytest.raises(ValueError, match=r"must be \(batch, lags, 2\)"):
        WindowLSTM(2, 3, 1, 1)(torch.zeros(shape))


def test_targets_of_a_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"targets must be \(4, 1\)"):
        WindowLSTM(2, 3, 1, 1).fused_gradient(torch.zeros(4, 3, 2), torch.zeros(4))
