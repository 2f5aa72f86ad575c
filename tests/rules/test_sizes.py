"""A message that a rule blows up is blamed before memory runs out, and the others go on."""

import json
import resource
import tracemalloc

import pytest

from syncpoint.adapter import Message
from syncpoint.rules import SizeLimits
from tests.rules.cards import Engine, Lookup, build, compiled, fault, values
from tests.workspace import counts

MB = 2**20
LIMITS = SizeLimits(message_size=MB, held_size=4 * MB)
SMALL = {"n": 1, "blob": "x", "lines": [1, 2], "keyed": {"k": 1}}
BIG = {"n": 2, "blob": "x" * 100_000, "lines": list(range(5000)), "keyed": {"k" * 100_000: 1}}
FAN_OUT = "o in orders for line in o.lines"
CARDS = {
    "list": {"body": "=[o.blob for _ in o.lines]"},
    "nested list": {"body": {"a": "=[[o.blob] for _ in o.lines]"}},
    "list of lists": {"body": {"a": "=[[line for line in o.lines] for _ in o.lines]"}},
    "written list": {"body": ["=o.blob"] * 1000},
    "written list of new texts": {"body": ["=upper(o.blob)"] * 300},
    "repeat": {"body": {"a": {"for": "line in o.lines", "body": {"b": "=o.blob"}}}},
    "whole item": {"set": {"copies": "=[o for _ in o.lines]"}},
    "default": {"body": "=[get(line, 'a', o.blob) for line in [{} for _ in o.lines]]"},
    "alternative": {"body": "=[line or o.blob for line in [0 for _ in o.lines]]"},
    "keys": {"body": "=[o.keyed for _ in o.lines]"},
    "pairs": {"body": "=len([a for a in o.lines for b in o.lines])"},
    "new texts": {"body": "=len([upper(o.blob) for _ in o.lines])"},
    "new texts by a clause": {"body": "=len([text for _ in o.lines for text in [upper(o.blob)]])"},
    "new lists": {"body": "=len([o.lines + [1] for _ in o.lines])"},
    "f-strings": {"body": "=len({n: f'{o.blob}{n}' for n in o.lines})"},
    "new keys": {"body": "=len({o.blob + str(n): 1 for n in o.lines})"},
    "padding": {"body": "=len([ljust('', 100000) for _ in o.lines])"},
    "sort keys": {"body": "=sorted(o.lines, key=lambda n: upper(o.blob))"},
    "where": {"where": "[upper(o.blob) for _ in o.lines]", "body": 1},
    "lets": {
        "let": {"a0": "=o.blob"} | {f"a{n + 1}": f"=[a{n}, a{n}]" for n in range(11)},
        "body": "=a11",
    },
    "headers": {"body": 1, "headers": {"a": "=[o.blob for _ in o.lines]"}},
    "fan-out": {"each": FAN_OUT, "body": {"a": "=o.blob"}},
    "fan-out of new texts": {"each": FAN_OUT, "body": {"a": "=upper(o.blob)"}},
    "fan-out of headers": {"each": FAN_OUT, "headers": {"a": "=o.blob"}},
    "fan-out of small messages": {"each": FAN_OUT + " for other in o.lines"},
}


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", CARDS)
def test_only_the_rows_that_blow_up_fail_and_memory_stays_near_the_limit(name):
    data = {"orders": [SMALL, BIG, SMALL, BIG, BIG, BIG, SMALL]}
    card = compiled(data, **{"each": "o in orders", "limits": LIMITS} | CARDS[name])
    built, peak = peak_of(lambda: card.build(data, Engine(data)))
    assert [found.row for found in built.faults] == [1, 3, 4, 5]
    limit = "limits.held_size" if name.startswith("fan-out") else "limits.message_size"
    assert all(limit in found.hint for found in built.faults)
    assert peak < 3 * LIMITS.held_size


def test_a_first_clause_that_is_no_card_is_one_fan_out():
    rules = {"each": "line in orders[0].lines", "body": "=orders[0].blob", "limits": LIMITS}
    assert "limits.held_size" in build({"orders": [BIG]}, **rules).faults[0].hint


def test_sorted_messages_are_each_held_to_their_own_limit():
    orders = [BIG, SMALL | {"n": 3}, SMALL]
    rules = {"each": 'o in sorted(orders, "n") for _ in o.lines', "body": "=o.blob", "limits": LIMITS}
    assert [found.row for found in build({"orders": orders}, **rules).faults] == [1]


