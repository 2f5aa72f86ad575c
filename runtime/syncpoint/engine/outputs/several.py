"""A message that holds several documents gives the rules an item for each. They share the message's fate."""

import msgspec
from msgspec.structs import replace

from syncpoint.engine.outputs.items import Items
from syncpoint.formats.exchange import Several


def spread(items: Items) -> Items:
    if Several not in map(type, items.values):
        return items
    values, numbers, envelopes = [], [], []
    for value, number, message in zip(items.values, items.numbers, items.envelopes, strict=True):
        if type(value) is not Several:
            values.append(value)
            numbers.append(number)
            envelopes.append(message)
            continue
        values += value
        numbers += [number] * len(value)
        envelopes += [
            msgspec.structs.replace(message, body=body, id=message.id and f"{message.id}.{place}")
            for place, body in enumerate(value.bodies, 1)
        ]
    return replace(items, values=values, numbers=numbers, envelopes=envelopes)
