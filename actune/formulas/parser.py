"""Reads a typed formula. It knows only the operators here and the functions that it is given, and runs no code."""

import inspect
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, NoReturn

from actune.errors import SettingError
from actune.formulas.expression import CONDITIONS, Expression, call, ordered, where, wrap
from actune.options import show, unknown

MOST_CHARACTERS = 1000
MOST_DEPTH = 32
MOST_OPERATIONS = 400  # with the functions that it calls written out

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
KEYWORDS = ("if", "else", "and", "or", "not")
CONSTANTS = {"pi": math.pi, "e": math.e}

_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{NAME})"
    r"|(?P<sign>\*\*|[<>=!]=|[-+*/^<>(),])|(?P<other>\S)"
)
_LARGEST = 3.4e38  # in float32
_QUOTED = 24  # characters on each side of a mistake
_COMPARISONS: dict[str, Callable[[Expression, Expression], Expression]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": lambda a, b: call("eq", a, b),
    "!=": lambda a, b: call("invert", call("eq", a, b)),
}
_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {"*": operator.mul, "/": operator.truediv}
_HINTS = {
    ".": "write a function by its bare name, such as sin(x)",
    "=": "write only the right-hand side, give arguments without names, and compare with `==`",
    "&": "write `and`",
    "|": "write `or`, or abs(x)",
    **dict.fromkeys("[]{}", "use round brackets"),
    **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "write `-`"),
    **dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}", "write `*`"),
    **dict.fromkeys("\N{SUPERSCRIPT TWO}\N{SUPERSCRIPT THREE}", "write a power with `^`"),
}


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Part(NamedTuple):
    value: Expression
    start: int
    is_condition: bool = False

    def number(self) -> Expression:
        """A condition counts as 1 or 0."""
        return where(self.value, 1, 0) if self.value.op in CONDITIONS else self.value


