"""A filter on a given model, run live."""

from typing import Any

from signalbench.core.stepping import Stepper
from signalbench.core.validation import build
from signalbench.errors import InputError, look_up
from signalbench.filters.rechecked import Rechecked
from signalbench.methods.bases.model_based import ModelBased
from signalbench.methods.bases.model_rows import ModelRows
from signalbench.models.base import Model
from signalbench.models.problem import Problem, check_count, check_request
from signalbench.models.tracing import trace
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.winners.live import Live, Signature
from signalbench.winners.timing import Timing


def live(
    model: Model,
    method: str = "kalman",
    *,
    seed: int = 0,
    start_time: float | None = None,
    **settings: Any,
) -> Live:
    """A filter that takes one reading at a time, and gives the whole-series filter's estimates.

    Args:
        model: The state-space model.
        method: The filter's name in a study, such as "extended_kalman" or "bootstrap".
        seed: For a filter that draws random numbers.
        start_time: The time of x_0. By default the first step is as long as the second, so the
            answer to the first reading is provisional: it takes that step to be 1.
        **settings: The filter's own, as in a study.

    >>> import signalbench as sb
    >>> running = sb.live(sb.NoisyAR1(initial_variance=0), "kalman")
    >>> [running.update(y).mean.round(2).item() for y in (1.0, 2.0)]
    [0.5, 1.4]
    """
    check_request(model, 1)
    check_count("seed", seed, 0)
    filters = {name: one for name, one in Catalog().methods.items() if issubclass(one, ModelBased)}
    chosen = build(look_up("filter", method, filters), settings)
    if chosen.unknowns or chosen.assume or chosen.start == "diffuse":
        raise InputError(
            "a live filter runs the model as it is given, and has no training rows; pass it "
            "sb.fit(...).model, or use the winner of sb.compare"
        )
    if reason := chosen.objection(model):
        raise InputError(reason)
    symbolic = trace(model, timed=True)
    signature = Signature(
        symbolic.observation_size,
        0 if symbolic.known_inputs else symbolic.input_size,
        "state",
        identity.digest(method, chosen.model_dump(mode="json"), identity.describe(model)),
    )
    start = None if start_time is None else Timing(even=False).read(start_time)

    def stepper(problem: Problem) -> Stepper:
        own = chosen.stepper(problem, seed, None)
        if chosen.family != "kalman" or symbolic.linear_gaussian:
            return own
        return Rechecked(own, problem, lambda rows: chosen.run(rows, seed, None))

    return Live(ModelRows(model, stepper), signature, Timing(not symbolic.uses_dt, start=start))
