"""Sets that are checked or numbered together give just what they give one by one."""

import io
import random

import pytest

from syncpoint.formats.edi import scanning
from tests.formats.edi.rig import Trickle, edifact, group, interchange, made, order, orders, writing
from tests.formats.test_short_ways import agree, outcome

DAMAGES = [*"*>^~+:'? \na1", "\xff", "", "", "~BIN*1", "~r", "~SE*3*0002", "~ST*850*1", "~GE*1*7", "~TA1*1"]
DAMAGES += ["'UNT+3+2", "'UNH+9+A", "'UNE+1+1", "'TA1+1", "?+", "~ST", "~SE"]


def sound_file(name, chance):
    if name == "edifact":
        text = edifact(*(chance.choice(["BGM+a?+b:c", "BGM+1'FTX+é", "UNS"]) for _ in range(6)))
        return text.replace("2+ORDERS", chance.choice(["2+ORDERS"] * 5 + ["2+CONTRL"]))
    sets = [order(n, *["REF*a>b"] * chance.randrange(3)) for n in range(1, 7)]
    sets[4] = sets[4].replace("850", chance.choice(["850"] * 5 + ["997"]))
    return interchange(*chance.choice([[group(*sets)]] * 5 + [[group(*sets[:3]), group(*sets[3:])], sets]))


@pytest.mark.parametrize("name", ["x12", "edifact"])
def test_sets_checked_together(name, monkeypatch):
    chance, cases, taken, plain_sets = random.Random(4), [], [], scanning.plain_sets

    def work(card, data, most):
        batches = list(card.read(Trickle(data, most), "in"))
        messages = [message for batch in batches for message in batch]
        marks = [batch.bookmark(index) for batch in batches for index in range(len(batch))]
        return card.decode(messages), marks, [(m.body, m.position, list(card.tickets(m))) for m in messages]

    def counted(*given):
        taken.append(plain_sets(*given))
        return taken[-1]

    guide = "{type: 850, segments: [{segment: BEG, fields: {1: a, 2: b, 3: c}}]}"
    cards = [made(name), made(name, guide=guide if name == "x12" else None)]
    for _ in range(1000):
        text = sound_file(name, chance)
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(DAMAGES) + text[at + chance.randrange(2) :]
        cases.append((work, chance.choice(cards), text.encode("latin-1") * 5, chance.choice([2**20, 300])))
    monkeypatch.setattr(scanning, "plain_sets", counted)
    agree(cases, outcome, monkeypatch, (scanning, "plain_sets", lambda *given: None))
    assert 500 < sum(map(bool, taken)) < len(taken) - 500


def test_rules_that_read_only_segments_get_no_envelope():
    card = made()
    messages = [message for batch in card.read(io.BytesIO(orders(1, 2).encode()), "in") for message in batch]
    whole = card.decode(messages)[0]
    assert list(card.decode_on_demand(messages, {"segments": None, "id": None})) == whole
    bare = card.decode_on_demand(messages, {"segments": None})
    assert [bare[0], *bare[1:]] == [{"segments": value["segments"]} for value in whole]


@pytest.mark.parametrize("name", ["x12", "edifact"])
def test_sets_numbered_together(name):
    chance, card, before, taken = random.Random(5), writing(name), None, 0
    when = {"date": "20260304", "time": "0506"}
    usual = {"segments": [], "type": "850", "interchange": when, "group": when}
    changes = [{"type": "810"}, {"type": 850}, {"control": "A001"}, {"control": 7}, {"id": "a"}, {"other": 1}]
    changes += [{"interchange": when | {"sender": sender}} for sender in ("1", 1, 1.0)]
    changes += [{"segments": [{"tag": tag, "elements": ["850", "850"]}]} for tag in ("ST", "UNH", "REF")]

    def numbered(value, before):
        return card.numbered(value, lambda counter: 5, before)

    for _ in range(1500):
        base = usual | chance.choice([{}] * 12 + changes)
        values = [base | chance.choice([{}] * 100 + changes) for _ in range(chance.randint(1, 5))]
        try:
            each = [numbered(values[0], before)]
        except ValueError:
            continue
        if together := card.numbered_alike(values, each[0]):
            for value in values[1:]:
                each.append(numbered(value, each[-1].envelope))
            assert repr(together.value) == repr([own.value for own in each])
            assert together.envelope == each[-1].envelope
            assert all(own.shows == together.shows for own in each)
            taken += 1
        before = chance.choice([each[-1].envelope, None])
    assert 500 < taken < 1200
