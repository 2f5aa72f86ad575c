"""Rules that YAML would misread, and the line that says what the author meant."""

import re
from collections.abc import Sequence

import msgspec

_RULE_START = re.compile(r"(?:(?<![\w-])(?i:for|where): +(?=[^\s=])|(?:: |- |[\[,]) *(?==))")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_WHOLE_QUOTED = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')""")
_BLOCK_OR_ALIAS = re.compile(r"[|>][-+\d]*|\*[\w-]+")
_MAY_HOLD_SECRETS = re.compile(
    r"""(?:^|[\s{,])["']?(?:resources|state|url|headers|query|path|let"""
    r"""|[\w-]*(?:token|password|secret))["']? *:""",
    re.IGNORECASE,
)


class Mistake(msgspec.Struct, frozen=True):
    column: int
    cause: str
    corrected: str


def find_mistake(line: str, in_flow: bool = False) -> Mistake | None:
    """`in_flow` says that the line begins inside `{...}` or `[...]`."""
    first: tuple[int, str] | None = None
    corrected, done = "", 0
    for match in _RULE_START.finditer(line):
        start = match.end()
        if start < done or _is_quoted(line[done:start]):
            continue
        flow = in_flow or _opens_flow(corrected + line[done:start])
        rule = line[start : _rule_end(line, start, flow)].rstrip()
        cause = _cause(rule, flow)
        if cause and first is None:
            first = (start + 1, cause)
        corrected += line[done:start] + (_mend(rule, flow) if cause else rule)
        done = start + len(rule)
    return Mistake(*first, corrected + line[done:]) if first else None


def may_hold_secret(lines: Sequence[str], number: int) -> bool:
    """Whether this line has, or is indented under, a setting in which people put credentials."""
    depth = len(lines[number]) + 1
    for line in reversed(lines[: number + 1]):
        text = line.lstrip(" -")
        if text and not text.startswith("#") and len(line) - len(text) < depth:
            depth = len(line) - len(text)
            if _MAY_HOLD_SECRETS.search(line):
                return True
    return False


def _is_quoted(before: str) -> bool:
    return bool(re.search(r"""(?:^|[\s\[{,])["'#]""", _WHOLE_QUOTED.sub("", before)))


def _opens_flow(before: str) -> bool:
    bare = _WHOLE_QUOTED.sub("", before)
    return sum(map(bare.count, "[{")) > sum(map(bare.count, "]}"))


def _rule_end(line: str, start: int, flow: bool) -> int:
    """Where the rule ends if it is read as an expression, not as YAML."""
    depth, index = 0, start
    while index < len(line):
        char = line[index]
        if char in "\"'" and (text := re.compile(rf"{char}(?:[^{char}\\]|\\.)*{char}").match(line, index)):
            index = text.end()
            continue
        if char in _CLOSERS:
            depth += 1
        elif line.startswith(" #", index) or (flow and depth == 0 and char in ",]}"):
            break
        elif char in _CLOSERS.values():
            depth -= 1
        index += 1
    return index


def _cause(rule: str, flow: bool) -> str | None:
    if not rule or _WHOLE_QUOTED.fullmatch(rule) or _BLOCK_OR_ALIAS.fullmatch(rule):
        return None
    if rule[0] in "!*[{":
        return f'YAML does not read a leading "{rule[0]}" as part of a rule'
    if rule[0] in "\"'":
        return "YAML ends a value that starts with a quote at the closing quote"
    if ": " in rule or rule.endswith(":"):
        return 'YAML reads the ": " in this rule as the start of a mapping'
    if " #" in rule:
        return 'YAML cuts this rule at " #", which starts a comment'
    if flow and (sign := re.search(r"[,\[\]{}]", rule)):
        return f'inside {{...}} or [...], YAML cuts this rule at "{sign[0]}"'
    return None


def _mend(rule: str, flow: bool) -> str:
    if rule.startswith("!"):
        rule = "not " + rule[1:].lstrip()
        if not _cause(rule, flow):
            return rule
    return "'" + rule.replace("'", "''") + "'"
