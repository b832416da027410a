"""Print formulas as statements, one for each distinct operation.

What a formula means is settled here, once, by reducing it to a few primitive operations. A back end
says only how its language spells those. Arithmetic is IEEE's: what has no real value is NaN.
"""

import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

import sympy
from sympy import Basic, Expr, Piecewise, Symbol
from sympy.logic.boolalg import BooleanAtom, BooleanFunction

from signalbench.errors import InputError
from signalbench.models.nodes import (
    RANDOM,
    Checked,
    Element,
    Loop,
    Named,
    Sample,
    Sum,
    is_split_exponential,
    operands,
    walk,
)

# SymPy's names, and those in C's math.h. Every back end has these, `pow`, `sqrt` and `modulo`.
FUNCTIONS = {
    **{name: name for name in ("exp", "log", "expm1", "log1p", "erf", "erfc", "floor", "atan2")},
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: name for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    **{"Abs": "fabs", "ceiling": "ceil", "gamma": "tgamma", "loggamma": "lgamma", "Mod": "modulo"},
    **{"polygamma": "polygamma", "PoissonQuantile": "poisson_quantile"},
}

# The other functions, in terms of those.
REDUCTIONS: dict[str, Callable[..., Expr]] = {
    "sign": lambda x: Piecewise((1, x > 0), (-1, x < 0), (0, True)),
    "Heaviside": lambda x, middle: Piecewise((1, x > 0), (0, x < 0), (middle, True)),
    "KroneckerDelta": lambda a, b: Piecewise((1, sympy.Eq(a, b)), (0, True)),
    "frac": lambda x: x - sympy.floor(x),
    "sinc": lambda x: Piecewise((1, sympy.Eq(x, 0)), (sympy.sin(x) / x, True)),
    "sec": lambda x: 1 / sympy.cos(x),
    "csc": lambda x: 1 / sympy.sin(x),
    "cot": lambda x: 1 / sympy.tan(x),
    "sech": lambda x: 1 / sympy.cosh(x),
    "csch": lambda x: 1 / sympy.sinh(x),
    "coth": lambda x: 1 / sympy.tanh(x),
    "asec": lambda x: sympy.acos(1 / x),
    "acsc": lambda x: sympy.asin(1 / x),
    "acot": lambda x: sympy.atan(1 / x),
    "asech": lambda x: sympy.acosh(1 / x),
    "acsch": lambda x: sympy.asinh(1 / x),
    "acoth": lambda x: sympy.atanh(1 / x),
    "factorial": lambda x: sympy.gamma(x + 1),
    "log2": lambda x: sympy.log(x) / sympy.log(2),
    "log10": lambda x: sympy.log(x) / sympy.log(10),
    "exp2": lambda x: 2**x,
    "hypot": lambda a, b: sympy.sqrt(a**2 + b**2),
    "Sqrt": sympy.sqrt,
    "Cbrt": sympy.cbrt,
    # SymPy brings these in where it cannot tell that a value, such as a logarithm, is real.
    "re": lambda x: x,
    "conjugate": lambda x: x,
    "im": lambda x: sympy.S.Zero,
    "arg": lambda x: Piecewise((sympy.pi, x < 0), (0, True)),
}

# After these, the last digit of a quotient can decide the result.
_JUMPS = (sympy.floor, sympy.ceiling, sympy.frac, sympy.Mod, sympy.Eq, sympy.Ne)
MOST_PRODUCTS = 16  # higher powers are left to `pow`


