"""What starts a run: a trigger's event or a schedule. A kept file never does."""

import os
import signal
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from syncpoint.settings.project import Project
from syncpoint.state.tries import Tries
from tests.serving.maps import BURSTS, Gate, break_message, write_map
from tests.serving.rig import Served
from tests.workspace import numbered

LAST_START = "last scheduled start"
ATTEMPT = {"attempt": "=meta(order).attempt"}


def wait_held(served, address):
    """Then give a wrong start some time to show itself."""
    served.wait_for(lambda: not served.space.messages(address), "the listener to hold the messages")
    time.sleep(0.6)


def test_trigger_fires_on_the_third_message_with_none_lost_and_no_try_used(space):
    write_map(space, card={"trigger": 3, "error_queue": "local:errors", "retries": 0}, body=ATTEMPT)
    space.put("local:in", numbered(2))
    served = Served(space).wait_ready()
    wait_held(served, "local:in")
    assert space.ns("local:out") == []
    space.put("local:in", numbered(1, 3))
    served.wait_ns("local:out", [1, 2, 3])
    assert {value["attempt"] for value in space.values("local:out")} == {1}
    space.put("local:in", numbered(2, 4))
    wait_held(served, "local:in")
    served.stop()
    assert (space.ns("local:in"), space.ns("local:errors")) == ([4, 5], [])


def test_counted_peek_uses_a_try_so_with_no_retries_all_three_are_rejected(space):
    card = {"trigger": 3, "count_peeks": True, "error_queue": "local:errors", "retries": 0}
    write_map(space, card=card)
    spare = card | {"from": "local:spare", "retries": 1}
    write_map(space, "spare", card=spare, to="local:spare.out", body=ATTEMPT)
    space.put("local:in", numbered(3))
    space.put("local:spare", numbered(3))
    served = Served(space, ".")
    served.wait_ns("local:spare.out", [1, 2, 3])
    served.wait_ns("local:errors", [1, 2, 3])
    assert {value["attempt"] for value in space.values("local:spare.out")} == {2}
    served.stop()
    assert (space.ns("local:out"), space.ns("local:in")) == ([], [])


def test_run_waits_for_the_event_of_every_trigger_card(space):
    space.map("""
        inputs:
          heads: {from: "local:heads", trigger: 1, quantity: 1}
          lines: {from: "other:lines", trigger: 2, quantity: 2}
        outputs:
          joined:
            to: local:out
            body:
              n: =heads[0].n + sum(line.n for line in lines)
    """)
    space.put("local:heads", [{"n": 100}])
    space.put("other:lines", numbered(1))
    served = Served(space).wait_ready()
    wait_held(served, "other:lines")
    assert space.ns("local:out") == []
    space.put("other:lines", numbered(3, 2))
    served.wait_ns("local:out", [103])
    space.put("local:heads", [{"n": 200}])
    served.wait_ns("local:out", [103, 207])


def test_interval_runs_a_map_that_consumes_nothing_and_with_no_order_outlives_a_failure(space):
    space.write("rows.jsonl", '{"n": 1}\n')
    write_map(space, card={"from": "file:rows.jsonl"}, schedule="200ms", ordering="none")
    fault = break_message(space, 1)
    served = Served(space)
    served.wait_for(lambda: served.metric("runs_total", status="failed") >= 2, "two failed runs")
    fault.unlink()
    served.wait_for(lambda: len(space.ns("local:out")) >= 3, "three runs")
    second = Served(space)
    second.wait_said("Standing by")
    second.stop()
    served.stop()
    starts = [datetime.fromisoformat(run["started"]).timestamp() for run in served.history()]
    assert starts[0] - starts[-1] >= 0.1 * (len(starts) - 1)


def test_cron_waits_for_its_time_and_makes_up_once_for_what_it_missed(space):
    soon = datetime.now(UTC) + timedelta(hours=6)
    write_map(space, card=BURSTS, schedule=f"0 {soon.hour} * * *")
    space.put("local:in", numbered(3))
    served = Served(space).wait_ready()
    entry = served.wait_for(lambda: (s := served.status())["next_run"] and s["backlog"] and s, "the next run")
    assert entry["next_run"] == soon.replace(minute=0, second=0, microsecond=0).isoformat()
    served.stop()
    assert (entry["backlog"], space.ns("local:out")) == (3, [])

    # As if that had been three days ago.
    tries = Tries(Project.find().database, "map")
    tries.set_counters({LAST_START: tries.counters()[LAST_START] - 3 * 86_400_000})
    gate = Gate(space, 2)
    served = Served(space)
    gate.wait_reached(served)
    os.kill(served.workers()[0], signal.SIGTERM)
    served.process.terminate()
    served.wait_said("Stopping")
    gate.open()
    assert (served.process.wait(90), space.ns("local:out")) == (0, [1, 2])

    served = Served(space)
    served.wait_ns("local:out", [1, 2, 3])
    served.wait_for(lambda: served.status()["next_run"] == entry["next_run"], "the usual time again")


@pytest.mark.parametrize(
    ("line", "last", "wanted"),
    [
        ("0 2 * * *", "2026-01-10T12:00Z", "2026-01-11T01:00Z"),
        ("0 2 * * *", "2026-07-10T12:00Z", "2026-07-11T00:00Z"),
        # Half past two does not exist on the first of these nights, and comes twice on the second.
        ("30 2 * * *", "2026-03-28T12:00Z", "2026-03-29T01:00Z"),
        ("30 2 * * *", "2026-10-25T00:30Z", "2026-10-26T01:30Z"),
        ("@daily", "2026-01-10T12:00Z", "2026-01-10T23:00Z"),
    ],
)
def test_cron_follows_its_time_zone(space, line, last, wanted):
    write_map(space, schedule=line, timezone="Europe/Berlin")
    moment = datetime.fromisoformat(last).timestamp()
    assert space.load().plan.schedule.next_start(moment, moment) == datetime.fromisoformat(wanted).timestamp()


def test_kept_file_is_read_once_for_many_runs_and_again_when_it_changes(space):
    def write_prices(price):
        padding = "".join(f"{n},0,{'x' * 1000}\n" for n in range(100, 2100))
        path = space.write("prices.new", f"sku,price,note\n1,{price},\n{padding}")
        os.utime(path, (time.time() - 3600 + price,) * 2)
        return path.rename(space.folder / "prices.csv").stat().st_size

    def bytes_read():
        return int(Path(f"/proc/{worker}/io").read_text().split()[1])

    def price_now():
        count = len(space.ns("local:out"))
        space.put("local:in", numbered(1))
        return served.wait_for(lambda: space.ns("local:out")[count:], "a priced order")[0]

    size = write_prices(10)
    space.map("""
        inputs:
          orders: {from: "local:in"}
          prices: {from: "file:prices.csv", fields: {sku: integer, price: integer}, index_by: sku}
        outputs:
          priced:
            to: local:out
            for: order in orders
            body:
              n: =prices[order.n].price
    """)
    served = Served(space).wait_ready()
    [worker] = served.workers()
    assert price_now() == 10
    before = bytes_read()
    assert [price_now() for _ in range(4)] == [10] * 4
    assert bytes_read() - before < size
    write_prices(20)
    served.wait_for(lambda: price_now() == 20, "the new price")
    assert served.workers() == [worker]
