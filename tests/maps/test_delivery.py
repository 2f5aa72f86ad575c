import pytest

RESOURCES = {
    "rabbit": "amqp://127.0.0.1",
    "kafka": "kafka://127.0.0.1:9092",
    "kafka2": "kafka://127.0.0.1:9093",
    "amq": {"url": "stomp://127.0.0.1", "server": "activemq"},
    "artemis": {"url": "stomp://127.0.0.1", "server": "artemis"},
    "unseen": "stomp://127.0.0.1",
    "db": "postgresql://127.0.0.1/shop",
    "lite": "sqlite:///shop.db",
}
ONCE, REPEATS, REFUSED = "exactly_once", "at_least_once", "refused"


def pair(source, target, delivery="", rules="for: m in a"):
    return f"""
        map: m
        delivery: {delivery}
        inputs:
          a: {{from: "{source}:in", on_success: delete}}
        outputs:
          b: {{to: "{target}:out", {rules}}}
    """


@pytest.fixture(autouse=True)
def resources(space):
    space.project(RESOURCES)


@pytest.mark.parametrize(
    ("source", "target", "by_default", "on_demand"),
    [
        *((same, same, ONCE, ONCE) for same in ("local", "kafka", "amq", "db", "lite")),
        *(
            (source, target, ONCE, ONCE)
            for source in ("other", "kafka", "amq", "db")
            for target in ("local", "file")
        ),
        *(
            (source, target, REPEATS, ONCE)
            for source in ("local", "kafka2", "rabbit", "lite")
            for target in ("kafka", "amq", "db")
        ),
        *(
            (source, target, REPEATS, REFUSED)
            for source in ("local", "rabbit")
            for target in ("rabbit", "artemis")
        ),
        ("rabbit", "local", REPEATS, ONCE),
        ("lite", "local", REPEATS, ONCE),
        ("unseen", "unseen", REPEATS, ONCE),
        ("file", "local", ONCE, ONCE),
        ("deferred", "local", ONCE, ONCE),
        ("file", "amq", REPEATS, ONCE),
        ("file", "rabbit", REPEATS, REFUSED),
    ],
)
def test_explain_states_the_guarantee_of_each_pair(space, source, target, by_default, on_demand):
    space.map(pair(source, target))
    assert [p["guarantee"] for p in space.load().explain()["delivery"]] == [by_default]
    if on_demand == REFUSED:
        assert "cannot be exactly once" in space.problems(pair(source, target, ONCE))[0]
    else:
        assert space.load(delivery=ONCE).explain()["delivery"][0]["guarantee"] == ONCE


@pytest.mark.parametrize(("target", "recorded"), [("kafka", {}), ("db", {"b": "total"})])
def test_total_is_exactly_once_by_one_native_transaction_or_by_a_record(space, target, recorded):
    space.map(pair("kafka", target, ONCE, "body: =len(a)"))
    assert (space.load().explain()["delivery"][0]["guarantee"], space.load().plan.recorded) == (
        ONCE,
        recorded,
    )


def test_total_that_commits_before_its_input_is_not_exactly_once(space):
    rules = "body: =len(a), adapter_scope: card"
    assert "the same adapter_scope" in space.problems(pair("kafka", "db", ONCE, rules))[0]


@pytest.mark.parametrize(("source", "target", "delivery"), [("kafka", "local", ""), ("local", "db", ONCE)])
def test_progress_on_a_server_needs_a_stated_map_name(space, source, target, delivery):
    assert 'Add "map: map"' in space.problems(pair(source, target, delivery).replace("map: m\n", "\n"))[0]


def test_replaced_file_gets_no_markers(space):
    space.map(pair("local", "file", rules="on_success: replace"))
    assert not any(link.markers for link in space.load().plan.links)


def test_only_one_session_both_writes_and_acknowledges(space):
    space.map("""
        map: m
        inputs:
          a: {from: "local:a"}
          b: {from: "kafka:b"}
        outputs:
          x: {to: "local:x", for: m in b}
          y: {to: "kafka:y", for: m in a}
    """)
    assert [str(link) for link in space.load().plan.links] == ["kafka:y", "local:a, local:x", "kafka:b"]


def test_map_that_would_wait_on_its_own_sqlite_lock_is_refused(space):
    text = pair("lite", "lite", rules="adapter_scope: map").replace("delete", "delete, adapter_scope: burst")
    assert "one writing transaction at a time" in space.problems(text)[0]
