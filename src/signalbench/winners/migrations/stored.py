"""A fitted method as it is stored."""

from typing import Any, NamedTuple

from signalbench.core.arrays import Learned


class StoredFit(NamedTuple):
    method: str  # its name in a study
    settings: dict[str, Any]  # all of them, defaults included
    learned: Learned
    inputs: int = 0  # how many its series has
