"""Every kind of input and output, with no server and no variable set."""

import pytest

from tests.testing.rig import complaint, contents, one, passes, refusal

COPY = "outputs: {out: {to: 'local:out', for: r in src, body: =r}}"


def reading(space, card, outputs=COPY):
    space.map(f"map: m\ninputs:\n  src: {card}\n{outputs}")


def test_queue_messages_carry_their_parts_and_routed_outputs_are_found(space):
    space.project(
        {
            "rabbit": "${NO_RABBIT}",
            "kafka": {"url": "kafka://${NO_HOST}", "sasl": {"username": "u", "password": "${NO_PW}"}},
        },
        state="${NO_STATE}",
    )
    space.map("""
        inputs:
          src: {from: 'rabbit:in', listen: forever, retries: 2, retry_delay: 1h, error_queue: 'rabbit:errors'}
        outputs:
          out:
            to: =f"kafka:orders.{meta(r).headers.region}"
            for: r in src
    """)
    given = """{src: {messages: [
        {body: {n: 1}, key: k, id: m-1, headers: {region: us, raw: "${AS_IS}"}, properties: {correlation_id: c}},
        {body: {n: 2}, headers: {region: eu}}, {body: {n: 3}, headers: {region: not a topic}}]}}"""
    rejected = "rejected: {src: [is not a Kafka topic name]}"
    us = "{messages: [{key: k, id: m-1, headers: {raw: '${AS_IS}'}, properties: {correlation_id: c}}]}"
    passes(
        space,
        one(given, f"{{{rejected}, outputs: {{'kafka:orders.us': {us}, 'kafka:orders.eu': [{{n: 2}}]}}}}"),
    )
    passes(space, one(given, f"{{{rejected}, outputs: {{out: [{{n: 2}}, {{n: 1}}]}}}}"))
    said = complaint(space, one(given, f"{{{rejected}, outputs: {{'kafka:orders.us': 1}}}}"))
    assert '"out" also wrote to kafka:orders.eu' in said


def test_exchanges_and_topics_are_read_back_like_queues(space):
    space.project({"rabbit": "amqp://${NO_HOST}", "amq": "stomp://${NO_HOST}"})
    outputs = "outputs: {a: {to: 'rabbit:exchange/events/new'}, b: {to: 'amq:topic/copies'}}"
    reading(space, "{from: 'amq:topic/news', quantity: 1}", outputs)
    passes(space, one("{src: [1, 2]}", "{outputs: {a: [1], b: [1]}, left: {src: [2]}}"))


def test_unset_resource_of_a_stated_kind_is_checked_as_that_kind(space):
    space.project({"broker": "${NO_URL}"})
    space.map(
        "map: m\ndelivery: exactly_once\ninputs: {src: {from: 'local:in'}}\noutputs: {out: {to: 'broker:out'}}"
    )
    passes(space, "resources: {broker: kafka}\n" + one("{src: [1]}", "{outputs: {out: [1]}}"))
    assert "cannot be exactly once" in refusal(space, "resources: {broker: amqp}\n" + one("{}", "{}"))


def test_project_files_queues_and_state_stay_as_they_are(space):
    space.project({"db": "sqlite:///shop.db", "far": f"file://{space.folder}/far"})
    space.put("local:in", [{"n": 99}])
    space.write("maps/in.jsonl", '{"n": 7}\n')
    space.write("up.jsonl", "precious\n")
    space.write(
        "maps/m.yaml",
        f"""
        inputs:
          src: {{from: 'local:in'}}
          eaten: {{from: 'file:in.jsonl', on_success: delete}}
        outputs:
          up: {{to: 'file:../up.jsonl', on_success: replace, for: r in src}}
          absolute: {{to: 'file:{space.folder}/absolute.jsonl', for: r in eaten}}
          far: {{to: 'far:x.jsonl', for: r in src}}
          rows: {{to: 'db:rows', for: r in src}}
        """,
    )
    expect = "{outputs: {up: [{n: 1}], absolute: [{n: 7}], far: [{n: 1}], rows: [{n: 1}]}}"
    space.write("map.test.yaml", text := "map: maps/m.yaml\n" + one("{src: [{n: 1}]}", expect))
    before = contents(space.folder)
    passes(space, text)
    assert contents(space.folder) == before


def test_trigger_that_is_not_met_leaves_its_messages_and_same_names_stay_apart(space):
    space.project({"broker": "${NO_URL}"})
    reading(space, "{from: 'broker:out', trigger: 2}")
    passes(space, one("{src: [1]}", "{outputs: {out: []}, left: {src: [1]}}"))
    passes(space, one("{src: [1, 2]}", "{outputs: {out: [1, 2]}}"))


def test_path_above_the_root_is_refused(space):
    reading(
        space, "{from: 'local:in'}", f"outputs: {{out: {{to: 'file:{'../' * 40}{space.folder}/x.jsonl'}}}}"
    )
    assert "leads above the root folder" in complaint(space, one("{src: [1]}", "{}"), "invalid")
    assert not (space.folder / "x.jsonl").exists()


