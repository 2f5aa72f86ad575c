"""A guess at the keys that a card will look up, so that one query can fetch them all.

The guess is the card's own function with the unknowable taken out. Whatever depends on a table or on one of
the author's functions is dropped, both branches run where a condition is unknown, and each look-up in the
table only notes its key.
"""

import ast
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from decimal import localcontext
from typing import Any

from syncpoint.rules.access import table_key
from syncpoint.rules.arithmetic import EXACT
from syncpoint.rules.model import Context, Interrupt
from syncpoint.rules.scope import Surroundings
from syncpoint.rules.sizes import Budget


def key_guesser(
    shared: Surroundings,
    table: str,
    tables: Iterable[str],
    budget: Callable[[Mapping[str, Any], Context], Budget],
) -> Callable[[Mapping[str, Any], Context], list[Any]]:
    """`table` and `tables` are the function's variables for this lookup card and for all of them."""
    tree = ast.parse(shared.program.source())
    function = tree.body[0]
    assert isinstance(function, ast.FunctionDef)
    function.args.args += map(ast.arg, ("note", "plain", "table_key"))
    function.body = _Pruner(table, {*tables, *shared.effects}, shared.counters).prune(function.body[:-1])
    visit = shared.program.define(ast.fix_missing_locations(tree))

    def guess(cards: Mapping[str, Any], context: Context) -> list[Any]:
        keys: dict[Any, None] = {}
        # The build meets the same trouble, and reports it.
        with localcontext(EXACT), suppress(Exception, Interrupt):
            visit(cards, context, None, budget(cards, context), keys.setdefault, (str, int), table_key)
        keys.pop(None, None)
        return list(keys)

    return guess


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _written(statement: ast.AST) -> set[str]:
    match statement:
        case ast.Assign(targets=[ast.Subscript(value=target)]) | ast.Assign(targets=[target]):
            return _names(target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=target))):
            return _names(target)
        case ast.AugAssign():
            return _names(statement.target)
    return set()


class _Pruner:
    def __init__(self, table: str, unknown: set[str], counters: Collection[str]) -> None:
        self.table = table
        self.unknown = unknown
        self.counters = counters

    def prune(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [kept for statement in statements for kept in self._keep(statement)] or [ast.Pass()]

    def _keep(self, statement: ast.stmt) -> list[ast.stmt]:
        match statement:
            case ast.Try():
                statement.body = self.prune(statement.body)
                statement.handlers[0].body = [ast.Pass()]
            case ast.For() if _names(statement.iter) & self.unknown:
                written = set[str]().union(*map(_written, ast.walk(statement)))
                self.unknown |= written.difference(self.counters)
                return []
            case ast.For():
                statement.body = self.prune(statement.body)
            case ast.If() if _names(statement.test) & self.unknown:
                branches = [*statement.body, *statement.orelse]
                written = set[str]().union(*map(_written, ast.walk(statement)))
                kept = self.prune(
                    [s for s in branches if not isinstance(s, ast.Continue | ast.Break | ast.Raise)]
                )
                self.unknown |= written.difference(self.counters)
                return kept
            case ast.If():
                statement.body = self.prune(statement.body)
                statement.orelse = self.prune(statement.orelse)
            case ast.Assign(value=ast.Call(args=[ast.Name(id=self.table), key])):
                self.unknown |= _written(statement)
                if _names(key) & self.unknown:
                    return []
                # Most keys need no call of ours.
                code = ast.unparse(key)
                is_plain = f"({code}).__class__ in plain"
                return ast.parse(f"note({code} if {is_plain} else table_key({code}))").body
            case _ if _names(statement) & self.unknown:
                # A counter goes on with what is known, so that the limits hold for the guess too.
                self.unknown |= _written(statement).difference(self.counters)
                return []
        return [statement]
