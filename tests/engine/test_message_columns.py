"""Messages that are kept field by field behave as a list of those messages does."""

import pickle
import random

import pytest

from syncpoint.adapter import Message, size_of
from syncpoint.adapter.columns import (
    Derived,
    MessageColumns,
    column,
    has_any,
    joined,
    lacks,
    picked,
    set_each,
    within,
)
from syncpoint.adapter.lines import Lines, any_longer
from syncpoint.transaction.codec import pack, unpack


def shouted(key):
    return key and key.upper()


def both_forms(chance, first):
    count = chance.randrange(5)
    bodies = [b"x" * chance.randrange(1, 9) for _ in range(count)]
    text = b"".join(body + b"\n" for body in bodies)
    fields = {
        "body": chance.choice([bodies, Lines.of(bodies), Lines(count, text)]),
        "position": range(first, first + count),
    }
    if chance.random() < 0.2:
        keys = [chance.choice([None, "k"]) for _ in bodies]
        fields["key"] = chance.choice([keys, Derived(shouted, keys)])
    own = {name: bodies if name == "body" else each for name, each in fields.items()}
    columns = MessageColumns(count, **fields)
    if chance.random() < 0.2:
        list(columns)
    return columns, [Message(**{name: own[name][at] for name in own}) for at in range(count)]


@pytest.mark.parametrize("seed", range(200))
def test_columns_agree_with_a_list_through_any_steps(seed):
    chance = random.Random(seed)
    columns, listed = both_forms(chance, 1)
    for _ in range(chance.randrange(6)):
        step = chance.randrange(5)
        if step == 0:
            more, listed_more = both_forms(chance, len(listed) + chance.choice([1, 1, 5]))
            columns, listed = joined([columns, more]), listed + listed_more
        elif step == 1:
            part = slice(chance.choice([None, 1, -1]), chance.choice([None, 3]), chance.choice([1, 1, 2]))
            columns, listed = columns[part], listed[part]
        elif step == 2:
            indexes = sorted(chance.sample(range(len(listed)), chance.randint(0, len(listed))))
            columns, listed = picked(columns, indexes), [listed[at] for at in indexes]
        elif step == 3:
            limit, room = chance.randrange(9), chance.randrange(1, 30)
            columns = within(columns, limit, room)
            listed = [each for at, each in enumerate(listed[:limit]) if size_of(listed[:at]) < room]
        else:
            for messages in (columns, listed):
                set_each(messages, "redelivered", [True] * len(listed))
    bodies = pickle.loads(pickle.dumps(column(columns, "body")))
    assert size_of(columns) == sum(len(message.body) for message in listed)
    assert any_longer(bodies, 6) == any(len(message.body) > 6 for message in listed)
    assert has_any(columns, "key") == any(message.key for message in listed)
    assert unpack(pack(columns)) == listed
    assert (list(bodies), list(columns)) == ([message.body for message in listed], listed)


def test_a_change_to_a_message_shows_in_its_column():
    columns = MessageColumns(2, body=[b"a", b"b"])
    assert lacks(columns, "key")
    columns[1].key = "k"
    assert (lacks(columns, "key"), column(columns, "key")) == (False, [None, "k"])
