"""Read R's formula notation into a tree. The text is never run as code."""

import re
from collections import deque
from dataclasses import dataclass

from reports.stats.errors import FormulaError

MAX_LENGTH = 1000
MAX_DEPTH = 40

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d][\w.]*|`[^`]+`)"
    r"|(?P<symbol>\|\||[-+*/^:|~(),])"
    r"|(?P<other>\S)"
)
# How tightly each operator binds, in R's order.
_BINDING = {"~": 1, "|": 2, "||": 2, "+": 3, "-": 3, "*": 4, "/": 4, ":": 5, "^": 7}
_SIGN_BINDING = 6


@dataclass(frozen=True)
class Node:
    """A name, a number, a call, brackets or an operator. It prints as R would print it."""

    kind: str
    text: str
    args: tuple["Node", ...] = ()

    def __str__(self) -> str:
        parts = [str(arg) for arg in self.args]
        if self.kind in ("call", "brackets"):
            return f"{self.text}({', '.join(parts)})"
        if len(parts) == 2:
            return (self.text if self.text in "^/:" else f" {self.text} ").join(parts)
        return self.text + "".join(parts)

    def is_operator(self, *symbols: str) -> bool:
        return self.kind == "operator" and self.text in symbols

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.text in functions

    @property
    def columns(self) -> list[str]:
        """The columns named anywhere in this tree, in order of first appearance."""
        if self.kind == "name":
            return [self.text]
        return list(dict.fromkeys(name for arg in self.args for name in arg.columns))


def parse(text: str) -> Node:
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise FormulaError(f"A formula is text of at most {MAX_LENGTH} characters.")
    tokens = deque(Node(str(match.lastgroup), match.group()) for match in _TOKEN.finditer(text))
    for token in tokens:
        if token.kind == "other":
            raise FormulaError(f"A formula cannot contain {token.text!r}.")
    tree = _expression(tokens, 0, 0)
    if tokens:
        raise FormulaError(f"The formula has an unexpected {tokens[0].text!r}.")
    return tree


def _expression(tokens: deque[Node], binding: int, depth: int) -> Node:
    left = _operand(tokens, depth + 1)
    while tokens and _BINDING.get(tokens[0].text, 0) > binding:
        symbol = tokens.popleft().text
        # Only powers group from the right.
        right = _expression(tokens, _BINDING[symbol] - (symbol == "^"), depth + 1)
        left = Node("operator", symbol, (left, right))
        depth += 1
    return left


def _operand(tokens: deque[Node], depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise FormulaError("The formula has too many terms or brackets.")
    if not tokens:
        raise FormulaError("The formula ends too early.")
    token = tokens.popleft()
    if token.kind == "number":
        return token
    if token.kind == "name":
        if _skip(tokens, "("):
            return Node("call", token.text, _arguments(tokens, depth))
        return Node("name", token.text.strip("`"))
    if token.text == "-":
        return Node("operator", "-", (_expression(tokens, _SIGN_BINDING, depth),))
    if token.text == "(" and len(inside := _arguments(tokens, depth)) == 1:
        return Node("brackets", "", inside)
    raise FormulaError(f"The formula has an unexpected {token.text!r}.")


def _arguments(tokens: deque[Node], depth: int) -> tuple[Node, ...]:
    arguments = [_expression(tokens, 0, depth)]
    while _skip(tokens, ","):
        arguments.append(_expression(tokens, 0, depth))
    if not _skip(tokens, ")"):
        raise FormulaError("The formula lacks a closing bracket.")
    return tuple(arguments)


def _skip(tokens: deque[Node], symbol: str) -> bool:
    found = bool(tokens) and tokens[0].text == symbol
    if found:
        tokens.popleft()
    return found
