"""The widths of KalmanNet's layers, which planning needs without torch."""

INPUT_WIDTH, HIDDEN_WIDTH = 5, 40  # times the inputs of a difference's layer, and of the head


def head_weights(states: int, observed: int) -> int:
    """They are nearly all of the network's."""
    inputs = states**2 + observed**2
    return HIDDEN_WIDTH * inputs * (inputs + states * observed)
