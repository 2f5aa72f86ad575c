"""Servers in folders of their own, as on separate hosts, that share only PostgreSQL and a broker."""

from contextlib import ExitStack, closing

import pytest

from syncpoint.settings.project import Project
from tests.servers.postgres import PASSWORD
from tests.serving.brokers import bodies, drained, queues
from tests.serving.maps import BURSTS, Gate, break_message, write_map
from tests.serving.rig import Served
from tests.state.schemas import new_state_url
from tests.workspace import Workspace, numbered


@pytest.fixture
def hosts(tmp_path):
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Workspace(tmp_path / name))) for name in ("first", "second")]


def test_standby_takes_over_in_order_and_a_failure_is_known_on_every_host(hosts, postgres, rabbitmq):
    state = new_state_url(postgres)
    source, target = queues(hosts[0], rabbitmq, 2)
    for host in hosts:
        host.project({"mq": rabbitmq.url}, state=state)
        card = BURSTS | {"from": f"mq:{source}", "fetch_unit": 5}
        write_map(host, card=card, to=f"mq:{target}")
    rabbitmq.publish(source, bodies(range(1, 61)))
    gate, fault = Gate(hosts[0], 23), break_message(hosts[1], 41)
    first = Served(hosts[0])
    gate.wait_reached(first)
    second = Served(hosts[1])
    second.wait_said("Standing by")
    second.wait_for(lambda: len(second.workers()) == 2, "both workers to be known")
    assert [worker["status"] for worker in second.status()["workers"]] == ["running", "standby"]
    assert (first.is_ready(), second.is_ready(), second.metric("messages_read_total")) == (True, False, 0)

    first.kill()
    failed = second.wait_status("failed")
    assert failed["reason"].splitlines()[0] in hosts[0].cli("status").stdout
    fault.unlink()
    hosts[0].cli("resume", "map")
    second.wait_for(lambda: rabbitmq.count(target) >= 60, "the rest")
    second.stop()
    assert drained(rabbitmq, target) == list(range(1, 61))
    assert not list(hosts[1].folder.rglob("state.db"))


def test_server_that_loses_the_state_takes_no_message_until_it_is_back(space, postgres, rabbitmq):
    [source] = queues(space, rabbitmq, 1, state=new_state_url(postgres))
    write_map(space, card={"from": f"mq:{source}"})
    space.write("rows.jsonl", '{"n": 1}\n')
    write_map(space, "yearly", card={"from": "file:rows.jsonl"}, to="local:early", schedule="8760h")
    served = Served(space, ".")
    served.wait_ns("local:early", [1])
    served.wait_for(lambda: served.status("yearly")["next_run"], "the wait for next year")
    served.wait_ready()
    postgres.kill()
    try:
        served.wait_for(lambda: served.metric("map_status", status="retrying") == 2, "both maps to notice")
        served.wait_said("the state in PostgreSQL cannot be used")
        rabbitmq.publish(source, bodies([1]))
        served.wait_for(lambda: rabbitmq.count(source) == 1, "the message to be free for a standby")
        assert "PostgreSQL" in space.cli("status", expect=3).stderr
        assert (served.is_ready(), space.ns("local:out")) == (False, [])
    finally:
        postgres.start()
    served.wait_ns("local:out", [1])
    assert len(served.wait_status("running")["workers"]) == 1
    served.wait_ready().stop()
    assert space.ns("local:early") == [1]
    assert PASSWORD not in served.output()


def test_server_that_loses_its_lock_stands_by_without_committing_what_it_holds(space, postgres):
    space.project(state=new_state_url(postgres) + "&application_name=fenced")
    write_map(space)
    gate = Gate(space, 1)
    space.put("local:in", numbered(1))
    served = Served(space)
    gate.wait_reached(served)
    postgres.rows(
        "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = 'fenced'"
    )
    with closing(Project.find().database) as database:
        successor = database.lock("turn/map")
        served.wait_said("lost its lock")
        gate.open()
        served.wait_said("Standing by")
        assert (space.ns("local:in"), space.ns("local:out")) == ([1], [])
        successor.release()
    served.wait_ns("local:out", [1])


def test_checkpoint_follows_a_file_to_another_host(hosts, postgres, tmp_path):
    state = new_state_url(postgres)
    (tmp_path / "rows.jsonl").write_bytes(b"\n".join(bodies(range(1, 6))) + b"\n")
    for host in hosts:
        host.project(state=state)
        write_map(host, card=BURSTS | {"from": f"file:{tmp_path}/rows.jsonl"})
    break_message(hosts[0], 3)
    assert [host.run().status for host in hosts] == ["failed", "ok"]
    assert [host.ns("local:out") for host in hosts] == [[1, 2], [3, 4, 5]]


def test_tries_add_up_across_hosts(hosts, postgres, rabbitmq):
    state = new_state_url(postgres)
    source, errors = queues(hosts[0], rabbitmq, 2)
    rabbitmq.publish(source, bodies([1]))
    for host in hosts:
        host.project({"mq": rabbitmq.url}, state=state)
        write_map(host, card={"from": f"mq:{source}", "error_queue": f"mq:{errors}", "retries": 1})
        break_message(host, 1)
    assert [host.run().inputs["orders"].rejected for host in hosts] == [0, 1]
