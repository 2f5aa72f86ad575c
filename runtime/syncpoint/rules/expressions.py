"""Code for one rule. This is the allow-list: syntax with no case here is refused."""

import ast
from collections.abc import Callable, Sequence
from decimal import DecimalException
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from syncpoint.problems import Problem, did_you_mean
from syncpoint.rules import access, arithmetic, calls, faults, operators, shortcuts
from syncpoint.rules.constants import as_set, to_look_in
from syncpoint.rules.errors import MOST_CHARACTERS, RuleError, check_characters
from syncpoint.rules.library import LIBRARY
from syncpoint.rules.model import ABSENT, rejected_card, rejections_of
from syncpoint.rules.params import param
from syncpoint.rules.program import NUMBER, Explain, Program, Site, Value
from syncpoint.rules.scope import CONSTANTS, CardKind, Scope, Surroundings, Variable
from syncpoint.rules.syntax import Parsed
from syncpoint.rules.tally import Tally, holding, is_trifle, made_of, one_by_one

INVALID = Value("None")
"""Stands for an expression that has a problem, so that the search for more can go on."""

_REFUSALS: dict[type[ast.AST], str] = {
    ast.Lambda: "a lambda can only be the key of sorted(), min(), max(), unique() or group_by().",
    ast.NamedExpr: '":=" is not allowed in a rule. Name the value under let.',
    ast.Starred: '"*" cannot spread a list in a rule. Join lists with "+".',
    ast.Set: "rules have no sets. Write a list, and use unique() to drop repeats.",
    ast.SetComp: "rules have no sets. Write a list, and use unique() to drop repeats.",
}


