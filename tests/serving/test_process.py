from tests.serving.rig import Served
from tests.workspace import numbered

FORWARD = """
inputs:
  orders: {from: "local:in"}
outputs:
  copies: {to: "local:out"}
"""


def test_messages_pass_as_they_arrive_and_sigterm_exits_0(space):
    space.map(FORWARD)
    served = Served(space).wait_ready()
    for n in (1, 2, 3):
        space.put("local:in", numbered(1, n))
        served.wait_ns("local:out", range(1, n + 1))
    served.wait_for(lambda: served.metric("messages_written_total") == 3, "the count")
    served.stop()
    assert served.status()["status"] == "stopped"