def test_the_guess_at_lookup_keys_keeps_to_the_limits():
    data = {"orders": [BIG, SMALL], "stock": Lookup({})}
    body = "=[[upper(o.blob), get(stock, str(a) + o.blob[:b])] for a in o.lines for b in o.lines]"
    card = compiled(data, each="o in orders", body=body, limits=LIMITS)
    keys, peak = peak_of(lambda: card.lookups["stock"](data, Engine(data)))
    assert "1x" in keys
    assert peak < 10 * LIMITS.held_size


@pytest.mark.parametrize(
    "rule",
    ["to_json(many)", "str(many)", "f'{many}'", "join(many)", "urlencode({x: range(5000)})", "concat(ys, x)"],
)
def test_text_is_refused_before_it_is_made(rule):
    data = {"xs": ["x" * MB], "ys": [1] * 5000}
    card = compiled(data, each="x in xs", let={"many": ["=x"] * 2000}, body=f"=len({rule})")
    built, peak = peak_of(lambda: card.build(data, Engine(data)))
    assert "limits.message_size" in built.faults[0].hint
    assert peak < 100 * MB


def test_a_higher_message_size_allows_longer_text():
    text = "x" * (33 * MB)
    assert "limits.message_size" in fault("len(x + x)", text)
    limits = SizeLimits(message_size=100 * MB)
    assert values({"xs": [text]}, body="=len(xs[0] + xs[0])", limits=limits) == [66 * MB]


def test_a_burst_or_a_total_may_be_far_larger_than_the_limits():
    data = {"orders": [{"n": n, "blob": "x" * 100_000} for n in range(200)]}
    for each in ("o in orders", "o in orders for _ in [1]", 'o in sorted(orders, "n")'):
        assert len(values(data, each=each, body={"a": "=upper(o.blob)"}, limits=LIMITS)) == 200
    assert len(values(data, each='n, same in group_by(orders, "n")', body="=same", limits=LIMITS)) == 200
    assert values(data, body="=len([upper(o.blob) for o in orders])", limits=LIMITS) == [200]


def test_what_a_loop_makes_and_drops_does_not_count():
    body = "=[len([upper(o.blob)]) for n in o.lines[:200] if n not in [lower(o.blob)]]"
    assert values({"orders": [BIG]}, each="o in orders", body=body, limits=LIMITS) == [[1] * 200]


def write_map(space, outputs):
    orders = {"from": "local:in", "listen": 0, "error_queue": "local:errors"}
    space.map(json.dumps({"inputs": {"orders": orders}, "outputs": outputs}))


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))


def out(each, **settings):
    return {"out": {"to": "local:out", "for": each, "body": {"n": "=o.n"}} | settings}


@pytest.mark.parametrize(
    ("outputs", "limit"),
    [
        (out("o in orders", body={"n": "=o.n", "a": "=[o.blob for _ in range(o.times)]"}), "message_size"),
        (out("o in orders for _ in range(o.times)", body={"n": "=o.n", "a": "=o.blob"}), "held_size"),
        (out("o in orders for _ in range(o.times)"), "held_size"),
        (
            {"parts": {"for": "o in orders for _ in range(o.times)", "body": {"n": "=o.n"}}}
            | out("o in parts", body={"n": "=o.n", "a": "=meta(o).source.blob"}),
            "held_size",
        ),
    ],
    ids=["list", "fan-out", "inherited header", "scratch card"],
)
def test_a_megabyte_repeated_five_thousand_times_is_rejected_under_a_memory_cap(space, outputs, limit):
    write_map(space, outputs)
    headers = {"note": "x" * MB} if len(outputs["out"]["body"]) == 1 else None
    big = Message(json.dumps({"n": 2, "blob": "x" * MB, "times": 5000}).encode(), id="2", headers=headers)
    space.put("local:in", [{"n": 1, "blob": "x", "times": 1}, big, {"n": 3, "blob": "x", "times": 1}])
    said = space.start("run", "map.yaml", preexec_fn=cap_memory).communicate()
    assert space.ns("local:out") == [1, 3], said
    [rejected] = space.messages("local:errors")
    assert f"limits.{limit}" in rejected.headers["syncpoint-error"]


def test_a_scratch_card_may_hold_more_than_a_message(space):
    space.project(limits={"message_size": 1000})
    total = {"to": "local:out", "body": {"n": "=len(all[0])"}}
    write_map(space, {"all": {"body": "=[o.blob for o in orders]"}, "out": total})
    space.put("local:in", [{"blob": "x" * 500}] * 10)
    assert counts(space.run(), "orders") == (10, 10, 0, 0, 0)
    assert space.ns("local:out") == [10]
