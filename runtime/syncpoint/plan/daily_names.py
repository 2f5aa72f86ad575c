"""Whether a file's name is the same all day, so that a second run can see that the file is there."""

import ast
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date

from syncpoint.dates.patterns import BadPattern
from syncpoint.rules import Block, CardRules, Repeat, Rule, Template
from syncpoint.rules.library import LIBRARY
from syncpoint.rules.rendering import date_pattern
from syncpoint.rules.syntax import Parsed, parse_clauses

NEW_FOR_EACH_ROW = ("uuid4", "next_number")


@dataclass(frozen=True)
class _Value:
    """What is known of a value before the run."""

    has_time: bool = False
    """It depends on the time of day, which taking only its date removes."""
    is_unique: bool = False
    text: str | None = None
    """If it is a literal."""


_RUN = _Value(has_time=True, is_unique=True)
_RUN_FIELDS = {"id": _Value(is_unique=True), "started": _Value(has_time=True)}
Scope = Mapping[str, _Value]


def is_same_all_day(naming: CardRules) -> bool:
    reader = _Reader(naming.definitions.blocks if naming.definitions else {})
    name = reader.template(naming.body, reader.with_lets(naming.let, {"run": _RUN}))
    return not (name.has_time or name.is_unique)


def _made_of(parts: Iterable[_Value]) -> _Value:
    parts = list(parts)
    return _Value(any(part.has_time for part in parts), any(part.is_unique for part in parts))


def _written(moment: _Value, pattern: _Value) -> _Value:
    """A pattern that is not known may have the time."""
    try:
        found = None if pattern.text is None else date_pattern(pattern.text)
    except BadPattern:
        found = None
    is_day = found is not None and found.has_date and not found.has_time
    return _Value(is_unique=moment.is_unique) if is_day else _made_of([moment, pattern])


@dataclass(frozen=True)
class _Reader:
    """For rules that have compiled, so no block calls itself."""

    blocks: Mapping[str, Block]

    def with_lets(self, lets: Mapping[str, Template], outer: Scope) -> Scope:
        scope = dict(outer)
        for name, template in lets.items():
            scope[name] = self.template(template, scope)
        return scope

    def template(self, template: Template, scope: Scope) -> _Value:
        match template:
            case Rule():
                return self._node(Parsed(template).tree, scope)
            case Repeat():
                items, scope = self._loops(parse_clauses(template.each)[1], scope)
                inner = self.template([template.where, template.body], self.with_lets(template.let, scope))
                return _made_of([items, inner])
            case Mapping():
                return self.template(list(template.values()), scope)
            case list():
                return _made_of(self.template(part, scope) for part in template)
        return _Value(text=template if isinstance(template, str) else None)

    def _loops(self, clauses: Iterable[ast.comprehension], outer: Scope) -> tuple[_Value, Scope]:
        """What decides which items there are, and the scope with the loops' variables."""
        scope, parts = dict(outer), []
        for clause in clauses:
            items = _made_of([self._node(clause.iter, scope)])
            scope |= {node.id: items for node in ast.walk(clause.target) if isinstance(node, ast.Name)}
            parts += [items, *(self._node(test, scope) for test in clause.ifs)]
        return _made_of(parts), scope

    def _node(self, node: ast.AST, scope: Scope) -> _Value:
        match node:
            case ast.Constant(value=str(text)):
                return _Value(text=text)
            case ast.JoinedStr(values=[only]):
                return self._node(only, scope)
            case ast.Name(id=name):
                return scope.get(name, _Value())
            case (
                ast.Attribute(value=ast.Name(id=name), attr=field)
                | ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str(field)))
            ) if scope.get(name) is _RUN:
                return _RUN_FIELDS.get(field, _Value())
            case ast.FormattedValue(value=value, format_spec=ast.AST() as spec):
                return _written(self._node(value, scope), self._node(spec, scope))
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, node, scope)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                items, scope = self._loops(node.generators, scope)
                built = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                return _made_of([items, *(self._node(part, scope) for part in built)])
        return _made_of(self._node(child, scope) for child in ast.iter_child_nodes(node))

    def _call(self, name: str, call: ast.Call, scope: Scope) -> _Value:
        given = [self._node(argument, scope) for argument in call.args]
        named = {each.arg or "": self._node(each.value, scope) for each in call.keywords}
        if block := self.blocks.get(name):
            taken = {"run": _RUN, **block.signature.bind(*given, **named).arguments}
            return self.template(block.body, self.with_lets(block.let, taken))
        whole = _made_of([*given, *named.values()])
        if name == "now" or name in NEW_FOR_EACH_ROW:
            return _made_of([whole, _Value(has_time=name == "now", is_unique=name != "now")])
        if name not in LIBRARY:
            return whole
        signature = inspect.signature(LIBRARY[name])
        try:
            arguments = signature.bind(*given, **named).arguments
        except TypeError:
            # The map has a function of its own with this name.
            return whole
        if name in ("strftime", "format"):
            return _written(*arguments.values())
        if not any(parameter.annotation is date for parameter in signature.parameters.values()):
            return whole
        # Such a parameter looks only at the date.
        others = (
            value for key, value in arguments.items() if signature.parameters[key].annotation is not date
        )
        return _Value(_made_of(others).has_time, whole.is_unique)
