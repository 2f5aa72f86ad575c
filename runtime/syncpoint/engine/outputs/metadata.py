"""Ids, keys, headers and properties, as rules see them and as rules set them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from operator import attrgetter
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from syncpoint.adapter import QUERY, Format, Message, Properties, Repeated
from syncpoint.adapter.columns import MessageColumns, column, distinct, has_any, stated, with_columns
from syncpoint.adapter.tables import DELETE
from syncpoint.engine.inputs.file_names import FILE, ZIP_ENTRY
from syncpoint.engine.inputs.queries import parameters_of
from syncpoint.formats.schema_registry.keys import key_text
from syncpoint.plan.envelope_values import BadEnvelope as BadEnvelope
from syncpoint.plan.envelope_values import property_value, text_value

_MAX_HEADER_DEPTH = 20
_KEY = Format.KEY_VALUE
_EXACT = frozenset({str, bytes, int, bool, type(None)})
"""The types of header values that need no conversion, for rules or from them."""
_OF_A_REQUEST = frozenset({"key", "method", "path", "query", "delete_when"})
_TRACE = ("traceparent", "tracestate")


def describe(message: Message, attempt: int, file: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The value of `meta(...)`. `file` has the headers that name its file, if it comes straight from one."""
    named, meta = file or message.headers or {}, {name: part(message) for name, part in OWN_PARTS.items()}
    return meta | {
        "attempt": attempt,
        "redelivered": message.redelivered,
        "position": position_of(message),
        "file": named.get(FILE),
        "zip_entry": named.get(ZIP_ENTRY),
        "query": parameters_of(named[QUERY]) if QUERY in named else {},
    }


def _shown_headers(message: Message) -> dict[str, Any]:
    headers = dict(message.headers or ())
    return headers if _EXACT.issuperset(map(type, headers.values())) else _without_floats(headers)


def _shown_properties(message: Message) -> dict[str, Any]:
    properties: dict[str, Any] = dict(message.properties or ())
    if "expiry" in properties:
        properties["expiry"] = Decimal(properties["expiry"]) / 1000
    return properties


OWN_PARTS: dict[str, Callable[[Message], Any]] = {
    "id": attrgetter("id"),
    "key": lambda message: message.request.get(_KEY, message.key) if message.request else message.key,
    "headers": _shown_headers,
    "correlation_id": lambda message: (message.properties or {}).get("correlation_id"),
    "properties": _shown_properties,
}
"""The parts of `meta(...)` that depend on the message alone."""


def position_of(message: Message) -> Any:
    """As people and rules see it."""
    return asdict(message.position) if isinstance(message.position, Struct) else message.position


def _without_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: v if type(v) in _EXACT else _without_floats(v) for name, v in value.items()}
    if isinstance(value, list):
        return (Repeated if isinstance(value, Repeated) else list)(map(_without_floats, value))
    if isinstance(value, float):
        return Decimal(repr(float(value)))
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value


def inherited(messages: Sequence[Message]) -> MessageColumns:
    """What follows each item into a message that is built from it."""
    requests = stated(messages, "request")
    return MessageColumns(
        len(messages),
        body=[b""] * len(messages),
        position=stated(messages, "position"),
        key=stated(messages, "key"),
        headers=stated(messages, "headers"),
        properties=correlations(messages),
        request=list(map(_key_value, requests)) if requests and any(requests) else None,
    )


def correlations(messages: Sequence[Message]) -> list[Properties | None] | None:
    """Of their properties, only the correlation id. None if no message has one."""
    properties = stated(messages, "properties") or ()
    if "correlation_id" not in set().union(*distinct(properties)):
        return None
    found = [own.get("correlation_id") if own else None for own in properties]
    return [None if each is None else {"correlation_id": each} for each in found]


