"""A starting point that the tanh networks share."""

from torch import nn

INITIAL_GAIN = 0.3


def shrink(layer: nn.Module) -> None:
    """Shrink a new first layer, so that its units start in the linear range of tanh.

    The network then bends only as far as the data ask, and carries less of its random start.
    """
    layer.get_parameter("weight").data *= INITIAL_GAIN
