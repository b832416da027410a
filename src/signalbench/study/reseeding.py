"""How often a network is trained again, so that its luck with the seed can be measured."""

from signalbench.methods.bases.method import Method
from signalbench.study.file import Study
from signalbench.study.scenarios import Replicate


def depends_on_seed(method: Method) -> bool:
    """Whether another seed may give a fit that is better or worse on every row."""
    return method.family in ("network", "hybrid")


def extra_fits(study: Study, replicates: list[Replicate], method: Method) -> int:
    """The further fits, with other seeds, on the first of a scenario's replicates.

    Simulated replicates vary the seed already, as do folds and the many series of one file. Rolling
    origins vary it too, but on different rows, which hide how much the seed matters.
    """
    scenario = replicates[0].scenario
    apart = scenario.data is None or bool(scenario.data.folds)
    varied = scenario.id is not None or (apart and len(replicates) > 1)
    return study.network_fits - 1 if depends_on_seed(method) and not varied else 0
