"""`crash-test`, with stand-ins and on real brokers."""

import re
import subprocess
import sys

import pytest

from syncpoint.testing.tally import Tally, content_of, tally
from tests.testing.rig import contents, one

NOWHERE = {"rabbit": "amqp://${NO_HOST}", "kafka": "kafka://${NO_HOST}"}


def crossing(space, source, target, top="", more=""):
    space.map(
        f"map: m\n{top}\ninputs: {{src: {{from: '{source}'{more}}}}}\noutputs: {{out: {{to: '{target}'}}}}"
    )
    space.write("map.test.yaml", one("{src: [{n: 1}, {n: 2}]}", "{}"))


def rows(output):
    """The cells of each line of the table, by its first."""
    lines = [re.split(r"\s{2,}", line.strip()) for line in output.split("\n") if line.startswith("  ")]
    return {first: rest for first, *rest in lines}


def test_stand_in_for_rabbitmq_doubles_what_rabbitmq_would(space):
    space.project(NOWHERE)
    crossing(space, "rabbit:in", "rabbit:out")
    before = contents(space.folder)
    table = rows(space.cli("crash-test", "m").stdout)
    assert table == {
        "out": [],
        "promised": ["at_least_once"],
        "no crash": ["2 messages"],
        "before commit of rabbit:out": ["-", "ok"],
        "during commit of rabbit:out": ["1 doubled", "allowed"],
        "after commit of rabbit:out": ["2 doubled", "allowed"],
        "before commit of rabbit:in": ["2 doubled", "allowed"],
        "after commit of rabbit:in": ["-", "ok"],
    }
    assert contents(space.folder) == before


def test_markers_help_only_where_the_real_map_would_have_them(space):
    space.project(NOWHERE)
    crossing(space, "rabbit:in", "kafka:out")
    assert rows(space.cli("crash-test", "m").stdout)["after commit of kafka:out"] == ["2 doubled", "allowed"]
    table = rows(space.cli("crash-test", "m", "--set", "delivery=exactly_once").stdout)
    assert (table["promised"], table["after commit of kafka:out"]) == (["exactly_once"], ["-", "ok"])
    crossing(space, "rabbit:in", "local:out")
    space.write("map.test.yaml", one("{src: {messages: [{body: 1}, {body: 2, id: null}]}}", "{}"))
    assert rows(space.cli("crash-test", "m").stdout)["after commit of local:out"] == ["2 doubled", "allowed"]


@pytest.mark.parametrize(
    ("setting", "step"),
    [
        ("adapter_scope: card", "after commit of local:in"),
        ("on_failure: commit", "a failure, not a kill, after the fetch"),
    ],
)
def test_loss_of_a_may_lose_map_is_shown(space, setting, step):
    crossing(space, "local:in", "other:out", "delivery: at_least_once", f", {setting}")
    table = rows(space.cli("crash-test", "m").stdout)
    assert (table["promised"], table[step]) == (["may_lose"], ["2 lost", "allowed"])


@pytest.mark.parametrize(
    ("fault", "step", "damage"),
    [
        (
            "import syncpoint.plan.transactions as t; t._commit_rank = lambda link, *_: not link.inputs",
            "after commit of local:in",
            "2 lost",
        ),
        (
            "from syncpoint.transaction.markers import MarkerLedger; MarkerLedger._look_up = lambda *_: {}",
            "after commit of other:out",
            "2 doubled",
        ),
    ],
    ids=["acknowledges first", "ignores its markers"],
)
def test_faulty_engine_is_caught_breaking_its_promise(space, fault, step, damage):
    crossing(space, "local:in", "other:out")
    program = f"{fault}\nfrom syncpoint.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "crash-test", "m"], capture_output=True, text=True
    )
    assert result.returncode == 1, result.stdout + result.stderr
    assert rows(result.stdout)[step] == [damage, "BROKEN: out"]
    assert "A promise was broken" in result.stdout


def test_kept_file_is_resumed_and_values_that_vary_are_no_loss(space):
    space.map("""
        inputs:
          src: {from: 'file:in.jsonl', card_mode: burst, fetch_unit: 1, adapter_scope: burst}
        outputs:
          out:
            to: local:out
            for: r in src
            set:
              at: =now()
              burst: =run.burst
    """)
    space.write("map.test.yaml", one("{src: [{n: 1}, {n: 2}]}", "{}"))
    output = space.cli("crash-test", "map.yaml", "--repeats", "1").stdout
    table = rows(output)
    assert (table["promised"], table["after commit of local:out (2/2)"]) == (["exactly_once"], ["-", "ok"])
    assert "4 repeats of these steps were left out" in output