class Translator(msgspec.Struct, frozen=True):
    """Writes the code for the expressions of one rule, in one scope."""

    shared: Surroundings
    parsed: Parsed
    scope: Scope

    @property
    def program(self) -> Program:
        return self.shared.program

    def problem(self, node: ast.expr | ast.keyword, message: str) -> Value:
        self.program.problems.append(Problem(self.parsed.place(node), message))
        return INVALID

    def site(self, node: ast.expr, *operands: Value, explain: Explain | None = None) -> Site:
        return Site(self.parsed.rule.place, self.parsed.source(node), operands, explain)

    def apply(self, function: Callable[..., Any], site: Site, types: tuple[type, ...] = ()) -> Value:
        arguments = ", ".join(map(str, site.operands))
        return self.program.assign(f"{self.program.refer(function)}({arguments})", site, types)

    def ensure(self, value: Value, kind: type, convert: Callable[[Any], Any], site: Site) -> Value:
        """The value if it has this exact type, else what `convert` makes of it."""
        if value.within([kind]):
            return value
        code = f"{value} if {self.program.is_one_of(value, kind)} else {self.program.refer(convert)}({value})"
        converted = self.program.assign(code, replace(site, operands=[value]))
        return replace(converted, text=value.text, path=value.path, is_copy=value.is_copy)

    def card_named(self, node: ast.expr, kind: CardKind) -> str | None:
        """The card's name, if the node is just a card of this kind."""
        match node:
            case ast.Call(func=ast.Name(id="rejected"), args=[card], keywords=[]) if kind == "list":
                name = None if "rejected" in self.shared.functions else self.card_named(card, "list")
                return name and rejections_of(name)
        if not isinstance(node, ast.Name) or self.names_params(node):
            return None
        name = self.scope[node.id].stands_for if node.id in self.scope else node.id
        if name and rejected_card(name):
            return name if kind == "list" else None
        return name if name and self.shared.cards.get(name) == kind else None

    def names_params(self, node: ast.expr) -> bool:
        """A variable or a card can be called "params" too, and then comes first.

        Not so a card in a block: a block must mean the same in every map that has params.
        """
        if not isinstance(node, ast.Name):
            return False
        if node.id in self.scope:
            return self.scope[node.id].is_params
        shared = self.shared
        if node.id != "params":
            return False
        if shared.definitions.params:
            return bool(self.program.callers) or "params" not in shared.cards
        return not any("params" in names for names in (shared.cards, shared.later, shared.unset_lets))

    def unopened(self, node: ast.expr) -> Value:
        """A value of which only the length matters, so that a card need not be parsed."""
        card = self.card_named(node, "list")
        return self.shared.card(card) if card else self.value(node)

    def value(self, node: ast.expr) -> Value:
        value = replace(self._translate(node), text=self.parsed.source(node))
        if self.shared.probe:
            self.shared.probe.read(self.program, node, value)
        return value

    def skip_unless(self, node: ast.expr, name: str | None) -> None:
        """Go on to the loop's next item unless this holds. With a name, a trace shows it."""
        probe, write = self.shared.probe, partial(self.unopened, node)
        test = (
            probe.step(self.program, name, self.parsed.place(node), write, True)
            if probe and name
            else write()
        )
        self.program.emit(f"if not {test}: continue")

    def _translate(self, node: ast.expr) -> Value:
        program = self.program
        if known := param(self, node):
            return known
        match node:
            case ast.Constant():
                return self._constant(node)
            case ast.Name():
                return self._name(node)
            case ast.Attribute():
                return self._part(node, program.literal(self.parsed.field(node)))
            case ast.Subscript(slice=ast.Slice(lower=lower, upper=upper, step=step)):
                parts = [node.value, lower, upper, step]
                values = [self.value(part) if part else program.literal(None) for part in parts]
                return shortcuts.sliced(program, self.site(node, *values))
            case ast.Subscript():
                return self._part(node, self.value(node.slice))
            case ast.BinOp() if type(node.op) in operators.BINARY:
                site = self.site(node, self.value(node.left), self.value(node.right))
                outcome = operators.binary(program, node.op, site)
                may_join = isinstance(node.op, ast.Add) and not outcome.types
                return made_of(outcome, site.operands) if may_join else outcome
            case ast.UnaryOp(op=ast.Not()):
                return program.assign(f"not {self.unopened(node.operand)}", types=(bool,))
            case ast.UnaryOp():
                operand = self.value(node.operand)
                if isinstance(node.op, ast.USub) and operand.is_literal and operand.within(NUMBER):
                    return program.literal(arithmetic.negate(operand.literal))
                return self.apply(operators.UNARY[type(node.op)], self.site(node, operand), NUMBER)
            case ast.BoolOp():
                return self._shortcut(node)
            case ast.Compare():
                return self._compare(node)
            case ast.IfExp():
                result = program.variable()
                with program.block(f"if {self.unopened(node.test)}:"):
                    program.emit(f"{result} = {(one := self.value(node.body))}")
                with program.block("else:"):
                    program.emit(f"{result} = {(other := self.value(node.orelse))}")
                return Value(result, types=one.types if one.types == other.types else ())
            case ast.List() | ast.Tuple():
                return self._list(node.elts)
            case ast.Dict():
                return self._mapping(node)
            case ast.ListComp() | ast.GeneratorExp():
                items, tally = program.assign("[]", types=(list,)), Tally(self.shared, self.site(node))
                with program.nesting():
                    item = self.loops(node.generators, tally.loops)[0].value(node.elt)
                    tally.add(item)
                    program.emit(f"{items}.append({item})")
                return tally.filled(items)
            case ast.DictComp():
                mapping, tally = program.assign("{}", types=(dict,)), Tally(self.shared, self.site(node))
                with program.nesting():
                    inner, _ = self.loops(node.generators, tally.loops)
                    key, item = inner._key(node, node.key), inner.value(node.value)
                    tally.add(key, item)
                    program.emit(f"{mapping}[{key}] = {item}")
                return tally.filled(mapping)
            case ast.JoinedStr():
                return self._text(node)
            case ast.Call():
                return calls.call(self, node)
        return self.problem(
            node, _REFUSALS.get(type(node), f"{self.parsed.source(node)} is not allowed in a rule.")
        )

    def _constant(self, node: ast.Constant) -> Value:
        value: Any = node.value
        if value is ... or isinstance(value, complex):
            return self.problem(node, f"{self.parsed.source(node)} is not allowed in a rule.")
        try:
            if isinstance(value, float):
                value = self.parsed.decimal(node)
                arithmetic.number(value)
                value = arithmetic.plain(value)
            elif type(value) is int:
                arithmetic.number(value)
        except (RuleError, DecimalException):
            return self.problem(node, f"{arithmetic.TOO_LONG}.")
        return self.program.literal(value)

    def _name(self, node: ast.Name) -> Value:
        name, shared = node.id, self.shared
        variable = self.scope.get(name)
        if variable and variable.stands_for:
            name = variable.stands_for
        elif variable:
            shared.used.append(variable)
            if variable.card:
                shared.parses.add(variable.card)
            return variable.value
        if shared.cards.get(name) == "lookup":
            ways = f"{name}[key], get({name}, key), has({name}, key) or key in {name}"
            why = "has lookup_by, many or several key columns"
            return self.problem(node, f'"{name}" {why}, so it is read one key at a time: {ways}.')
        if name in shared.cards or rejected_card(name):
            shared.parses.add(name)
            return shared.card(name)
        if name in CONSTANTS:
            return self.program.literal(CONSTANTS[name])
        if name == "run":
            return self.program.assign("context.run", self.site(node))
        if name in shared.unset_lets:
            return self.problem(
                node, f'"{name}" is not set yet. A let can be used by later lets, not by for.'
            )
        if name in shared.later:
            return self.problem(
                node, f'the output "{name}" is not built yet. A card reads only earlier cards.'
            )
        given = ["run", "params"] if shared.definitions.params else ["run"]
        hint = did_you_mean(name, [*self.scope, *shared.cards, *CONSTANTS, *given])
        if name in shared.functions or name in LIBRARY or name in shared.definitions.blocks:
            advice = hint or f' As a key, write "lambda x: {name}(x)".'
            return self.problem(
                node, f'"{name}" is a function, so it can only be called: {name}(...).{advice}'
            )
        known = ", ".join([*self.scope, *shared.cards, *given])
        if self.program.callers and not hint:
            hint = (
                f' A block does not see the variables of its caller: add it to "takes". Names here: {known}.'
            )
        return self.problem(
            node, f'unknown name "{name}".{hint or f" Names here: {known}. Text needs quotes."}'
        )

    def look_up(self, node: ast.expr, card: str, key: Value) -> Value:
        """A row of a lookup card, or ABSENT."""
        self.shared.parses.add(card)
        return self.apply(access.look_up, self.site(node, self.shared.card(card), key))

    def _part(self, node: ast.Attribute | ast.Subscript, key: Value) -> Value:
        program = self.program
        if card := self.card_named(node.value, "lookup"):
            row = self.look_up(node, card, key)
            site = self.site(node, self.shared.card(card), key, explain=faults.missing_key)
            with program.block(f"if {row} is {program.refer(ABSENT)}:"):
                program.emit(f"{row} = {program.refer(access.no_rows)}({self.shared.card(card)})", site)
            return row
        if isinstance(node.value, ast.Call) and key.is_literal and key.literal != "source":
            container = replace(
                calls.call(self, node.value, key.literal), text=self.parsed.source(node.value)
            )
        else:
            container = to_look_in(self.shared, self.value(node.value))
        if isinstance(node, ast.Attribute) and (card := self.card_named(node.value, "list")):
            ways = f'Go through it with "for: item in {card}", or take one: {card}[0].{key.literal}.'
            return self.problem(
                node, f'"{card}" is a list of messages, so it has no field "{key.literal}". {ways}'
            )
        explain = faults.missing_key if self.card_named(node.value, "index") else faults.missing_part
        part = program.assign(f"{container}[{key}]", self.site(node, container, key, explain=explain))
        return replace(part, path=container.path_by(key))

    def _shortcut(self, node: ast.BoolOp) -> Value:
        values = [self.value(node.values[0])]
        result = self.program.assign(values[0].code)
        for operand in node.values[1:]:
            with self.program.block(f"if {result}:" if isinstance(node.op, ast.And) else f"if not {result}:"):
                values.append(self.value(operand))
                self.program.emit(f"{result} = {values[-1]}")
        types = (bool,) if all(value.within([bool]) for value in values) else ()
        is_part = not values[0].is_copy and all(map(is_trifle, values[1:]))
        return replace(result, types=types, path=values[0].path if is_part else ())

    def _compare(self, node: ast.Compare) -> Value:
        program, left = self.program, self.value(node.left)
        result = Value(program.variable(), types=(bool,))
        with program.nesting():
            for position, (operator, operand) in enumerate(zip(node.ops, node.comparators, strict=True)):
                if position:
                    program.open(f"if {result}:")
                searches = isinstance(operator, ast.In | ast.NotIn)
                if (
                    searches
                    and position == len(node.ops) - 1
                    and (card := self.card_named(operand, "lookup"))
                ):
                    sign = "is not" if isinstance(operator, ast.In) else "is"
                    program.emit(
                        f"{result} = {self.look_up(node, card, left)} {sign} {program.refer(ABSENT)}"
                    )
                    break
                right = (
                    self._list(operand.elts)
                    if searches and isinstance(operand, ast.Set)
                    else self.value(operand)
                )
                if isinstance(operator, ast.Is | ast.IsNot) and not (
                    right.code == INVALID.code or (right.is_literal and right.within([bool, type(None)]))
                ):
                    self.problem(operand, '"is" goes only with null, true and false. Write "==" or "!=".')
                texts = as_set(self.shared, right) if searches else None
                other = to_look_in(self.shared, right) if searches else right
                explain = faults.not_searchable if searches else faults.not_comparable
                code = operators.comparison(program, operator, left, other)
                if texts:
                    quick = operators.comparison(program, operator, left, Value(texts))
                    code = f"{quick} if {program.is_one_of(left, str)} else {code}"
                program.emit(f"{result} = {code}", self.site(node, left, other, explain=explain))
                left = right
        return result

    def _list(self, nodes: Sequence[ast.expr]) -> Value:
        items = one_by_one(self.shared, self.parsed.rule.place, map(self.value, nodes))
        return holding(self.program.assign(f"[{', '.join(map(str, items))}]", types=(list,)), items)

    def _key(self, mapping: ast.expr, node: ast.expr) -> Value:
        return self.ensure(self.value(node), str, access.as_key, self.site(mapping))

    def _mapping(self, node: ast.Dict) -> Value:
        keys: list[Value] = []
        entries: list[str] = []

        def entry(key: ast.expr | None, part: ast.expr) -> Value:
            if key:
                keys.append(self._key(node, key))
                value = self.value(part)
            else:
                value = self.ensure(self.value(part), dict, access.as_mapping, self.site(node))
            entries.append(f"{keys[-1]}: {value}" if key else f"**{value}")
            return value

        values = one_by_one(self.shared, self.parsed.rule.place, map(entry, node.keys, node.values))
        return holding(self.program.assign(f"{{{', '.join(entries)}}}", types=(dict,)), values, keys)

    def _text(self, node: ast.JoinedStr) -> Value:
        program, pieces = self.program, []
        for part in node.values:
            if not isinstance(part, ast.FormattedValue):
                pieces.append(self.value(part))
                continue
            if part.conversion not in (-1, ord("s")):
                self.problem(part.value, 'an f-string in a rule takes no "!r", "!a" or "=". Try to_json().')
            value = self.value(part.value)
            site = Site(self.parsed.rule.place, "the f-string", [value])
            if not part.format_spec or part.conversion != -1:
                value = value if value.within([str]) else shortcuts.text_of(program, site)
            if part.format_spec:
                spec = self.value(part.format_spec)
                value = shortcuts.in_format(program, replace(site, operands=[value, spec]))
            pieces.append(value)
        if all(piece.is_literal for piece in pieces):
            return program.literal("".join(piece.literal for piece in pieces))
        size = " + ".join(f"{program.refer(len)}({piece})" for piece in pieces if not piece.is_literal)
        site = Site(self.parsed.rule.place, "the f-string")
        program.emit(f"if {size} > {MOST_CHARACTERS}: {program.refer(check_characters)}({size})", site)
        code = " ".join(repr(piece.literal) if piece.is_literal else f"f'{{{piece}}}'" for piece in pieces)
        return program.assign(code, site, (str,))

    def items(self, node: ast.expr) -> Value:
        """The list that a `for` clause goes through."""
        if self.names_params(node) and not self.shared.definitions.params:
            self.problem(node, 'there is no card "params", and the map has no params to go through.')
        return self.ensure(self.unopened(node), list, access.as_list, Site(self.parsed.rule.place, "for"))

    def loops(
        self, clauses: Sequence[ast.comprehension], names: list[str] | None = None
    ) -> tuple["Translator", Variable]:
        """Open a loop for each of one or more clauses. Returns the scope inside, and the innermost item.

        The loops' variables are added to `names`.
        """
        inner = self
        for clause in clauses:
            items, name = inner.items(clause.iter), self.program.variable()
            loop = self.program.open(f"for {name} in {items}:")
            if names is not None:
                names.append(name)
            inner, item = inner.enter(clause, name, items, self.shared.counter(loop, name, items))
        return inner, item

    def enter(
        self, clause: ast.comprehension, name: str, items: Value, position: Callable[[], str]
    ) -> tuple["Translator", Variable]:
        """Bind a clause's names to the loop variable `name`, and skip the items that its `if` turns down."""
        if clause.is_async:
            self.problem(clause.target, '"async" is not allowed in a rule.')
        value = Value(name, self.parsed.source(clause.target), path=items.path_to(name))
        item = Variable(value, self.card_named(clause.iter, "list"), position)
        is_shown = self.shared.probe and self.shared.probe.item(self.program, self.parsed, clause, value)
        inner = self._bind(clause.target, item)
        for condition in clause.ifs:
            inner.skip_unless(condition, "if" if is_shown else None)
        return inner, item

    def with_name(self, name: str, variable: Variable) -> "Translator":
        return replace(self, scope={**self.scope, name: variable})

    def _bind(self, target: ast.expr, item: Variable) -> "Translator":
        if isinstance(target, ast.Name) and target.id not in CONSTANTS:
            return self.with_name(target.id, item)
        if not isinstance(target, ast.Tuple | ast.List) or not target.elts:
            self.problem(target, f"{self.parsed.source(target)} cannot be the name of an item.")
            return self
        if item.card:
            self.shared.parses.add(item.card)
        names = [self.program.variable() for _ in target.elts]
        site = Site(self.parsed.rule.place, f"for {self.parsed.source(target)}")
        program, whole = self.program, item.value
        fits = f"{program.is_one_of(whole, list)} and {program.refer(len)}({whole}) == {len(names)}"
        checked = f"{program.refer(access.unpack)}({whole}, {len(names)})"
        program.emit(f"{', '.join(names)}, = {whole} if {fits} else {checked}", site)
        inner = self
        for part, name in zip(target.elts, names, strict=True):
            inner = inner._bind(part, Variable(Value(name, path=item.value.path_to(name))))
        return inner
