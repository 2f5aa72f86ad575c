"""One function for a whole card: a loop over the burst, with a `try` around each row."""

import ast
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from decimal import localcontext
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from syncpoint.problems import MapError, Place, Problem
from syncpoint.rules.access import as_mapping
from syncpoint.rules.arithmetic import EXACT
from syncpoint.rules.bindings import reads_bindings
from syncpoint.rules.constants import drop_unused
from syncpoint.rules.definitions import Block, Definitions
from syncpoint.rules.errors import MESSAGE_SIZE, TooLarge
from syncpoint.rules.expressions import INVALID, Translator
from syncpoint.rules.faults import diagnose
from syncpoint.rules.model import (
    ABSENT,
    Built,
    CardRules,
    CompiledCard,
    Context,
    Drain,
    Repeat,
    Rule,
    Template,
)
from syncpoint.rules.prefetch import key_guesser
from syncpoint.rules.probe import Probe, Watched
from syncpoint.rules.program import Line, Look, Program, Site, Value
from syncpoint.rules.scope import DRAW, CardKind, Scope, Surroundings, Variable, is_name
from syncpoint.rules.secrecy import Secrecy
from syncpoint.rules.shapes import shapes_of
from syncpoint.rules.sizes import MESSAGE, Budget
from syncpoint.rules.syntax import TOO_DEEP, Parsed, parse_clauses
from syncpoint.rules.tally import Tally, holding, one_by_one, weigh_message

DRAINED_AT = 200


def compile_card(
    rules: CardRules,
    cards: Mapping[str, CardKind],
    functions: Mapping[str, Callable[..., Any]],
    later: Collection[str] = (),
    binds: bool = False,
    probe: Probe | None = None,
) -> CompiledCard:
    """Raises MapError with every problem. `later` names this output and those after it."""
    program = Program()
    shared = Surroundings(program, cards, functions, later, rules.definitions or Definitions())
    shared.probe = probe
    writer = _CardWriter(shared, rules, binds)

    def budget(data: Mapping[str, Any], context: Context) -> Budget:
        return Budget(rules, writer.driver, data, context)

    try:
        with localcontext(EXACT):
            writer.write()
        if program.problems:
            raise MapError(program.problems)
        drop_unused(program)
        explain = partial(diagnose, program.lines, rules.place, Secrecy(program))
        function = program.define(program.source(), diagnose=explain)
        tables = {name: code for name, code in shared.reads.items() if cards.get(name) == "lookup"}
        lookups = {name: key_guesser(shared, code, tables.values(), budget) for name, code in tables.items()}
    except (SyntaxError, RecursionError, MemoryError) as error:
        # Python's own limits: 20 loops inside each other, and 100 levels of indentation.
        before = program.lines[: getattr(error, "lineno", 0)]
        place = next((line.site.place for line in reversed(before) if line.site), rules.place)
        raise MapError([*program.problems, Problem(place, TOO_DEEP)]) from error

    def build(data: Mapping[str, Any], context: Context, drain: Drain | None = None) -> Built:
        outer = MESSAGE_SIZE.set(rules.limits.message_size)
        try:
            with localcontext(EXACT):
                built: Built = function(data, context, drain, budget(data, context))
        finally:
            MESSAGE_SIZE.reset(outer)
        return built

    to = rules.extras.get("to")
    return CompiledCard(
        build=build,
        driver=writer.driver,
        one_per_row=writer.one_per_row,
        can_drain=(isinstance(rules.body, Mapping) or rules.set is not None or writer.block_builds_mapping)
        and not shared.calls_own_functions,
        only_loops=(only_loops := _only_loops_over(program, shared.reads.get(writer.driver or ""))),
        streams=only_loops and not (shared.uses_source or shared.finds_items),
        shapes=partial(shapes_of, shared.reads, writer.body),
        reads=frozenset(shared.reads),
        parses=frozenset(shared.parses),
        uses_source=shared.uses_source,
        counters=frozenset(
            str(name.value) if isinstance(name, ast.Constant) else f"{_prefix(name, functions) or ''}*"
            for name in shared.counter_names
        ),
        uses_bindings=writer.uses_bindings,
        binding_build=cache(lambda: compile_card(rules, cards, functions, later, binds=True).build),
        rules=rules,
        probed=lambda watched, probe: (
            compile_card(watched, cards, functions, later, binds=True, probe=probe).build
        ),
        to_prefix=(_prefix(Parsed(to).tree, functions) or "") if isinstance(to, Rule) else None,
        lookups=lookups,
    )