@pytest.mark.parametrize(
    ("card", "given"),
    [
        ("{from: 'file:a.csv', fields: {n: integer}}", "[{n: 1, t: '=x'}, {n: 2, t: b}]"),
        ("{from: 'file:a.csv', fields: {n: integer}}", '{text: "n;t\\n1;=x\\n2;b"}'),
        ("{from: 'file:a.csv', fields: {n: integer}, encoding: utf-16}", "['n,t', '1,=x', '2,b']"),
        (
            "{from: 'file:a.fwf', layout: [{name: n, width: 2, type: integer}, {name: t, width: 2}]}",
            "[{n: 1, t: '=x'}, {n: 2, t: b}]",
        ),
        (
            "{from: 'file:a.xml', element: r, fields: {n: integer}}",
            "{text: '<a><r><n>1</n><t>=x</t></r><r><n>2</n><t>b</t></r></a>'}",
        ),
        (
            "{from: 'file:in/*.csv', fields: {n: integer}}",
            "{files: {z.csv: [{n: 1, t: '=x'}], a.csv: \"n,t\\n2,b\"}}",
        ),
        (
            "{from: 'file:in/*', order_by: sequence}",
            "{files: {f2.jsonl: [{n: 2, t: b}], f1.jsonl: [{n: 1, t: '=x'}]}}",
        ),
        (
            "{from: 'file:in/*.jsonl', order_by: manifest, manifest: list.txt}",
            "[{n: 1, t: '=x'}, {n: 2, t: b}]",
        ),
        ("{from: 'deferred:payments'}", "{files: {z.jsonl: [{n: 1, t: '=x'}], a.jsonl: [{n: 2, t: b}]}}"),
        ("{from: 'deferred:payments', fields: {n: integer}}", "rows.csv"),
        ("{from: 'local:in', fields: {n: integer}}", "rows.csv"),
        ("{from: 'db:shop.items'}", "[{n: 1, t: '=x'}, {n: 2, t: b}]"),
        ("{from: 'db:items', on_success: delete}", "[{n: 2, t: b}, {n: 1, t: '=x'}]"),
        (
            "{from: 'db:big', query: 'SELECT n::int, t FROM only_postgres()'}",
            "[{n: 1, t: '=x'}, {n: 2, t: b}]",
        ),
    ],
)
def test_every_kind_of_input_can_be_given_its_records(space, card, given):
    space.project({"db": "postgresql://${NO_HOST}/shop"})
    space.write("rows.csv", "n,t\n1,=x\n2,b\n")
    reading(space, card)
    passes(space, one(f"{{src: {given}}}", "{outputs: {out: [{n: 1, t: '=x'}, {n: 2, t: b}]}}"))


@pytest.mark.parametrize("address", ["file:in/*.jsonl", "deferred:payments"])
def test_file_that_fails_verification_is_set_aside_and_the_next_waits(space, address):
    reading(space, f"{{from: '{address}', verify: 'len(src) == 2'}}")
    given = "{src: {files: {a.jsonl: [1, 2], b.jsonl: [3], c.jsonl: [4, 5]}}}"
    rejected = "{messages: [{body: b.jsonl, reason: len(src) == 2}]}"
    expect = f"{{error: len(src), outputs: {{out: [1, 2]}}, rejected: {{src: {rejected}}}, left: {{src: [c.jsonl]}}}}"
    passes(space, one(given, expect))


def test_file_that_is_neither_given_nor_there_is_named(space):
    reading(space, "{from: 'file:a.csv'}")
    assert '"src" is not given, and there is no file a.csv' in complaint(space, one("{}", "{}"), "invalid")


def test_file_outputs_are_compared_as_records_or_as_text(space):
    outputs = """outputs:
      table: {to: 'file:out.csv'}
      array: {to: 'file:out.json'}
      each:
        to: =f"file:out/{r.t}.jsonl"
        for: r in src"""
    reading(space, "{from: 'local:in'}", outputs)
    given, rows = "{src: [{n: 1.50, t: a}, {n: 2, t: b}]}", "[{n: 1.50, t: a}, {n: 2, t: b}]"
    passes(space, one(given, f"{{outputs: {{table: {rows}, array: {rows}, each: {rows}}}}}"))
    passes(
        space,
        one(
            given,
            """{outputs: {table: {text: "n,t\\n1.50,a\\n2,b"}, 'file:out/a.jsonl': 1, 'file:out/b*': 1}}""",
        ),
    )
    assert "- 1.5,a\n+ 1.50,a" in complaint(
        space, one(given, '{outputs: {table: {text: "n,t\\n1.5,a\\n2,b"}}}')
    )


def test_lookup_and_upsert_need_no_schema(space):
    space.project({"db": "${NO_DATABASE}"})
    space.map("""
        inputs:
          src: {from: 'local:in'}
          rates: {from: 'db:rates', lookup_by: code}
        outputs:
          out:
            to: db:totals
            upsert: id
            for: r in src
            body:
              id: =r.id
              third: =r.n * rates[r.code].rate / 3
              open: =rates[r.code].open
    """)
    given = (
        "{src: [{id: 1, n: 9, code: a}, {id: 1, n: 2, code: a}], rates: [{code: a, rate: 0.5, open: true}]}"
    )
    passes(space, one(given, f"{{outputs: {{out: [{{id: 1, third: 0.{'3' * 34}, open: true}}]}}}}"))


