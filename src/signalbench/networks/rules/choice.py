"""The rule that a setting names."""

from torch import nn

from signalbench.networks.rules.backpropagation import Epochwise, Truncated, Windows
from signalbench.networks.rules.base import LearningRule
from signalbench.networks.rules.real_time import ExtendedKalman, RealTime
from signalbench.networks.rules.temporal import TemporalBackpropagation
from signalbench.networks.stateful import Recurrent

RULES: dict[str, type[LearningRule]] = {
    "bptt": Epochwise,
    "truncated_bptt": Truncated,
    "temporal_backpropagation": TemporalBackpropagation,
    "rtrl": RealTime,
    "ekf": ExtendedKalman,
}


def rule_class(name: str, network: nn.Module) -> type[LearningRule]:
    if name.endswith("bptt") and not isinstance(network, Recurrent):
        return Windows  # which includes any network that smooths
    return RULES[name]
