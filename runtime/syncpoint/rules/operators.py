"""Code for arithmetic and comparisons."""

import ast
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

from syncpoint.rules import arithmetic, equality
from syncpoint.rules.errors import MOST_CHARACTERS
from syncpoint.rules.program import NUMBER, Program, Site, Value

BINARY: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: arithmetic.add,
    ast.Sub: arithmetic.subtract,
    ast.Mult: arithmetic.multiply,
    ast.Div: arithmetic.divide,
    ast.FloorDiv: arithmetic.floor_divide,
    ast.Mod: arithmetic.modulo,
    ast.Pow: arithmetic.power,
    ast.LShift: arithmetic.shift_left,
    ast.RShift: arithmetic.shift_right,
    ast.BitAnd: arithmetic.bit_and,
    ast.BitXor: arithmetic.bit_xor,
    ast.BitOr: arithmetic.union,
}
UNARY: dict[type[ast.unaryop], Callable[[Any], Any]] = {
    ast.USub: arithmetic.negate,
    ast.UAdd: arithmetic.number,
    ast.Invert: arithmetic.invert,
}
COMPARISONS: dict[type[ast.cmpop], str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}


def comparison(program: Program, operator: ast.cmpop, left: Value, right: Value) -> str:
    """Python's own. Only values that it finds unequal, and of two types, get a closer look."""
    plain = f"{left} {COMPARISONS[type(operator)]} {right}"
    if not isinstance(operator, ast.Eq | ast.NotEq) or any(
        side.is_literal and not equality.has_other_forms(side.literal) for side in (left, right)
    ):
        return plain
    kind = program.refer(type)
    doubt = f"{kind}({left}) is not {kind}({right})"
    if not (left.is_literal or right.is_literal):
        doubt += f" or {program.is_one_of(left, datetime)}"
    equal = f"{left} == {right} or ({doubt}) and {program.refer(equality.look_again)}({left}, {right})"
    return equal if isinstance(operator, ast.Eq) else f"not ({equal})"


def binary(program: Program, operator: ast.operator, site: Site) -> Value:
    """Python's own operator where the types make it safe, else the guarded function."""
    left, right = site.operands
    test = program.is_one_of
    guarded = f"{program.refer(BINARY[type(operator)])}({left}, {right})"
    numbers = f"{test(left, int, Decimal)} and {test(right, Decimal, int)}"
    match operator:
        case ast.Add():
            types: tuple[type, ...] = NUMBER if left.within(NUMBER) or right.within(NUMBER) else ()
            types = (str,) if left.within([str]) or right.within([str]) else types
            is_short = f"{program.length(left)} + {program.length(right)} <= {MOST_CHARACTERS}"
            texts = f"{test(left, str)} and {test(right, str)} and {is_short}"
            return program.assign(f"{left} + {right} if {numbers} or {texts} else {guarded}", site, types)
        case ast.Sub():
            return program.assign(f"{left} - {right} if {numbers} else {guarded}", site, NUMBER)
        case ast.Mult():
            # The decimal context bounds a product with a decimal in it. One of integers needs its own bound.
            with_decimal = (
                f"{test(right, Decimal)} and {test(left, int, Decimal)}"
                f" or {test(left, Decimal)} and {test(right, int)}"
            )
            small = " and ".join(f"{test(side, int)} and {side}.bit_length() < 999" for side in site.operands)
            return program.assign(
                f"{left} * {right} if {with_decimal} or {small} else {guarded}", site, NUMBER
            )
        case ast.FloorDiv() | ast.Mod():
            sign = "%" if isinstance(operator, ast.Mod) else "//"
            integers = f"{test(left, int)} and {test(right, int)} and {right}"
            return program.assign(f"{left} {sign} {right} if {integers} else {guarded}", site, NUMBER)
    return program.assign(guarded, site, () if isinstance(operator, ast.BitOr) else NUMBER)
