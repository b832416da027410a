"""How often a network is trained again, so that its luck with the seed can be measured."""

from signalbench.methods.base import Method
from signalbench.study.file import Study
from signalbench.study.scenarios import Replicate


def extra_fits(study: Study, replicates: list[Replicate], method: Method) -> int:
    """The further fits, with other seeds, on the first of a scenario's replicates."""
    return 0
