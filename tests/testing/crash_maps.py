"""Maps that a repeat can harm, and running `crash-test` on them."""

import re

from tests.testing.rig import one

ORDERS = "[{id: 1, n: 5}, {id: 2, n: 7}]"
KEYED = "sql: {db: 'CREATE TABLE orders (id integer PRIMARY KEY, n integer)'}"
READINGS = {
    "index_by": (", index_by: id", "r.id not in seen"),
    "lookup_by": (", lookup_by: id", "r.id not in seen"),
    "plain": ("", "r.id not in [s.id for s in seen]"),
}


def prepare(space, text, given=f"{{src: {ORDERS}}}", more=""):
    space.project({"db": "postgresql://${NO_HOST}/shop", "rabbit": "amqp://${NO_HOST}"})
    space.map(text)
    space.write("map.test.yaml", one(given, "{}", more))


def unseen(reading, table="seen"):
    """Sends on the rows that are not in a table, and notes them there."""
    setting, test = READINGS[reading]
    cards = [
        f"noted: {{to: 'db:{table}', upsert: id, for: r in src, where: '{test}', body: {{id: =r.id}}}}",
        f"out: {{to: 'local:out', for: r in src, where: '{test}'}}",
    ]
    inputs = f"src: {{from: 'file:in.jsonl'}}, seen: {{from: 'db:{table}'{setting}}}"
    return f"inputs: {{{inputs}}}\noutputs: {{{', '.join(cards)}}}"


TABLE_AND_QUEUE = """
    inputs:
      src: {from: 'other:in', error_queue: 'other:errors'}
    outputs:
      rows: {to: 'db:orders', for: r in src}
      out: {to: 'local:out', for: r in src}
"""


def total(target):
    return f"""
        inputs: {{src: {{from: 'other:in'}}}}
        outputs:
          out:
            to: {target}
            body: {{sum: =sum(r.n for r in src), at: =now()}}
    """


def trials(output):
    """The cells of each trial's line, by its step."""
    lines = [re.split(r"\s{2,}", line.strip()) for line in output.split("\n")]
    return {first: rest for first, *rest in lines if re.match("before|during|after", first)}