class Printer(ABC):
    """The body of one function. `places` says where each symbol's value is found."""

    # Format strings for: value, test, array, table, entry, assign, for, leave, end, divide,
    # compare, not and select.
    spelling: ClassVar[Mapping[str, str]]
    row_brackets: ClassVar[tuple[str, str]] = ("[", "]")

    def __init__(self, owner: str, places: Mapping[Symbol, str]) -> None:
        self.owner = owner
        self.lines: list[str] = []
        self._names: dict[Basic, str] = {RANDOM: ""}
        self._places = places
        self._depth = 1
        self._exact_quotients = False

    @abstractmethod
    def literal(self, number: float) -> str: ...

    @abstractmethod
    def call(self, function: str, *arguments: str) -> str: ...

    @abstractmethod
    def sample(self, sampler: str, *arguments: str) -> str: ...

    def given(self, node: Basic) -> bool:
        """Whether its value comes from `outside`, rather than from these statements."""
        return False

    def outside(self, node: Basic) -> str:
        raise NotImplementedError

    def checked(self, value: str, test: str, complaint: str) -> str:
        return self._spell("select", test, value, self.literal(float("nan")))

    def results(self, expressions: Iterable[Expr]) -> list[str]:
        """Print what the expressions need, and return the name of each."""
        expressions = [sympy.sympify(expression, strict=True) for expression in expressions]
        self._exact_quotients = self._has_jumps(expressions)
        return self._compute(expressions)

    def _has_jumps(self, expressions: Sequence[Basic]) -> bool:
        return any(
            isinstance(part, _JUMPS)
            or (isinstance(part, Loop) and self._has_jumps(part.body))
            or (isinstance(part, Sum) and self._has_jumps(part.terms))
            for part in walk(expressions, leaf=self.given)
            if not self.given(part)
        )

    def _compute(self, nodes: Sequence[Basic]) -> list[str]:
        for node in walk(nodes, self._names, leaf=self.given, below=self._operands):
            self._names[node] = self._name(node)
        return [self._names[node] for node in nodes]

    def _operands(self, node: Basic) -> Sequence[Basic]:
        if node.is_Mul and not is_split_exponential(node):
            above, below = self._fraction(node)
            return [*above, *below]
        if node.is_Add:
            return self._grouped(sympy.Add, node.args)
        if isinstance(node, Sample):
            return node.arguments
        return node.args[:1] if node.is_Pow else operands(node)

    def _grouped(self, operation: type, parts: Sequence[Expr]) -> list[Expr]:
        """With those that are given as one."""
        given = [part for part in parts if self.given(part)]
        if len(given) < 2:
            return list(parts)
        return [*(part for part in parts if not self.given(part)), operation(*given)]

    def _fraction(self, product: Expr) -> tuple[list[Expr], list[Expr]]:
        above, below = [], []
        for factor in product.args:
            if factor.is_Rational and self._exact_quotients:
                above.append(sympy.Integer(factor.p))
                below.append(sympy.Integer(factor.q))
            elif (
                factor.is_Pow
                and factor.exp.is_Number
                and factor.exp < 0
                and (self._exact_quotients or not self.given(factor))
            ):
                base, exponent = factor.base, -factor.exp
                below.append(base if exponent == 1 else sympy.Pow(base, exponent, evaluate=False))
            else:
                above.append(factor)
        above, below = ([f for f in side if f is not sympy.S.One] for side in (above, below))
        return self._grouped(sympy.Mul, above or [sympy.S.One]), self._grouped(sympy.Mul, below)

    def _name(self, node: Basic) -> str:
        if node.is_Number or node.is_NumberSymbol:
            return self.literal(float(node))
        if node is sympy.zoo or node is sympy.I:
            return self.literal(float("nan"))
        if isinstance(node, BooleanAtom):
            truth = self.literal(bool(node))
            return f"({self._spell('compare', truth, '>', self.literal(0))})"
        if self.given(node):
            return self.outside(node)
        if node in self._places:
            # Read once, before any result is written, so results may overwrite the arguments.
            return self._value(self._places[node])
        if isinstance(node, Loop):
            return self._loop(node)
        if isinstance(node, Sum):
            return self._sum(node)
        parts = [self._names[part] for part in self._operands(node)]
        if isinstance(node, Named) or is_split_exponential(node):
            return parts[0]
        if isinstance(node, Element):
            return f"{parts[0]}[{node.index}]"
        if isinstance(node, Expr):
            return self._value(self._arithmetic(node, parts))
        return self._test(self._logic(node, parts))

    def _arithmetic(self, node: Expr, parts: list[str]) -> str:
        kind = type(node).__name__
        if node.is_Add:
            return " + ".join(parts)
        if node.is_Mul:
            count = len(self._fraction(node)[0])
            above, below = " * ".join(parts[:count]), " * ".join(parts[count:])
            return self._spell("divide", above, below) if below else above
        if node.is_Pow:
            return self._power(node, parts[0])
        if isinstance(node, Piecewise):
            choice = self.literal(float("nan"))
            for i, (_, test) in reversed(list(enumerate(node.args))):
                value, name = parts[2 * i : 2 * i + 2]
                chosen = value if test is sympy.true else self._spell("select", name, value, choice)
                choice = self._value(chosen)
            return choice
        if isinstance(node, Checked):
            return self.checked(parts[0], parts[1], node.complaint)
        if isinstance(node, Sample):
            return self.sample(node.sampler, *parts)
        if kind in ("Min", "Max"):
            return functools.reduce(functools.partial(self._extreme, kind), parts)
        if kind in FUNCTIONS:
            return self.call(FUNCTIONS[kind], *parts)
        if kind in REDUCTIONS:
            arguments = [part if part.is_Number else Named(part) for part in node.args]
            return self._compute([REDUCTIONS[kind](*arguments)])[0]
        if node.is_Symbol:
            raise InputError(f"the symbol {node} has no value in {self.owner}")
        raise self._unprintable(kind)

    def _extreme(self, kind: str, a: str, b: str) -> str:
        test = self._spell("compare", a, "<" if kind == "Min" else ">", b)
        return self._value(self._spell("select", self._test(test), a, b))

    def _power(self, node: sympy.Pow, base: str) -> str:
        exponent = node.exp
        if exponent.is_Number and abs(exponent) <= MOST_PRODUCTS and not float(2 * exponent) % 1:
            whole, half = divmod(int(2 * abs(exponent)), 2)
            factors = [base] * whole + [self.call("sqrt", base)] * half
            product = " * ".join(factors) or self.literal(1)
            return self._spell("divide", self.literal(1), product) if exponent < 0 else product
        (power,) = self._compute([exponent])
        if not (exponent.is_Rational and exponent.q % 2):
            return self.call("pow", base, power)
        # An odd root of a negative number is the real one.
        size = self._value(self.call("pow", self._value(self.call("fabs", base)), power))
        negative = self._test(self._spell("compare", base, "<", self.literal(0)))
        return self._spell("select", negative, f"-{size}", size) if exponent.p % 2 else size

    def _logic(self, node: Basic, parts: list[str]) -> str:
        if node.is_Relational:
            return self._spell("compare", parts[0], node.rel_op, parts[1])
        if isinstance(node, sympy.Not):
            return self._spell("not", parts[0])
        if isinstance(node, sympy.And | sympy.Or):
            return (" & " if isinstance(node, sympy.And) else " | ").join(parts)
        if isinstance(node, BooleanFunction):
            return self._compute([node.to_nnf(simplify=False)])[0]
        raise self._unprintable(type(node).__name__)

    def _loop(self, loop: Loop) -> str:
        """Returns the array of its results."""
        tangents, size = loop.tangents, len(loop.carried)
        array = self._declare("array", size * (1 + tangents.width))
        for i, value in enumerate(loop.start):
            self._line("assign", f"{array}[{i}]", self._names[value])
        for i, j, value in tangents.start:
            self._line("assign", f"{array}[{size + i * tangents.width + j}]", self._names[value])
        before = dict(self._names)
        passes = self._open(loop.passes)
        self._names[loop.counter] = self._value(f"{self.literal(0)} + {passes}")
        for i, symbol in enumerate(loop.carried):
            self._names[symbol] = self._value(f"{array}[{i}]")
        if loop.busy is not sympy.true:
            self._line("leave", *self._compute([loop.busy]))
        for i, name in enumerate(self._compute(loop.body)):
            self._line("assign", f"{array}[{i}]", name)
        if tangents.width:
            self._advance_tangents(loop, array)
        self._close()
        self._names = before
        return array

    def _sum(self, total: Sum) -> str:
        """Returns the array of its results."""
        rows, table = total.table.rows, self._fresh()
        left, right = self.row_brackets
        text = ", ".join(f"{left}{', '.join(map(repr, row))}{right}" for row in rows.tolist())
        self._line("table", table, rows.shape[1], f"{left}{text}{right}")
        array, before = self._declare("array", len(total.terms)), dict(self._names)
        row = self._open(len(rows))
        for k, symbol in enumerate(total.row):
            self._names[symbol] = self._value(self._spell("entry", table, row, k))
        for i, name in enumerate(self._compute(total.terms)):
            self._line("assign", f"{array}[{i}]", f"{array}[{i}] + {name}")
        self._close()
        self._names = before
        return array

    def _advance_tangents(self, loop: Loop, array: str) -> None:
        (width, _, through, direct), size = loop.tangents, len(loop.carried)
        self._compute([value for _, _, value in (*through, *direct)])
        self._multiply([(i, k, self._names[value]) for i, k, value in through], array, size, width)
        for i, j, value in direct:
            entry = f"{array}[{size + i * width + j}]"
            self._line("assign", entry, f"{entry} + {self._names[value]}")

    def _multiply(
        self, matrix: list[tuple[int, int, str]], array: str, size: int, width: int
    ) -> None:
        """Multiply the tangents, which follow `size` values in the array, by a sparse matrix."""
        column, terms = self._open(width), defaultdict(list)
        rows = [f"{array}[{size + i * width} + {column}]" for i in range(size)]
        for i, k, name in matrix:
            terms[i].append(f"{name} * {rows[k]}")
        sums = [self._value(" + ".join(terms[i]) or self.literal(0)) for i in range(size)]
        for row, name in zip(rows, sums, strict=True):
            self._line("assign", row, name)
        self._close()

    def _open(self, count: int) -> str:
        self._line("for", counter := self._fresh(), count)
        self._depth += 1
        return counter

    def _close(self) -> None:
        self._depth -= 1
        self._line("end")

    def _value(self, text: str) -> str:
        return self._declare("value", text)

    def _test(self, text: str) -> str:
        return self._declare("test", text)

    def _declare(self, kind: str, *parts: object) -> str:
        """Print a new variable, and return how later statements refer to it."""
        self._line(kind, name := self._fresh(), *parts)
        return name

    def _fresh(self) -> str:
        return f"t{len(self.lines)}"

    def _line(self, kind: str, *parts: object) -> None:
        self.lines.append("    " * self._depth + self._spell(kind, *parts))

    def _spell(self, kind: str, *parts: object) -> str:
        return self.spelling[kind].format(*parts)

    def _unprintable(self, function: str) -> InputError:
        return InputError(
            f"{self.owner} uses {function}, in a formula or its derivative, which cannot be turned "
            "into code; write it with elementary functions"
        )
