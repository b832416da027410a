"""Split a model into branches, and print the graph of their recent histories for switching.c."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr

from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS
from signalbench.errors import InputError
from signalbench.filters.gaussian.kernel import Moments, defined, printed
from signalbench.filters.gaussian.noise import Sensor
from signalbench.models.calculus import is_affine
from signalbench.models.distributions import Distribution, Exactly, Independent, Mixture
from signalbench.models.formulas import depends, symbols, to_python
from signalbench.models.nodes import Choice, named
from signalbench.models.tracing import DT, INDEX, Part, SymbolicModel

SWITCH_ROWS = 8  # as which a switch counts in the length of a history
MOST_LENGTH = 64
MOST_NODES = 1024
MOST_BRANCHES = 256
MOST_NUMBERS = 400_000  # in its state, of which two copies lie on the stack

Branch = tuple[Expr, Distribution]  # its probability, and what is drawn in it
Regime = tuple[float, ...]
Node = tuple[Regime, tuple[int, ...]]  # with the last branches, newest first
Moves = dict[Regime, dict[int, Regime]]  # where each branch leads
Graph = dict[Node, dict[int, Node]]


class Histories(NamedTuple):
    header: str
    regimes: Array  # (count, components that are regimes)
    nodes: int
    edges: int
    mixes_gaussians: bool  # whether its forecast of a reading is a mixture of several


@cache
def branches(symbolic: SymbolicModel, part: Part) -> list[Branch]:
    """Within each, every regime is certain and the rest has a mean and a variance."""
    cases = symbolic.given_draws(part) or [(sympy.S.One, getattr(symbolic, part))]
    found = _mixed(cases, finite=part != "observation")
    regimes = () if part == "observation" else symbolic.regimes
    for _, one in found:
        plain = one.has_moments and not (part == "observation" and one.uncensored.is_censored)
        if not plain or any(one.variance[i] != 0 for i in regimes):
            raise InputError(
                f"the {part} of {symbolic.name} is no choice among a few distributions that have "
                "a mean and a variance, as the switching Kalman filter needs; use particles"
            )
    return found


@cache
def histories(symbolic: SymbolicModel, gaussians: int, robust: bool | None) -> Histories:
    starts = branches(symbolic, "initial")
    pairs = _combinations([branches(symbolic, "transition"), branches(symbolic, "observation")])
    first, moves = _moves(symbolic, starts, [move for _, (move, _) in pairs])
    continuous = [x for i, x in enumerate(symbolic.state) if i not in symbolic.regimes]
    nodes = _graph(moves, first, gaussians if continuous and len(pairs) > 1 else 0)
    number, regimes = {node: j for j, node in enumerate(nodes)}, sorted(moves)
    edges = sorted(
        (number[later], number[node], branch)
        for node, following in nodes.items()
        for branch, later in following.items()
    )
    width = max(symbolic.state_size, symbolic.observation_size) + 8  # with its padding
    if len(nodes) * width**2 + len(edges) * 2 * width > MOST_NUMBERS:
        raise InputError(
            f"{len(nodes):,} Gaussians of {symbolic.name}, with {len(pairs)} ways to go from each, "
            "are too many for the switching Kalman filter; use fewer, or particles"
        )
    entry = {node[0]: number[node] for node in sorted(nodes, key=lambda node: len(node[1]))}
    lists: dict[str, Sequence[object]] = {
        "EDGE_LIST": [f"{{{source}, {branch}, {to}}}" for to, source, branch in edges],
        "LEVEL_LIST": LEVELS,
        "FIRST_NODES": [entry[regime] for regime in first],
        "NODE_REGIMES": [regimes.index(regime) for regime, _ in nodes],
    }
    header = defined(NODES=len(nodes), EDGES=len(edges), STARTS=len(first), REGIMES=len(regimes))
    header += defined(LEVELS=len(LEVELS))
    header += "".join(f"#define {k} {', '.join(map(str, own))}\n" for k, own in lists.items())
    header += _formulas(symbolic, starts, pairs, continuous, robust)
    gaussian = all(sensor.is_normal for _, (_, sensor) in pairs)
    return Histories(header, np.array(regimes), len(nodes), len(edges), gaussian and len(edges) > 1)


def _mixed(cases: Iterable[Branch], finite: bool) -> list[Branch]:
    return [(p * q, one) for p, case in cases for q, one in _split(case, finite)]


def _split(distribution: Distribution, finite: bool) -> list[Branch]:
    """By the parts of a mixture and, if `finite`, by the values of what has few."""
    if isinstance(distribution, Mixture):
        return _mixed(zip(distribution.weights, distribution.parts, strict=True), finite)
    if isinstance(distribution, Independent):
        sides = [_split(part, finite) for part in distribution.parts]
        return [(p, Independent(parts)) for p, parts in _combinations(sides)]
    if not finite or distribution.outcomes is None or not distribution.has_density:
        return [(sympy.S.One, distribution)]
    outcomes = [list(map(sympy.Integer, row)) for row in distribution.outcomes.astype(int).tolist()]
    logs = (named(distribution.log_density(outcome)[0]) for outcome in outcomes)
    return [(sympy.exp(log), Exactly(one)) for log, one in zip(logs, outcomes, strict=True)]


def _combinations(sides: Sequence[list[Branch]]) -> list[tuple[Expr, list[Distribution]]]:
    if (count := math.prod(map(len, sides))) > MOST_BRANCHES:
        raise InputError(
            f"the model has {count:,} ways to go in one row, and the switching Kalman filter "
            f"takes at most {MOST_BRANCHES}; use particles"
        )
    return [(sympy.Mul(*(p for p, _ in own)), [one for _, one in own]) for own in product(*sides)]


def _moves(
    symbolic: SymbolicModel, starts: list[Branch], transitions: list[Distribution]
) -> tuple[list[Regime], Moves]:
    """The regime of each start; and where each branch leads from each regime that is reached."""
    places = list(symbolic.regimes)
    first = [tuple(float(one.mean[i]) for i in places) for _, one in starts]
    means = to_python([symbolic.state], [one.mean[i] for one in transitions for i in places])
    state = [float(m) if m.is_number else 0.0 for m in starts[0][1].mean]
    moves, waiting = {}, set(first)
    while waiting:
        regime = waiting.pop()
        for i, value in zip(places, regime, strict=True):
            state[i] = value
        later = np.array(means(state), float).reshape(len(transitions), -1).tolist()
        moves[regime] = {k: tuple(one) for k, one in enumerate(later) if np.isfinite(one).all()}
        waiting |= set(moves[regime].values()) - moves.keys()
        if len(moves) > MOST_NODES:
            raise InputError(
                f"{symbolic.name} has over {MOST_NODES:,} combinations of regimes, which is too "
                "many for the switching Kalman filter; use a grid or particles"
            )
    return first, moves


def _graph(moves: Moves, first: list[Regime], most: int) -> Graph:
    """That of the longest histories that need at most so many nodes, if any do."""
    graph = _remembering(moves, first, 0)
    for length in range(1, MOST_LENGTH):
        if len(longer := _remembering(moves, first, length)) > max(most, len(moves)):
            break
        graph = longer
    return graph


def _remembering(moves: Moves, first: list[Regime], length: int) -> Graph:
    @cache
    def following(node: Node) -> dict[int, Node]:
        return {k: (to, _recent((k, *node[1]), length)) for k, to in moves[node[0]].items()}

    nodes: set[Node] = {(regime, ()) for regime in moves}
    for _ in range(length):  # after which no history is shorter than it could be
        nodes = {later for node in nodes for later in following(node).values()}
    # A regime that the model only starts in has none.
    new: set[Node] = {(regime, ()) for regime in set(first) - {regime for regime, _ in nodes}}
    while new:
        nodes |= new
        new = {later for node in new for later in following(node).values()} - nodes
    return {node: following(node) for node in sorted(nodes)}


def _recent(history: tuple[int, ...], length: int) -> tuple[int, ...]:
    """So much of it. Switches are rare, so histories that have them are forgotten sooner."""
    costs = accumulate((1 if a == b else SWITCH_ROWS for a, b in pairwise(history)), initial=1)
    return history[: sum(cost <= length for cost in costs)]


def _formulas(
    symbolic: SymbolicModel,
    starts: list[Branch],
    pairs: list[tuple[Expr, list[Distribution]]],
    continuous: list[sympy.Symbol],
    robust: bool | None,
) -> str:
    """Each takes its branch as its `value`."""
    (branch,) = value = symbols("value", 1)

    def chosen(rows: Iterable[Iterable[Expr]]) -> list[Expr]:
        each = (tuple(map(sympy.sympify, own)) for own in zip(*rows, strict=True))
        return [own[0] if len(set(own)) == 1 else Choice(branch, own) for own in each]

    sensors = [Sensor.of(sensor, robust) for _, (_, sensor) in pairs]
    parts: dict[Part, list[Moments]] = {
        "initial": [Moments(one.mean, one.covariance) for _, one in starts],
        "transition": [Moments(one.mean, one.covariance) for _, (one, _) in pairs],
        "observation": [Moments(one.mean, one.covariance) for one in sensors],
    }
    linear = all(
        is_affine(one.mean, continuous) and not depends(one.covariance, continuous)
        for one in parts["transition"] + parts["observation"]
    )
    others = {
        "chance": chosen([p] for p, _ in pairs),
        "first_chance": chosen([p] for p, _ in starts),
    }
    if not all(one.is_gaussian for one in sensors):
        others["tails"] = chosen(one.tails for one in sensors)
    moments = {
        part: Moments(
            chosen(one.mean for one in own),
            sympy.Matrix(*own[0].covariance.shape, chosen(one.covariance for one in own)),
        )
        for part, own in parts.items()
    }
    steady = not depends(others["chance"], [*continuous, *symbolic.inputs, INDEX, DT])
    return defined(STEADY=steady) + printed(symbolic, moments, not linear, others, value)
