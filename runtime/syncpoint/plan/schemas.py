"""A card's JSON Schema."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec

from syncpoint.plan.schema_patterns import GAVE_UP, TimedPattern, may_be_slow


class Schema:
    def __init__(self, document: Any) -> None:
        """Raises ValueError if the document is no schema."""
        import jsonschema_rs

        try:
            # Offline: a "$ref" must not make the engine fetch a URL.
            self._validator = jsonschema_rs.validator_for(document, offline=True, validate_formats=True)
            if may_be_slow(document):
                self._validator = jsonschema_rs.validator_for(
                    document, offline=True, validate_formats=True, keywords={"pattern": TimedPattern}
                )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(getattr(error, "message", str(error))) from None

    def faults(self, values: Sequence[Any]) -> dict[int, str]:
        found = {}
        is_valid = self._validator.is_valid
        for index, value in enumerate(values):
            try:
                if is_valid(value) and not GAVE_UP.get():
                    continue
            except ValueError:
                pass
            reason = self._reason(value)
            if why := GAVE_UP.get():
                GAVE_UP.set(None)
                reason = f"it cannot be checked against its schema: {why}"
            if reason:
                found[index] = reason
        return found

    def _reason(self, value: Any) -> str | None:
        try:
            # Dates and bytes are checked as the text that JSON would hold.
            plain = msgspec.to_builtins(value, builtin_types=(Decimal,), str_keys=True, enc_hook=str)
            error = next(self._validator.iter_errors(plain), None)
        except (ValueError, TypeError) as unsupported:
            return f"it cannot be checked against its schema: {unsupported}"
        if error is None:
            return None
        where = ".".join(map(str, error.instance_path))
        cause = error.message if len(error.message) < 300 else f"{error.message[:150]}…{error.message[-150:]}"
        return f"it fails its schema{f' at {where}' if where else ''}: {cause}"
