"""Exact arithmetic on numbers, brackets and `+ - * / ^`."""

import re
from collections import deque
from fractions import Fraction

_TOKEN = re.compile(r"\d*\.?\d+|\S")
_LONGEST = 200
_MOST_BITS = 2000


def calculate(expression: str) -> Fraction | None:
    """The value of `expression`, or `None` if it is malformed, irrational or huge."""
    if len(expression) > _LONGEST:
        return None
    tokens = deque([*_TOKEN.findall(expression), ""])
    try:
        value = _sum(tokens)
    except (ValueError, ZeroDivisionError, IndexError, RecursionError):
        return None
    return value if list(tokens) == [""] and _bits(value) <= _MOST_BITS else None


def _sum(tokens: deque[str]) -> Fraction:
    value = _product(tokens)
    while tokens[0] in ("+", "-"):
        value += _product(tokens) if tokens.popleft() == "+" else -_product(tokens)
    return value


def _product(tokens: deque[str]) -> Fraction:
    value = _power(tokens)
    while tokens[0] in ("*", "/", "("):
        operator = "*" if tokens[0] == "(" else tokens.popleft()
        value *= _power(tokens) if operator == "*" else 1 / _power(tokens)
    return value


def _power(tokens: deque[str]) -> Fraction:
    token = tokens.popleft()
    if token == "-":
        return -_power(tokens)
    value = _sum(tokens) if token == "(" else Fraction(token)
    if token == "(" and tokens.popleft() != ")":
        raise ValueError("unbalanced brackets")
    if tokens[0] != "^":
        return value
    tokens.popleft()
    exponent = _power(tokens)
    if exponent.denominator > 1 or abs(exponent) * _bits(value) > _MOST_BITS:
        raise ValueError("not a small whole power")
    return value**exponent.numerator


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
