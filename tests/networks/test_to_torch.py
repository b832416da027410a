"""A model on torch tensors, against its formulas written out in torch."""

import pytest
import torch

import signalbench as sb
from signalbench.backends.torch import TorchModel


def test_means_and_their_gradients_on_any_batch_shape():
    x = torch.randn(4, 5, 1, generator=torch.Generator().manual_seed(0), requires_grad=True)
    index = torch.arange(1, 6)
    model = TorchModel(sb.NonlinearGrowth())
    ours = model.observation(model.transition(x, index=index), index=index)
    exact = (x / 2 + 25 * x / (1 + x**2) + 8 * torch.cos(1.2 * index)[:, None]) ** 2 / 20
    torch.testing.assert_close(ours, exact)
    slopes = (torch.autograd.grad(one.sum(), x)[0] for one in (ours, exact))
    torch.testing.assert_close(*slopes, rtol=1e-4, atol=1e-4)


def test_covariances_follow_the_time_step():
    model = TorchModel(sb.CoordinatedTurn())
    x, start = model.initial()
    assert start.diagonal().tolist() == [100, 10, 100, 10, 1e-4]
    noise = model.transition_covariance(x.expand(2, 5), dt=torch.tensor([1.0, 3.0]))
    assert noise[:, 1, 1].tolist() == pytest.approx([0.1, 0.3])
    assert model.observation_covariance(x).tolist() == [[100, 0], [0, 1e-5]]
    assert torch.autograd.gradcheck(model.transition, x.clone().requires_grad_())


def test_what_does_not_fit_is_named():
    with pytest.raises(sb.InputError, match="3 states, not 2"):
        TorchModel(sb.Lorenz()).transition(torch.zeros(4, 2))
    with pytest.raises(sb.InputError, match=r"inputs of shape \(\.\.\., 1\)"):
        TorchModel(sb.NonlinearGrowth()).transition(torch.zeros(4, 1))
