"""The rule that a setting names."""

from torch import nn

from signalbench.networks.rules.backpropagation import Epochwise, Truncated, Windows
from signalbench.networks.rules.base import Rule
from signalbench.networks.stateful import Recurrent


def rule_class(name: str, network: nn.Module) -> type[Rule]:
    if name in ("bptt", "truncated_bptt") and not isinstance(network, Recurrent):
        return Windows  # which includes any network that smooths
    return {"bptt": Epochwise, "truncated_bptt": Truncated}[name]