class _Parser:
    def __init__(
        self, text: str, names: Mapping[str, Expression], functions: Mapping[str, Callable[..., Expression]]
    ) -> None:
        self.text, self.functions = text, functions
        self.names = {**{name: wrap(value) for name, value in CONSTANTS.items()}, **names}
        self.tokens = [_Token(match.lastgroup or "", match[0], match.start()) for match in _TOKEN.finditer(text)]
        self.tokens.append(_Token("end", "", len(text.rstrip())))
        self.place = self.depth = 0
        self.used: set[str] = set()
        for token in self.tokens:
            if token.kind == "other":
                hint = f": {_HINTS[token.text]}" if token.text in _HINTS else ""
                self.fail(f"{show(token.text)} cannot be part of a formula{hint}", token.start)

    def fail(self, problem: str, start: int) -> NoReturn:
        before, after = self.text[max(0, start - _QUOTED) : start], self.text[start : start + _QUOTED]
        quoted = "".join(c if c.isprintable() else " " for c in f"{before}>>>{after}")
        raise SettingError(f"at position {start + 1} ({quoted.strip()}): {problem}")

    @property
    def next(self) -> _Token:
        return self.tokens[self.place]

    def take(self, *texts: str) -> _Token | None:
        token = self.next
        if token.text not in texts:
            return None
        self.place += 1
        return token

    def expected(self, what: str) -> NoReturn:
        found = "the formula ends" if self.next.kind == "end" else f"found {show(self.next.text)}"
        self.fail(f"expected {what}, but {found}", self.next.start)

    def close(self, text: str, what: str) -> None:
        if not self.take(text):
            adjoins = self.next.text == "(" or (self.next.kind in ("name", "number") and self.next.text not in KEYWORDS)
            self.expected("an operator, such as `*`" if adjoins else what)

    def checked(self, value: Expression, start: int) -> Expression:
        if any(part.is_number() and not abs(part.detail) <= _LARGEST for part in (value, *value.operands)):
            self.fail("this gives no finite float32 number", start)
        return value

    def nested(self, read: Callable[[], _Part]) -> _Part:
        self.depth += 1
        if self.depth > MOST_DEPTH:
            self.fail(f"a formula may nest {MOST_DEPTH} levels deep at most", self.next.start)
        part = read()
        self.depth -= 1
        return part

    def condition(self, part: _Part) -> Expression:
        if not part.is_condition:
            self.fail("expected a condition, such as x > 0", part.start)
        return part.value

    def whole(self) -> _Part:
        part = self.joined("or", lambda: self.joined("and", self.negation))
        if not self.take("if"):
            return part
        condition = self.condition(self.joined("or", lambda: self.joined("and", self.negation)))
        self.close("else", "`else`")
        return _Part(where(condition, part.number(), self.nested(self.whole).number()), part.start)

    def joined(self, word: str, read: Callable[[], _Part]) -> _Part:
        part = read()
        while self.take(word):
            part = _Part(call(f"{word}_", self.condition(part), self.condition(read())), part.start, True)
        return part

    def negation(self) -> _Part:
        if token := self.take("not"):
            return _Part(call("invert", self.condition(self.nested(self.negation))), token.start, True)
        part = left = self.sum()
        chained = False
        while token := self.take(*_COMPARISONS):
            right = self.sum()
            holds = _COMPARISONS[token.text](left.number(), right.number())
            part = _Part(call("and_", part.value, holds) if chained else holds, part.start, True)
            left, chained = right, True
        return part

    def sum(self) -> _Part:
        return self.series(_SUMS, lambda: self.series(_PRODUCTS, self.signed))

    def series(self, operators: Mapping[str, Callable[..., Expression]], read: Callable[[], _Part]) -> _Part:
        part = read()
        while token := self.take(*operators):
            value = operators[token.text](part.number(), read().number())
            part = _Part(self.checked(value, token.start), part.start)
        return part

    def signed(self) -> _Part:
        if token := self.take("-", "+"):
            value = self.nested(self.signed).number()
            return _Part(-value if token.text == "-" else value, token.start)
        part = self.atom()
        if token := self.take("^", "**"):
            return _Part(self.checked(part.number() ** self.nested(self.signed).number(), token.start), part.start)
        return part

    def atom(self) -> _Part:
        token = self.next
        if self.take("("):
            part = self.nested(self.whole)
            self.close(")", f"`)` for the `(` at position {token.start + 1}")
            return part._replace(start=token.start)
        if token.kind not in ("number", "name") or token.text in KEYWORDS:
            self.expected("a number, a name or `(`")
        self.place += 1
        if token.kind == "number":
            return _Part(self.checked(wrap(float(token.text)), token.start), token.start)
        is_function = token.text in self.functions or token.text == "where"
        if self.next.text == "(" and (is_function or token.text not in self.names):
            return _Part(self.checked(self.called(token), token.start), token.start)
        if token.text not in self.names:
            advice = f"write {token.text}(x)" if is_function else "the input is `x`; list any others under `parameters`"
            self.fail(f"unknown name {show(token.text)}: {advice}", token.start)
        self.used.add(token.text)
        return _Part(self.names[token.text], token.start)

    def called(self, name: _Token) -> Expression:
        if name.text not in self.functions and name.text != "where":
            self.fail(unknown("function", name.text, ["where", *self.functions]), name.start)
        self.take("(")
        parts = [] if self.next.text == ")" else [self.nested(self.whole)]
        while self.take(","):
            parts.append(self.nested(self.whole))
        self.close(")", f"`,` or `)` for `{name.text}`")
        if name.text == "where":
            if len(parts) != 3:
                self.fail(f"where takes a condition and two values, got {len(parts)} arguments", name.start)
            return where(self.condition(parts[0]), parts[1].number(), parts[2].number())
        function = self.functions[name.text]
        signature = inspect.signature(function)
        try:
            signature.bind(*parts)
        except TypeError:
            self.fail(f"{name.text} takes ({', '.join(signature.parameters)}), got {len(parts)} arguments", name.start)
        try:
            return function(*(part.number() for part in parts))
        except SettingError as error:
            self.fail(f"{name.text} {error}", name.start)


def parse(text: str, names: Mapping[str, Expression], functions: Mapping[str, Callable[..., Expression]]) -> Expression:
    """The expression that `text` stands for. It must use each of `names`."""
    if len(text) > MOST_CHARACTERS:
        raise SettingError(f"may have {MOST_CHARACTERS:,} characters at most, got {len(text):,}")
    parser = _Parser(text, names, functions)
    value = parser.whole().number()
    parser.close("", "an operator, or the formula's end")
    if unused := [name for name in names if name not in parser.used]:
        raise SettingError(f"never uses `{unused[0]}`")
    if (count := sum(bool(part.operands) and part.op != "row" for part in ordered([value]))) > MOST_OPERATIONS:
        raise SettingError(f"takes {count:,} operations, but the limit is {MOST_OPERATIONS}")
    return value
