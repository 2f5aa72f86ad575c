"""JSON Lines file to file by hand: exact decimals, and an output that is synced and renamed into place."""

import os
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

CHUNK = 256 * 1024


def run(source: Path, target: Path, transform: Callable[[Any], Any]) -> None:
    decode = msgspec.json.Decoder(float_hook=Decimal).decode
    encode_lines = msgspec.json.Encoder(decimal_format="number").encode_lines
    with open(source, "rb") as reading:
        bursts = iter(lambda: reading.readlines(CHUNK), [])
        write_durably(target, (encode_lines([transform(decode(line)) for line in lines]) for lines in bursts))


def write_durably(target: Path, chunks: Iterable[bytes]) -> None:
    part = target.with_suffix(".part")
    with open(part, "wb") as writing:
        writing.writelines(chunks)
        writing.flush()
        os.fsync(writing.fileno())
    part.rename(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
