"""JSON Lines file to file by hand: exact decimals, and an output that is synced and renamed into place."""

import os
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

CHUNK = 256 * 1024


def run(source: Path, target: Path, transform: Callable[[Any], Any]) -> None:
    decode = msgspec.json.Decoder(float_hook=Decimal).decode
    encode_lines = msgspec.json.Encoder(decimal_format="number").encode_lines
    part = target.with_suffix(".part")
    with open(source, "rb") as reading, open(part, "wb") as writing:
        while lines := reading.readlines(CHUNK):
            writing.write(encode_lines([transform(decode(line)) for line in lines]))
        writing.flush()
        os.fsync(writing.fileno())
    part.rename(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
