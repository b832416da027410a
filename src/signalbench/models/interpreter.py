"""Formulas as Python functions, for the checks and small jobs that do not repay a compiler."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np
from sympy import Expr, Symbol

from signalbench.errors import InputError
from signalbench.models.printing import FUNCTIONS, Printer


class _Python(Printer):
    spelling: ClassVar = {
        "value": "{} = {}",
        "test": "{} = {}",
        "array": "{} = [0.0] * {}",
        "table": "{0} = {2}",
        "entry": "{}[{}][{}]",
        "assign": "{} = {}",
        "for": "for {} in range({}):",
        "leave": "if not anywhere({}): break",
        "end": "",
        "divide": "divide({}, {})",
        "compare": "{} {} {}",
        "not": "{} ^ True",
        "select": "select({}, {}, {})",
    }

    def literal(self, number: float) -> str:
        return repr(float(number))

    def call(self, function: str, *arguments: str) -> str:
        return f"{function}({', '.join(arguments)})"

    def sample(self, sampler: str, *arguments: str) -> str:
        return self.call(f"sample_{sampler}", *arguments)

    def checked(self, value: str, test: str, complaint: str) -> str:
        return f"checked({value}, {test}, {complaint!r})"


def python_function(
    arguments: Sequence[Symbol | Sequence[Symbol]],
    expressions: Iterable[Expr],
    functions: dict[str, Any],
    owner: str = "the model",
) -> Callable[..., list[Any]]:
    """A function that returns the list of results. It calls the given `functions`."""
    places = {}
    for i, group in enumerate(arguments):
        if isinstance(group, Symbol):
            places[group] = f"read(a{i})"
        else:
            places |= {symbol: f"read(a{i}[{k}])" for k, symbol in enumerate(group)}
    printer = _Python(owner, places)
    results = printer.results(expressions)
    heading = f"def formula({', '.join(f'a{i}' for i in range(len(arguments)))}):"
    namespace = {"inf": math.inf, "nan": math.nan, "anywhere": _anywhere, **functions}
    # The text holds generated names, numbers and quoted messages only.
    exec("\n".join([heading, *printer.lines, f"    return [{', '.join(results)}]"]), namespace)
    return namespace["formula"]


def _anywhere(test: Any) -> bool:
    return test if isinstance(test, bool) else bool(test.any())


@cache
def on_floats() -> dict[str, Any]:
    """Python's own functions, which are quick on single numbers, made never to raise."""

    def total(quick: Callable[..., float], patient: Callable[..., Any]) -> Callable[..., float]:
        def function(*arguments: float) -> float:
            try:
                return float(quick(*arguments))
            except (ArithmeticError, ValueError):
                with np.errstate(all="ignore"):
                    return float(patient(*arguments))

        return function

    quick: dict[str, Any] = {"divide": operator.truediv, "modulo": operator.mod, **vars(math)}
    quick["tgamma"] = math.gamma
    functions = {name: total(quick.get(name, f), f) for name, f in _universal().items()}
    return functions | {
        "read": float,
        "select": lambda test, yes, no: yes if test else no,
        "checked": lambda value, test, _: value if test else math.nan,
    }


@cache
def on_arrays() -> dict[str, Any]:
    return _universal() | {
        "read": np.asarray,
        "select": np.where,
        "checked": lambda value, test, _: np.where(test, value, np.nan),
    }


def diagnosing(random: np.random.Generator) -> dict[str, Any]:
    """On floats, with NumPy's samplers. An argument that a distribution cannot take raises."""

    def checked(value: float, test: bool, complaint: str) -> float:
        if not test:
            raise InputError(f"{complaint}, but is {value:.8g}")
        return value

    return on_floats() | {
        "checked": checked,
        "sample_uniform": random.random,
        "sample_normal": random.standard_normal,
        "sample_log_gamma": lambda shape: math.log(random.standard_gamma(shape) or 5e-324),
        "sample_poisson": lambda rate: float(random.poisson(rate)) if rate < 1e18 else rate,
        "sample_binomial": lambda n, p, _: random.binomial(int(n), p) + 0.0 if n < 1e18 else n * p,
    }


@cache
def _universal() -> dict[str, Callable[..., Any]]:
    def special(name: str) -> Callable[..., Any]:
        def function(*arguments: Any) -> Any:
            import scipy.special

            return getattr(scipy.special, name)(*arguments)

        return function

    others: dict[str, Callable[..., Any]] = {
        "modulo": np.mod,
        "poisson_quantile": _poisson_quantile,
        **{"erf": special("erf"), "erfc": special("erfc")},
        **{"tgamma": special("gamma"), "lgamma": special("gammaln")},
        "polygamma": lambda n, x: np.where(x > 0, special("polygamma")(n, x), np.nan),
    }
    names = [*FUNCTIONS.values(), "pow", "sqrt", "divide"]
    return {name: others.get(name) or getattr(np, name) for name in names}


def _poisson_quantile(rate: Any, noise: Any) -> Any:
    from scipy.special import ndtr, pdtrik

    level = ndtr(noise)
    return np.where(level <= np.exp(-rate), 0.0, np.ceil(pdtrik(level, rate)))