def _key_value(request: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return {_KEY: request[_KEY]} if request and _KEY in request else None


def for_service(message: Message) -> Message:
    """A partner's server is not shown an internal message's parts, only the trace that it belongs to."""
    request = None if _key_value(message.request) else message.request
    return replace(message, key=None, request=request, headers=trace_of([message]), properties=None)


def trace_of(messages: Iterable[Message]) -> dict[str, Any] | None:
    """The W3C trace context of the first message that has one."""
    headers = next((m.headers for m in messages if m.headers and _TRACE[0] in m.headers), None)
    return {name: headers[name] for name in _TRACE if name in headers} if headers else None


def overridden(message: Message, given: Mapping[str, Any]) -> Message:
    """`given` holds what the card's `key`, `headers` and the like gave. Raises BadEnvelope."""
    messages, faults = each_overridden([message], {name: [value] for name, value in given.items()})
    if faults:
        raise BadEnvelope(faults[0])
    return messages[0]


def each_overridden(
    messages: Sequence[Message], given: Mapping[str, Sequence[Any]]
) -> tuple[Sequence[Message], dict[int, str]]:
    """`given` has a value for each message. Also returns why, by index, for those that cannot take theirs."""
    faults: dict[int, str] = {}

    def each(change: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        results: list[Any] = []
        rest = map(change, *columns)
        while len(results) < len(messages):
            try:
                results.extend(rest)
            except BadEnvelope as error:
                faults.setdefault(len(results), str(error))
                results.append(None)
        return results

    changes: dict[str, Sequence[Any] | None] = {"request": None}
    has_plain_keys = {str, bytes, type(None)}.issuperset(map(type, given.get("key", ())))
    if "key" in given:
        changes["key"] = given["key"] if has_plain_keys else each(_key, given["key"])
    if "headers" in given:
        changes["headers"] = each(_headers, column(messages, "headers"), given["headers"])
    if "properties" in given:
        pairs = each(_properties, column(messages, "id"), column(messages, "properties"), given["properties"])
        changes["id"], changes["properties"] = ([pair and pair[at] for pair in pairs] for at in (0, 1))
    names = [name for name in given if name in _OF_A_REQUEST]
    if names not in ([], ["key"]) or not has_plain_keys or has_any(messages, "request"):
        own = [{name: given[name][index] for name in names} for index in range(len(messages))]
        changes["request"] = each(_request, column(messages, "request"), own)
    return with_columns(messages, **changes), faults


def _headers(own: Mapping[str, Any] | None, given: Any) -> dict[str, Any] | None:
    headers = {**own} if own else {}
    for name, value in (given if type(given) is dict else _mapping(given, "headers")).items():
        if value is None:
            headers.pop(name, None)
        elif type(name) is str and type(value) in _EXACT:
            headers[name] = value
        else:
            headers[text_value(name, "the name of a header")] = _header(value, 0)
    return headers or None


def _properties(id: str | None, own: Properties | None, given: Any) -> tuple[str | None, Properties | None]:
    properties: dict[str, Any] = dict(own or {})
    for name, value in _mapping(given, "properties").items():
        properties[name] = None if value is None else property_value(name, value)
    id = properties.pop("message_id", id)
    return id, cast(Properties, {n: v for n, v in properties.items() if v is not None}) or None


def _request(own: Mapping[str, Any] | None, given: Mapping[str, Any]) -> dict[str, Any] | None:
    request: dict[str, Any] = {}
    for name in ("method", "path"):
        if name in given:
            request[name] = text_value(given[name], f"the {name}")
    if "key" not in given:
        request |= _key_value(own) or {}
    elif isinstance(given["key"], dict):
        request[_KEY] = given["key"]
    if "query" in given:
        request["query"] = _mapping(given["query"], "query")
    if "delete_when" in given:
        # Text such as "false" must not delete a row.
        if not isinstance(given["delete_when"], bool | None):
            raise BadEnvelope('"delete_when" must give true or false')
        request[DELETE] = bool(given["delete_when"])
    return request or None


def _key(value: Any) -> str | bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if not isinstance(value, dict):
        return text_value(value, "the key")
    try:
        return key_text(value)
    except ValueError as error:
        raise BadEnvelope(f"the key is not usable: {str(error).rstrip('.')}") from None


def _mapping(value: Any, setting: str) -> Mapping[Any, Any]:
    if not isinstance(value, dict):
        raise BadEnvelope(f'"{setting}" must give a mapping of names to values')
    return value


def _header(value: Any, depth: int) -> Any:
    if depth > _MAX_HEADER_DEPTH:
        raise BadEnvelope(f"a header is nested deeper than {_MAX_HEADER_DEPTH} levels")
    if isinstance(value, dict):
        return {
            text_value(name, "a name in a header"): _header(item, depth + 1) for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return (Repeated if isinstance(value, Repeated) else list)(_header(item, depth + 1) for item in value)
    if value is None or isinstance(value, int | Decimal | bytes | datetime):
        return value
    return text_value(value, "a header")
