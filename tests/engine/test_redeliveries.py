"""A message that comes again after its map has changed keeps the fate that it first met."""

import pytest

from syncpoint.engine.control import Observer
from tests.workspace import counts, numbered

SOURCES = ["local:in", "file:in.jsonl"]


class Died(BaseException):
    pass


class DiesBeforeItsInputCommits(Observer):
    def __init__(self, source):
        self.last_step = f"before commit of {source}"

    def step(self, name):
        if name == self.last_step:
            raise Died


def interrupted(space, source, rule):
    space.put("local:in", numbered(3))
    space.write("in.jsonl", '{"n": 1}\n{"n": 2}\n{"n": 3}\n')
    space.map(f"""
        map: copy
        inputs:
          items: {{from: "{source}", card_mode: burst, adapter_scope: burst, fetch_unit: 5, error_queue: "other:errors"}}
        outputs:
          copy: {{to: "other:out", for: item in items}}
    """)
    with pytest.raises(Died):
        space.load(outputs__copy__where=rule).run(observer=DiesBeforeItsInputCommits(source))


@pytest.mark.parametrize("source", SOURCES)
def test_message_in_the_error_queue_does_not_reach_the_output_once_the_map_is_mended(space, source):
    interrupted(space, source, "item.n != 2 or reject('no')")
    assert counts(space.run(), "items") == (3, 2, 0, 1, 0)
    assert (space.ns("other:out"), space.ns("other:errors")) == ([1, 3], [2])


@pytest.mark.parametrize("source", SOURCES)
def test_message_in_the_output_that_is_rejected_on_its_return_says_so(space, source):
    interrupted(space, source, "item.n > 0")
    space.run(outputs__copy__where="item.n != 2 or reject('no')")
    [rejected] = space.messages("other:errors")
    assert (space.ns("other:out"), rejected.headers["syncpoint-partial"]) == ([1, 2, 3], "copy")
