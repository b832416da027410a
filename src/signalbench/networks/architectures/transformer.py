"""A causal transformer over a window of rows."""

import torch
from torch import Tensor, nn

from signalbench.networks.architectures.initialisation import shrink


class CausalTransformer(nn.Module):
    """Maps windows (batch, lags, inputs) to (batch, outputs), through the last row's token.

    Each row is a token, with a learned embedding of its place in the window. The blocks are those
    of Vaswani et al. (2017), with the layer norms first. There is no last norm, which would hide
    the size of the inputs from the read-out.
    """

    def __init__(
        self, lags: int, inputs: int, width: int, heads: int, layers: int, outputs: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Linear(inputs, width)
        self.places = nn.Parameter(torch.randn(lags, width))
        self.blocks = nn.ModuleList(_Block(lags, width, heads) for _ in range(layers))
        self.output = nn.Linear(width, outputs)
        shrink(self.embedding)

    def forward(self, windows: Tensor) -> Tensor:
        tokens = self.embedding(windows) + self.places
        for depth, block in enumerate(self.blocks, 1):
            # Only the last row is read out, so the last block need not update the others.
            tokens = block(tokens, 1 if depth == len(self.blocks) else tokens.shape[1])
        return self.output(tokens[:, -1])


class _Block(nn.Module):
    """Each head adds a learned bias for each distance, which starts as ALiBi's (Press et al.)."""

    def __init__(self, lags: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.query = nn.LayerNorm(width), nn.Linear(width, width)
        self.key_value, self.mix = nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.feedforward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        slopes = 2 ** torch.linspace(1, -3, heads)
        self.bias = nn.Parameter(-slopes[:, None] * torch.arange(lags))

    def forward(self, tokens: Tensor, queries: int) -> Tensor:
        """The last `queries` tokens, each updated from those up to itself."""
        normed = self.attention_norm(tokens)
        key, value = map(self._by_head, self.key_value(normed).chunk(2, dim=-1))
        query = self._by_head(self.query(normed[:, -queries:]))
        places = torch.arange(tokens.shape[1], device=tokens.device)
        distances = places[-queries:, None] - places
        bias = self.bias[:, distances.clamp(min=0)].masked_fill(distances < 0, -torch.inf)
        attended = nn.functional.scaled_dot_product_attention(query, key, value, bias)
        tokens = tokens[:, -queries:] + self.mix(attended.transpose(1, 2).flatten(2))
        return tokens + self.feedforward(tokens)

    def _by_head(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (self.heads, -1)).transpose(1, 2)
