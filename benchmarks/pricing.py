"""The map's rules by hand. Peers import this in their own environments, so it needs only msgspec."""

from decimal import Decimal
from typing import Any

import msgspec

decoder = msgspec.json.Decoder(float_hook=Decimal)
encoder = msgspec.json.Encoder(decimal_format="number")


def price(order: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": order["id"],
        "customer": order["customer"],
        "city": order["ship_to"]["city"],
        "total": sum([line["qty"] * line["price"] for line in order["lines"]]),
    }


def transform(body: bytes) -> bytes:
    return encoder.encode(price(decoder.decode(body)))
