"""PostgreSQL's money, whose text and number of decimal places follow the server's lc_monetary."""

import re
from decimal import Decimal
from typing import Any

from syncpoint_adapters.sql import exact

SAMPLE = "SELECT 0::money::text, scale(0::money::numeric)"
_DOLLARS = re.compile(r"-?\$(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?", re.ASCII)


class Money:
    def __init__(self, zero: str, places: int) -> None:
        """Takes the result of SAMPLE."""
        self._places = places
        self._point = zero[zero.index("0") + 1] if places else ""
        self._in_dollars = zero == "$0.00"

    def read(self, data: bytes) -> Decimal:
        sign = "-" if re.search("[-(\N{MINUS SIGN}]", data.decode()) else ""
        return Decimal(f"{sign}{re.sub(rb'[^0-9]', b'', data).decode()}e-{self._places}")

    def fit(self, value: Any) -> str:
        if self._in_dollars and isinstance(value, str) and _DOLLARS.fullmatch(value):
            value = re.sub("[$,]", "", value)
        amount = exact.with_places(self._places, value)
        if amount.adjusted() > 18:
            raise exact.Unfit("it is out of range")
        text = f"{amount.copy_abs():.{self._places}f}".replace(".", self._point)
        # Brackets mean a negative amount in every locale.
        return f"({text})" if amount < 0 else text
