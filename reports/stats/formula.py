"""What an lme4 formula means: its response, fixed terms and random terms, in R's order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from reports.stats.errors import FormulaError
from reports.stats.syntax import Node, parse

MAX_TERMS = 100

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": np.asarray,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
}
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}

# The variables that are multiplied together. The empty term is the intercept.
Term = tuple[Node, ...]
_INTERCEPT: frozenset[Node] = frozenset()


@dataclass(frozen=True)
class Formula:
    response: tuple[Node, ...]  # one expression, or successes and failures
    fixed: tuple[Term, ...]
    random: tuple[tuple[Term, ...], ...]  # blocks; effects are correlated within a block only
    group: str
    columns: tuple[str, ...]


def read_formula(text: str) -> Formula:
    tree = parse(text)
    if not tree.is_operator("~"):
        raise FormulaError("A formula reads: response ~ terms + (1|participant).")
    left, right = tree.args
    response = left.args if left.is_call("cbind") and len(left.args) == 2 else (left,)
    for expression in response:
        _check_arithmetic(expression)

    summands = list(_summands(right))
    bars = [node.args[0] for added, node in summands if added and _is_random(node)]
    groups = {bar.args[1] for bar in bars}
    if len(groups) != 1 or (group := groups.pop()).kind != "name":
        raise FormulaError("The formula needs exactly one grouping column, as in (1|participant).")
    blocks: list[tuple[Term, ...]] = []
    for bar in bars:
        terms = _terms(list(_summands(bar.args[0])))
        blocks += [(term,) for term in terms] if bar.text == "||" else [terms]
    random_terms = [term for block in blocks for term in block]
    if len(set(random_terms)) < len(random_terms):
        raise FormulaError("A random effect appears twice. Write (0 + x|group) for a slope alone.")
    fixed = _terms([(added, node) for added, node in summands if not (added and _is_random(node))])
    return Formula(response, fixed, tuple(blocks), group.text, tuple(tree.columns))


def term_name(term: Term) -> str:
    return ":".join(map(str, term)) or "(Intercept)"


def _is_random(node: Node) -> bool:
    return node.kind == "brackets" and node.args[0].is_operator("|", "||")


def _summands(node: Node) -> Iterator[tuple[bool, Node]]:
    """Each part of a sum, and whether it is added or taken away."""
    if node.is_operator("+", "-"):
        if len(node.args) == 2:
            yield from _summands(node.args[0])
        yield node.text == "+", node.args[-1]
    else:
        yield True, node


def _terms(summands: list[tuple[bool, Node]]) -> tuple[Term, ...]:
    variables: list[Node] = []
    terms = _sum([_INTERCEPT], summands, variables)
    if not terms:
        raise FormulaError("The fixed and random parts each need at least one term.")
    return tuple(tuple(sorted(term, key=variables.index)) for term in sorted(terms, key=len))


def _sum(
    terms: list[frozenset[Node]], summands: list[tuple[bool, Node]], variables: list[Node]
) -> list[frozenset[Node]]:
    for added, node in summands:
        if node.kind == "number" and node.text in ("0", "1"):
            added, part = added == (node.text == "1"), [_INTERCEPT]
        else:
            part = _expand(node, variables)
        terms = terms + part if added else [term for term in terms if term not in part]
    return list(dict.fromkeys(terms))


def _expand(node: Node, variables: list[Node]) -> list[frozenset[Node]]:
    """Multiply a product out, noting each variable where it first appears."""
    if node.kind == "brackets":
        return _sum([], list(_summands(node.args[0])), variables)
    if node.is_operator(":", "*"):
        left, right = (_expand(arg, variables) for arg in node.args)
        if len(left) * len(right) > MAX_TERMS:
            raise FormulaError("The formula has too many interactions.")
        products = [a | b for a in left for b in right]
        return products if node.text == ":" else left + right + products
    if node.kind in ("operator", "number"):
        raise FormulaError(f"{node} is not a term. Put arithmetic inside I(), as in I(x^2).")
    if not (node.is_call("factor") and [arg.kind for arg in node.args] == ["name"]):
        _check_arithmetic(node)
    variables.append(node)
    return [frozenset({node})]


def _check_arithmetic(node: Node) -> None:
    if node.kind == "call" and (node.text not in FUNCTIONS or len(node.args) != 1):
        raise FormulaError(
            f"{node} is not supported. The functions, each of one argument, are "
            f"{', '.join(FUNCTIONS)} and factor."
        )
    if node.kind == "operator" and node.text not in OPERATORS:
        raise FormulaError(f"{node} is not arithmetic.")
    for arg in node.args:
        _check_arithmetic(arg)