def _only_loops_over(program: Program, card: str | None) -> bool:
    uses = [line.code for line in program.lines if re.search(rf"\b{card}\b", line.code)]
    return uses[1:] == [f"items = {card}"]


def _prefix(node: ast.expr, functions: Collection[str]) -> str | None:
    """The text that every result starts with; None if there is never a result."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first, op=ast.Add()):
            return _prefix(first, functions)
        case ast.IfExp():
            branches = [_prefix(branch, functions) for branch in (node.body, node.orelse)]
            starts = [start for start in branches if start is not None]
            return os.path.commonprefix(starts) if starts else None  # noqa: RUF071 (these are not paths)
        case ast.Call(func=ast.Name(id="reject" | "fail" as name)) if name not in functions:
            return None
    return ""


class _CardWriter:
    def __init__(self, shared: Surroundings, rules: CardRules, binds: bool) -> None:
        self.shared = shared
        self.program = shared.program
        self.rules = rules
        self.driver: str | None = None
        self.one_per_row = False
        self.body: list[Line] = []
        self.extras = {name: self.program.variable() for name in rules.extras}
        self.results = ["rows", "values", *self.extras.values(), *["bindings"] * binds]
        self.binds, self.uses_bindings = binds, False
        shared.effects.update(self.results)
        shared.write_block = self._block
        self.block_builds_mapping = False
        self.loops = shared.loops

    def write(self) -> None:
        program, rules = self.program, self.rules
        with program.aside() as body:
            if rules.each:
                self._rows(rules.each)
            else:
                with program.block("try:"), program.block("for _ in (0,):"):
                    self._message({}, None)
                self._catch("None")
        program.lines.append(Line(0, "def build(cards, context, drain, budget):"))
        for name, variable in self.shared.reads.items():
            program.emit(f"{variable} = cards[{name!r}]")
        for variable in ("items", "faults", *self.results):
            program.emit(f"{variable} = []")
        program.emit("ranged = unreported = 0")
        program.emit("row = None")
        if self.shared.counter_names:
            program.emit(f"{DRAW} = context.next_number")
        program.emit(f"least = {MESSAGE}")
        program.emit("weigh, room, light = budget.weigh, budget.room, budget.light")
        program.lines += body
        self.body = body
        extras = ", ".join(f"{name!r}: {variable}" for name, variable in self.extras.items())
        bindings = "bindings" if self.binds else "None"
        program.emit(f"return {program.refer(Built)}(items, rows, values, {{{extras}}}, faults, {bindings})")

    def _catch(self, row: str) -> None:
        program = self.program
        with program.block(f"except {program.refer(Exception)} as error:"):
            program.emit(f"faults.append(diagnose(error, {row}, {program.refer(locals)}()))")
            if row != "None":
                program.emit("if faults[-1].fails_run: break")
                # Nothing that is built will be used now, and the next row may be as large.
                with program.block(f"if {program.refer(type)}(error) is {program.refer(TooLarge)}:"):
                    program.emit(f"drain = {program.refer(list.clear)}")
                    program.emit("; ".join(f"drain({variable})" for variable in self.results))
                    # The frame keeps the copy of its variables that `diagnose` was given.
                    program.emit(f"{program.refer(locals)}().clear()")

    def _clauses(self, each: Rule, scope: Scope) -> tuple[Translator, list[ast.comprehension]]:
        try:
            parsed, clauses = parse_clauses(each)
        except MapError as error:
            self.program.problems += error.problems
            # So that the rules under it can still be checked, take each of its words for a variable.
            words = set(re.findall(r"\w+", each.text)) - set(self.shared.cards)
            scope = {**scope, **{word: Variable(INVALID) for word in words}}
            parsed, clauses = parse_clauses(Rule("_ in []", each.place))
        return self._translator(parsed, scope), clauses

    def _translator(self, parsed: Parsed, scope: Scope) -> Translator:
        if reads_bindings(parsed.tree):
            self.uses_bindings = self.shared.uses_source = True
        return Translator(self.shared, parsed, scope)

    def _rows(self, each: Rule) -> None:
        program = self.program
        self.shared.unset_lets |= set(self.rules.let)
        rule, (first, *others) = self._clauses(each, {})
        self.driver = rule.card_named(first.iter, "list") or rule.card_named(first.iter, "index")
        self.one_per_row = not others
        with program.block("try:"):
            items = rule.items(first.iter)
            program.emit(f"items = {items}")
        self._catch("None")
        name = program.variable()
        self.loops.append(name)
        with program.block(f"for row, {name} in {program.refer(enumerate)}(items):"):
            program.emit(f"if drain and {program.refer(len)}(values) >= {DRAINED_AT}: drain(values)")
            with program.aside() as row, program.block("try:"):
                rule, item = rule.enter(first, name, items, lambda: "row")
                if others:
                    program.emit(f"unreported, least = 0, {MESSAGE}")
                    rule, item = rule.loops(others, self.loops)
                    if item.card and self.rules.body is ABSENT:
                        # `rows` leads back to the first clause's message only, so this one goes as data.
                        self.shared.parses.add(item.card)
                self._message(rule.scope, item)
                program.emit("rows.append(row)")
            if self.shared.uses_range:
                program.emit("ranged = 0")
            program.lines += row
            self._catch("row")

    def _message(self, scope: Scope, item: Variable | None) -> None:
        program, rules = self.program, self.rules
        variables = ", ".join(f"{name!r}: {variable.value}" for name, variable in scope.items())
        scope = self._filter(rules.let, rules.where, scope)
        if rules.body is not ABSENT:
            if rules.set is not None:
                self._problem(rules.place, f'output "{rules.name}" has both body and set. Keep one.')
            value = self._template(rules.body, scope)
            self.block_builds_mapping = bool(
                self.shared.written_size and value.contents and value.within([dict])
            )
        elif not item:
            advice = 'Add a body, or name the item, as in "for: order in orders".'
            value = self._problem(rules.place, f'output "{rules.name}" has no item to pass on. {advice}')
        elif rules.set is not None:
            value = self._with_fields(item, rules.set, scope)
        else:
            value = item.value
        extras = {name: self._template(template, scope) for name, template in rules.extras.items()}
        self._charge([value, *extras.values()])
        adding = program.emit(f"values.append({value})")
        if rules.body is ABSENT and rules.set is None:
            adding.look = Look(value.code, "message")
        if self.binds:
            program.emit(f"bindings.append(({item.value if item else None}, {{{variables}}}))")
        for name, extra in extras.items():
            program.emit(f"{self.extras[name]}.append({extra})")

    def _charge(self, parts: list[Value]) -> None:
        """Hold a message to `message_size`, and all that come from one input message to `held_size`."""
        program, fans_out = self.program, len(self.loops) > 1
        site = Site(self.rules.place, f'output "{self.rules.name}"')
        known, counter = weigh_message(self.shared, parts, self.loops)
        if counter:
            arguments = ", ".join(map(str, parts))
            program.emit(f"if {counter} > light: budget.check_message({counter}, {arguments})", site)
        # A driver's items may be decoded on demand, and the budget knows them by their row.
        row = "row, None" if self.driver else "row, items[row]"
        if fans_out:
            program.emit(f"unreported += least + {known}")
            if counter:
                program.emit(f"unreported += {counter}")
            program.emit(
                f"if unreported > light: least, unreported = budget.spend(unreported, {row}), 0", site
            )
        elif self.loops and counter:
            program.emit(f"if {counter} > light: budget.spend({counter}, {row})", site)

    def _with_fields(self, item: Variable, fields: Mapping[str, Template], scope: Scope) -> Value:
        program = self.program
        if item.card:
            self.shared.parses.add(item.card)
        site = Site(self.rules.each.place if self.rules.each else self.rules.place, "set", [item.value])
        is_mapping = program.is_one_of(item.value, dict)
        original = program.assign(
            f"{item.value} if {is_mapping} else {program.refer(as_mapping)}({item.value})", site
        )
        return self._mapping(fields, scope, replace(original, path=item.value.path))

    def _filter(self, lets: Mapping[str, Template], where: Rule | None, scope: Scope) -> Scope:
        """Write the lets that `where` needs, then `where`, then the other lets."""
        program, used = self.program, self.shared.used
        steps: list[tuple[Variable, list[Line], list[Variable]]] = []
        self.shared.unset_lets |= set(lets)
        for name, template in lets.items():
            if not is_name(name):
                place = template.place if isinstance(template, Rule) else self.rules.place
                self._problem(
                    place, f'"{name}" cannot name a let. Use letters, digits and "_", and no keyword.'
                )
            start = len(used)
            with program.aside() as lines:
                value = self._template(template, scope)
                # Never a literal: each use would copy it into the source, where f-strings could double it.
                if value.is_literal:
                    value = replace(program.assign(value.code, types=value.types), is_fixed=True)
                variable = Variable(value)
            steps.append((variable, lines, used[start:]))
            scope = {**scope, name: variable}
        self.shared.unset_lets -= set(lets)
        start = len(used)
        with program.aside() as test:
            if where and (rule := self._rule(where, scope, marked=False)):
                rule.skip_unless(rule.parsed.tree, "where")
        needed = set(used[start:])
        for variable, _, uses in reversed(steps):
            if variable in needed:
                needed.update(uses)
        program.lines += [line for variable, lines, _ in steps if variable in needed for line in lines]
        program.lines += test
        program.lines += [line for variable, lines, _ in steps if variable not in needed for line in lines]
        return scope

    def _block(self, block: Block, scope: Scope) -> Value:
        probe = self.shared.probe
        taken = {name: each.value for name, each in scope.items() if not (each.stands_for or each.is_params)}
        with probe.in_block(self.program, block, taken) if probe else nullcontext():
            return self._template(block.body, self._filter(block.let, None, scope))

    def _problem(self, place: Place, message: str) -> Value:
        self.program.problems.append(Problem(place, message))
        return INVALID

    def _rule(self, rule: Rule, scope: Scope, marked: bool = True) -> Translator | None:
        try:
            return self._translator(Parsed(rule, marked=marked), scope)
        except MapError as error:
            self.program.problems += error.problems
            return None

    def _parts(self, templates: Iterable[Template], scope: Scope) -> list[Value]:
        return one_by_one(self.shared, self.rules.place, (self._template(part, scope) for part in templates))

    def _mapping(self, fields: Mapping[str, Template], scope: Scope, *originals: Value) -> Value:
        keys, values = list(map(self.program.literal, fields)), self._parts(fields.values(), scope)
        entries = [f"**{original}" for original in originals]
        entries += [f"{key}: {value}" for key, value in zip(keys, values, strict=True)]
        mapping = self.program.assign(f"{{{', '.join(entries)}}}", types=(dict,))
        return holding(mapping, [*originals, *values], keys)

    def _template(self, template: Template, scope: Scope) -> Value:
        program = self.program
        match template:
            case Rule():
                rule = self._rule(template, scope)
                return rule.value(rule.parsed.tree) if rule else INVALID
            case Watched() if probe := self.shared.probe:
                write = partial(self._template, template.template, scope)
                return probe.step(program, template.name, template.place, write)
            case Repeat():
                return self._repeat(template, scope)
            case Mapping():
                return self._mapping(template, scope)
            case list():
                parts = self._parts(template, scope)
                return holding(program.assign(f"[{', '.join(map(str, parts))}]", types=(list,)), parts)
        return program.literal(template)

    def _repeat(self, repeat: Repeat, scope: Scope) -> Value:
        rule, clauses = self._clauses(repeat.each, scope)
        items = self.program.assign("[]", types=(list,))
        tally = Tally(self.shared, Site(repeat.each.place, "for"))
        with self.program.nesting(), self.shared.probe.inside() if self.shared.probe else nullcontext():
            inner = self._filter(repeat.let, repeat.where, rule.loops(clauses, tally.loops)[0].scope)
            item = self._template(repeat.body, inner)
            tally.add(item)
            self.program.emit(f"{items}.append({item})")
        return tally.filled(items)