def test_restart_that_fails_with_its_work_still_waiting_is_stuck_and_no_loss(space):
    crossing(space, "local:in", "other:out", more=", card_mode: burst, fetch_unit: 1, adapter_scope: burst")
    refuse = "def number(n, back):\n    if n == 2 and back:\n        raise ValueError\n    return n"
    space.write("functions.py", refuse)
    body = "outputs.out.where=number(run.burst + 1, meta(src[0]).redelivered) > 0"
    output = space.cli(
        "crash-test", "m", "--repeats", "2", "--set", "functions=functions.py", "--set", body
    ).stdout
    assert rows(output)["before commit of other:out (2/2)"] == ["1 unwritten", "stuck"]
    assert "The restart failed" in output
    assert "the restart could not finish" in output


def test_call_commits_once_at_every_step(space):
    space.map("""
        inputs: {src: {from: 'local:in'}}
        outputs:
          asked: {call: 'other:stock'}
          out: {to: 'local:out', for: reply in asked}
    """)
    space.write("map.test.yaml", one("{src: [{n: 1}, {n: 2}]}", "{}", "replies: {asked: [7, 8]}"))
    table = rows(space.cli("crash-test", "map.yaml").stdout)
    assert (table["promised"], table["no crash"]) == (["exactly_once"] * 2, ["2 messages"] * 2)
    assert table["after the decision"] == ["-", "-", "ok"]


def test_nothing_is_claimed_without_a_known_broker_or_a_commit(space):
    space.project({"broker": "${NO_URL}"})
    crossing(space, "broker:in", "local:out")
    assert "its kind is not known" in space.cli("crash-test", "m", expect=2).stderr
    space.write("map.test.yaml", "resources: {broker: amqp}\n" + one("{}", "{}"))
    assert "no step to kill it at" in space.cli("crash-test", "m", expect=2).stderr
    assert "NO_URL is not set" in space.cli("crash-test", "m", "--real-brokers", expect=2).stderr


def test_loss_does_not_hide_behind_a_repeat_when_messages_vary():
    def messages(numbers, at):
        return [content_of({"body": {"n": n, "at": at + n}}) for n in numbers]

    assert tally(messages([1, 2, 3], 0), messages([1, 1, 3], 10), varies=True) == Tally(lost=1, doubled=1)
    assert tally(messages([1, 2], 0), messages([2, 1], 10), varies=True) == Tally()
    assert tally(messages([1, 2], 0), messages([2, 1], 10), varies=False) == Tally(lost=2, doubled=2)


def test_rabbitmq_to_kafka_on_the_real_brokers_leaves_no_trace(space, rabbitmq, kafka):
    space.project({"rabbit": rabbitmq.url, "kafka": {"url": kafka.url, **kafka.options}})
    crossing(space, "rabbit:proving-own", "kafka:proving-own", "delivery: exactly_once")
    rabbitmq.declare("proving-own")
    rabbitmq.publish("proving-own", [b"mine"])
    table = rows(space.cli("crash-test", "m", "--real-brokers").stdout)
    assert (table["no crash"], table["after commit of kafka:proving-own"]) == (["2 messages"], ["-", "ok"])
    assert rabbitmq.drain("proving-own") == [b"mine"]
    assert not [topic for topic in kafka.topics() if "crash-test" in topic or "proving" in topic]
    queues = rabbitmq.evaluate("[binary_to_atom(Name) || {_, _, _, Name} <- rabbit_amqqueue:list_names()]")
    assert ("proving-own" in queues, "crash-test" in queues) == (True, False)


def test_kafka_input_and_routed_exchange_use_scratch_queues_too(space, rabbitmq, kafka):
    space.project({"rabbit": rabbitmq.url, "kafka": {"url": kafka.url, **kafka.options}})
    crossing(space, "kafka:proving-in", '=f"rabbit:exchange/proving/{r.n}"')
    table = rows(space.cli("crash-test", "m", "--real-brokers", "--set", "outputs.out.for=r in src").stdout)
    assert table["no crash"] == ["2 messages"]
    assert table["before commit of kafka:proving-in"] == ["2 doubled", "allowed"]
    assert table["after commit of kafka:proving-in"] == ["-", "ok"]


def test_activemq_is_asked_what_it_is_and_its_leftovers_are_named(space, activemq):
    space.project({"amq": activemq.url})
    crossing(space, "amq:proving-own", "amq:proving-out")
    activemq.publish("proving-own", [b"mine"])
    output = space.cli("crash-test", "m", "--real-brokers").stdout
    table = rows(output)
    assert (table["promised"], table["no crash"]) == (["exactly_once"], ["2 messages"])
    assert table["before commit of amq:proving-own, amq:proving-out"] == ["-", "ok"]
    assert 'stay on "amq"' in output
    assert (activemq.drain("proving-own"), activemq.drain("proving-out")) == ([b"mine"], [])