def test_own_sql_runs_the_real_query_and_the_real_constraints(space):
    space.project({"db": "${NO_DATABASE}"})
    card = "{from: 'db:big', query: 'SELECT n FROM a WHERE n > 1', error_queue: 'local:errors'}"
    reading(space, card, "outputs: {out: {to: 'db:b'}}")
    sql = "CREATE TABLE a (n integer); INSERT INTO a VALUES (1), (2), (3); CREATE TABLE b (n integer CHECK (n < 3))"
    passes(space, one("{}", "{outputs: {out: [{n: 2}]}, rejected: {src: [CHECK]}}", f"sql: {{db: '{sql}'}}"))
    for bad, said in (("CREATE TABEL a", "syntax error"), (f'ATTACH "{space.folder}/x.db" AS x', "attached")):
        assert said in complaint(space, one("{}", "{}", f"sql: {{db: '{bad}'}}"), "invalid")


def test_outbound_gets_inserts_or_the_changes_made_to_its_rows(space):
    space.project({"db": "${NO_DATABASE}"})
    outputs = """outputs:
      out:
        to: local:out
        for: c in src
        body: =f"{c.event} {c.row.name or reject('it has no name')}\""""
    reading(space, "{from: 'db:people', outbound: {key: id, bundle: false}}", outputs)
    rows = "[{id: 1, name: a}, {id: 2, name: b}]"
    passes(space, one(f"{{src: {rows}}}", "{outputs: {out: [insert a, insert b]}}"))
    changes = "UPDATE people SET name = 'c' WHERE id = 2; DELETE FROM people WHERE id = 1"
    passes(
        space,
        one(f'{{src: {{bodies: {rows}, changes: "{changes}"}}}}', "{outputs: {out: [update c, delete a]}}"),
    )
    expect = "{error: no name, rejected: {src: [no name]}, left: {src: [{event: insert, key: 2}]}}"
    passes(space, one("{src: [{id: 1, name: ''}, {id: 2, name: b}]}", expect))


def test_http_requests_are_recorded_and_can_be_refused(space):
    space.project({"api": {"url": "${NO_API}", "token": "${NO_TOKEN}"}})
    space.map("""
        inputs:
          src: {from: 'local:in', error_queue: 'local:errors'}
        outputs:
          out:
            to: api:items
            for: r in src
            method: put
            path: =r.id
            query: {v: 2}
    """)
    replies = "replies: {out: {messages: [{path: /items/b, error: 409 Conflict}]}}"
    sent = "{messages: [{method: PUT, path: /items/a%2F1, query: {v: 2}, body: {id: a/1}}, {path: /items/c}]}"
    expect = f"{{outputs: {{out: {sent}}}, rejected: {{src: [409 Conflict]}}}}"
    passes(space, one("{src: [{id: a/1}, {id: b}, {id: c}]}", expect, replies))


@pytest.mark.parametrize("url", ["https://${NO_HOST}", "local://other", "amqp://${NO_HOST}", "${NO_URL}"])
def test_calls_get_canned_replies_at_any_address(space, url):
    space.project({"far": url})
    space.map("""
        inputs:
          src: {from: 'local:in', error_queue: 'local:errors'}
        outputs:
          asked: {call: 'far:stock'}
          out:
            to: local:out
            for: reply in asked
            body: =f"{meta(reply).source.n} {reply.word}"
    """)
    given = "{src: [{n: 1}, {n: 2}, {n: 3}]}"
    replies = "replies: {asked: {messages: [{body: {word: a}}, {when: {n: 2}, error: sold out}, {body: {word: b}}]}}"
    expect = "{outputs: {asked: [{n: 1}, {n: 3}], out: [1 a, 3 b]}, rejected: {src: [sold out]}}"
    passes(space, one(given, expect, replies))
    said = complaint(space, one(given, "{}", "replies: {asked: [{word: a}]}"))
    assert 'the test has no reply for the request {"n":2} to stock' in said


def test_service_map_answers_its_given_requests(space):
    space.project({"rabbit": "amqp://${NO_HOST}"})
    space.map("""
        inputs:
          asks: {from: 'rabbit:stock', caller_mode: server}
        outputs:
          kept: {to: 'local:kept', for: a in asks}
          answer:
            reply: true
            for: a in asks
            body: =a.n * 2 if a.n else reject("nothing asked")
    """)
    answers = "{messages: [{body: 2, properties: {correlation_id: asks-1}}, {body: 6}]}"
    expect = (
        f"{{outputs: {{answer: {answers}, kept: [{{n: 1}}, {{n: 3}}]}}, rejected: {{asks: [nothing asked]}}}}"
    )
    passes(space, one("{asks: [{n: 1}, {n: 0}, {n: 3}]}", expect))
