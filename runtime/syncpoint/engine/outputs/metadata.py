"""Ids, keys, headers and properties, as rules see them and as rules set them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from syncpoint.adapter import QUERY, Format, Message, Properties, Repeated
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
_TRACE = ("traceparent", "tracestate")


def describe(message: Message, attempt: int, file: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The value of `meta(...)`. `file` has the headers that name its file, if it comes straight from one."""
    named = file or message.headers or {}
    properties: dict[str, Any] = dict(message.properties or {})
    if "expiry" in properties:
        properties["expiry"] = Decimal(properties["expiry"]) / 1000
    return {
        "id": message.id,
        "key": message.request.get(_KEY, message.key) if message.request else message.key,
        "headers": _without_floats(dict(message.headers or {})),
        "correlation_id": properties.get("correlation_id"),
        "properties": properties,
        "attempt": attempt,
        "redelivered": message.redelivered,
        "position": position_of(message),
        "file": named.get(FILE),
        "zip_entry": named.get(ZIP_ENTRY),
        "query": parameters_of(named[QUERY]) if QUERY in named else {},
    }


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


def inherited(message: Message) -> Message:
    """What follows an item into a message that is built from it."""
    correlation_id = message.properties.get("correlation_id") if message.properties else None
    properties: Properties | None = None if correlation_id is None else {"correlation_id": correlation_id}
    request = message.request and _key_value(message)
    return Message(
        b"",
        message.position,
        key=message.key,
        headers=message.headers,
        properties=properties,
        request=request,
    )


def _key_value(message: Message) -> dict[str, Any] | None:
    return {_KEY: message.request[_KEY]} if message.request and _KEY in message.request else None


def for_service(message: Message) -> Message:
    """A partner's server is not shown an internal message's parts, only the trace that it belongs to."""
    request = None if _key_value(message) else message.request
    return replace(message, key=None, request=request, headers=trace_of([message]), properties=None)


def trace_of(messages: Iterable[Message]) -> dict[str, Any] | None:
    """The W3C trace context of the first message that has one."""
    headers = next((m.headers for m in messages if m.headers and _TRACE[0] in m.headers), None)
    return {name: headers[name] for name in _TRACE if name in headers} if headers else None


def overridden(message: Message, stated: Mapping[str, Any]) -> Message:
    """`stated` holds what the card's `key`, `headers` and the like gave. Raises BadEnvelope."""
    changes: dict[str, Any] = {}
    if "key" in stated:
        key = stated["key"]
        changes["key"] = key if key is None or type(key) is str or isinstance(key, bytes) else _key(key)
    if "headers" in stated:
        headers = dict(message.headers or {})
        for name, value in _mapping(stated["headers"], "headers").items():
            if value is None:
                headers.pop(name, None)
            elif type(name) is str and type(value) in _EXACT:
                headers[name] = value
            else:
                headers[text_value(name, "the name of a header")] = _header(value, 0)
        changes["headers"] = headers or None
    if "properties" in stated:
        properties: dict[str, Any] = dict(message.properties or {})
        for name, value in _mapping(stated["properties"], "properties").items():
            properties[name] = None if value is None else property_value(name, value)
        if "message_id" in properties:
            changes["id"] = properties.pop("message_id")
        changes["properties"] = (
            cast(Properties, {n: v for n, v in properties.items() if v is not None}) or None
        )
    request: dict[str, Any] = {}
    for name in ("method", "path"):
        if name in stated:
            request[name] = text_value(stated[name], f"the {name}")
    if "key" not in stated:
        if message.request:
            request |= _key_value(message) or {}
    elif isinstance(stated["key"], dict):
        request[_KEY] = stated["key"]
    if "query" in stated:
        request["query"] = _mapping(stated["query"], "query")
    if "delete_when" in stated:
        # Text such as "false" must not delete a row.
        if not isinstance(stated["delete_when"], bool | None):
            raise BadEnvelope('"delete_when" must give true or false')
        request[DELETE] = bool(stated["delete_when"])
    return replace(message, request=request or None, **changes)


def _key(value: Any) -> str | bytes | None:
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
