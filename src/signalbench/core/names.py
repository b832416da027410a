"""How a study names a class."""

import re


def study_name(cls: type) -> str:
    """The class name in snake case: NoisyAR1 is noisy_ar1."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()
