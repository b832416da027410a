"""What a data scenario's winner says about the rows after the data end."""

from dataclasses import dataclass

from signalbench.core.beliefs import Belief


@dataclass(frozen=True)
class Forecast:
    """Every step from 1 on, each from all the data."""

    label: str  # the winner's
    belief: Belief  # of the observed columns: (steps, columns)
    times: list[str]  # of those steps, in the style of the file's; empty without a time column
