"""The query of a request's URL, as rules see it."""

from typing import Any
from urllib.parse import unquote_to_bytes

from syncpoint.adapter import text_or_bytes


def parameters_of(query: object) -> dict[str, Any]:
    """A repeated name has a list. A value that is not UTF-8 is bytes, and such a name stays escaped."""
    found: dict[str, list[str | bytes]] = {}
    for part in filter(None, query.split("&")) if isinstance(query, str) else ():
        escaped, _, value = part.partition("=")
        name = _unescaped(escaped)
        found.setdefault(name if isinstance(name, str) else escaped, []).append(_unescaped(value))
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def _unescaped(text: str) -> str | bytes:
    return text_or_bytes(unquote_to_bytes(text.replace("+", " ").encode(errors="surrogatepass")))
