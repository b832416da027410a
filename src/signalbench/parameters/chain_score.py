"""The likelihood of a finite chain, with its gradient; see chain_score.c."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from sympy import Expr

from signalbench.backends.c import scalar
from signalbench.models.formulas import symbols
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX, PARTS, SymbolicModel
from signalbench.parameters.compiled import CompiledLikelihood, pulled_back

MOST_STATES = 256  # the transition matrix lies on the stack


def chain_serves(symbolic: SymbolicModel) -> bool:
    states = symbolic.finite_states
    few = states is not None and len(states) <= MOST_STATES
    return few and not symbolic.lacks("observation", "density")


def chain_likelihood(problems: Sequence[Problem], varying: Iterable[int]) -> CompiledLikelihood:
    """Its gradient is in the parameters at the `varying` places."""
    symbolic = problems[0].symbolic
    states = symbolic.finite_states
    assert states is not None
    header = _header(symbolic, tuple(sorted({int(place) for place in varying})))
    source = Path(__file__).with_name("chain_score.c")
    return CompiledLikelihood(problems, source, header, 2 * len(states), states)


@cache
def _header(symbolic: SymbolicModel, varying: tuple[int, ...]) -> str:
    """Each part's log density, and its slopes. After y, `value` says what of it is seen."""
    size = symbolic.observation_size
    functions: dict[str, list[Expr]] = {}
    value = symbols("value", max(symbolic.state_size, 2 * size))
    for part in PARTS:
        reading = value[:size], value[size : 2 * size]
        given = reading if part == "observation" else (value[: symbolic.state_size], None)
        functions[part] = density = getattr(symbolic, part).log_density(*given)
        functions[f"{part}_slopes"] = pulled_back(
            density, [1], [symbolic.parameters[i] for i in varying]
        )
    assert symbolic.finite_states is not None
    definitions = {
        "PARAMETERS": symbolic.parameter_count,
        "VARYING": ", ".join(map(str, varying)),
        "REGIMES": len(symbolic.finite_states),
        "HOMOGENEOUS": int(
            symbolic.transition.free_symbols.isdisjoint({*symbolic.inputs, INDEX, DT})
        ),
    }
    lines = (f"#define {name} {text}\n" for name, text in definitions.items())
    return "".join([*lines, scalar.header(symbolic, functions, value)])
