"""`define` and `include`."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

import syncpoint
from benchmarks.blocks import IN_PLACE, WITH_BLOCKS
from syncpoint.engine.service.verdicts import for_strangers
from syncpoint.rules import program
from syncpoint.settings.finding import map_files
from tests.serving.rig import Served

ADDRESSES = """
define:
  postal:
    takes: [party]
    let:
      country: =upper(party.country)
    body:
      city: =party.city
      country: =country
"""
BONN = {"city": "Bonn", "country": "de"}


def text(body, top="", card="", inputs=""):
    """The body's rule stands on line 6, from column 13."""
    return (
        f"inputs: {{orders: {{from: 'local:in', error_queue: 'local:errors'}}{inputs}}}\n"
        f"outputs:\n  out:\n    to: local:out\n    for: order in orders\n    body: {json.dumps(body)}\n"
        f"    {card}\n{top}\n"
    )


def define(**blocks):
    return "define: " + json.dumps(
        {name: {"takes": takes, "body": body} for name, (takes, body) in blocks.items()}
    )


def built(space, orders, *arguments, **named):
    space.map(text(*arguments, **named))
    space.put("local:in", orders)
    assert space.run().error is None
    return space.values("local:out")


def reasons(space):
    return [message.headers["syncpoint-error"] for message in space.messages("local:errors")]


def test_blocks_call_blocks_through_includes_of_includes(space):
    space.write("lib/addresses.yaml", ADDRESSES)
    space.write(
        "lib/more/labels.yaml",
        "include: ../addresses.yaml\n" + define(label=(["a", "b"], ["=postal(a)", "=postal(party=b).city"])),
    )
    top = "include: [lib/more/labels.yaml, lib/addresses.yaml]"
    order = {"to": BONN, "by": {"city": "Lund", "country": "se"}}
    assert built(space, [order], "=label(b=order.by, a=order.to)", top) == [
        [{"city": "Bonn", "country": "DE"}, "Lund"]
    ]


def test_project_includes_for_every_map(space):
    space.write("lib/addresses.yaml", ADDRESSES)
    space.project(include=["lib/addresses.yaml"])
    space.map(text("=postal(order).country"), "deep/map.yaml")
    space.write(
        "deep/map.test.yaml",
        f"tests: {{t: {{given: {{orders: [{BONN}]}}, expect: {{filtered: {{orders: 0}}}}}}}}",
    )
    assert space.cli("test").stdout.endswith("1 passed\n")


def test_names_in_a_block_are_its_own(space):
    top = 'define: {f: {takes: x, let: {y: =x + 1, order: =y * 2}, body: "=[order + x for x in [y]]"}}'
    body = {"f": "=f(y)", "y": "=y", "n": "=order.n", "g": "=f(f(0)[0])"}
    assert built(space, [{"n": 1}], body, top, "let: {y: 10}") == [{"f": [33], "y": 10, "n": 1, "g": [12]}]


def test_literal_argument_and_param_may_be_tested_before_they_are_used(space):
    top = define(shout=(["t"], "=upper(t) if t else '-'"), bad=(["p"], "=matches(p, 'a')"))
    body = [
        "=shout(null)",
        "=shout('a')",
        "=upper(params.none) if params.none else 0",
        "=order.n or bad('(')",
    ]
    assert built(space, [{"n": 1}, {"n": 0}], body, top + "\nparams: {none: null}") == [["-", "A", 0, 1]]
    assert 'The block "bad" is called at' in reasons(space)[0]


def test_path_that_an_author_passes_is_followed_and_one_from_data_is_not(space):
    top = define(at=(["o", "path"], "=get(o, path)")) + "\nparams: {p: a.b}"
    body = ["=at(order, 'a.b')", "=at(order, params.p)", "=has(order, params.p)", "=at(order, order.p)"]
    assert built(space, [{"a": {"b": 1}, "p": "a.b"}], body, top) == [[1, 1, True, None]]


def test_block_runs_only_where_its_call_does(space):
    top = define(need=(["o"], "=o.extra"), big=(["o"], "=o.n > 1"))
    card = "let: {extra: =need(order)}\n    where: big(order)"
    assert built(space, [{"n": 1}, {"n": 2, "extra": 5}], {"v": "=extra"}, top, card) == [{"v": 5}]
    assert reasons(space) == []


def test_block_compiles_to_the_code_of_its_rules_in_place(space, monkeypatch):
    sizes, define_function = [], program.Program.define

    def noting(self, *arguments, **named):
        sizes.append(len(self.lines))
        return define_function(self, *arguments, **named)

    monkeypatch.setattr(program.Program, "define", noting)
    plans = [syncpoint.load_map(space.map(each)).plan for each in (IN_PLACE, WITH_BLOCKS)]
    in_place, with_blocks = ((p.streamed, p.shapes, p.encoded_early, p.parsed) for p in plans)
    assert in_place == with_blocks and all(in_place)
    assert sizes[0] == sizes[1]


def test_rejection_names_the_block_and_each_caller(space):
    space.write("lib/addresses.yaml", ADDRESSES)
    top = "include: lib/addresses.yaml\ndefine:\n  label:\n    takes: o\n    body: =postal(o.to)"
    assert len(built(space, [{"to": {"city": "Lund"}}, {"to": BONN}], "=label(order)", top)) == 1
    [reason] = reasons(space)
    assert reason.startswith('lib/addresses.yaml:5:17: party has no field "country"')
    assert reason.endswith(
        'The block "postal" is called at map.yaml:12:12. The block "label" is called at map.yaml:6:13.'
    )
    told = for_strangers(reason, space.load().plan)
    assert told.startswith("party has no field") and "yaml" not in told and "block" not in told


def test_fault_in_an_argument_is_the_callers(space):
    built(space, [{"n": 1}], "=f(order.x)", define(f=(["a"], "=a")))
    [reason] = reasons(space)
    assert reason.startswith("map.yaml:6:13: order has no field") and "block" not in reason


def test_check_places_a_fault_once_with_its_caller(space):
    space.write("lib/a.yaml", ADDRESSES.replace("=party.city", "=order.city"))
    [problem] = space.problems(text(["=postal(order)", "=postal(order)"], "include: lib/a.yaml"))
    assert problem.startswith('lib/a.yaml:7:14: unknown name "order".')
    assert problem.endswith('The block "postal" is called at map.yaml:6:14.')


@pytest.mark.parametrize(
    ("body", "top", "wanted"),
    [
        (
            "=f()",
            define(f=(["a"], 1)),
            "6:13: wrong arguments for f(a): missing a required argument: 'a'. It is",
        ),
        ("=f(1, 2)", define(f=(["a"], 1)), "6:13: wrong arguments for f(a): too many"),
        ("=postl(1)", define(postal=(["a"], 1)), 'Did you mean "postal"?'),
        ("=f", define(f=([], 1)), "it can only be called"),
        ("=f()", define(f=([], "=g()"), g=([], "=f()")), "calls itself: f -> g -> f"),
        (1, define(f=([], "=g()"), g=([], "=f()")), "calls itself: f -> g -> f"),
        (1, define(f=([], "=1 +")), "this rule ends too soon"),
        (1, define(upper=([], 1)), '8:10: "upper" is built in'),
        (1, define(meta=([], 1)), '"meta" is built in'),
        (1, define(orders=([], 1)), '"orders" is the card at map.yaml:1:10 too'),
        (
            "=order(1)",
            define(order=(["a"], 1)),
            '"order" is a variable here, and also the block at map.yaml:8:10',
        ),
        (1, define(own=([], 1)) + "\nfunctions: own.py", '"own" is a function in own.py too'),
        (1, define(**{"a-b": ([], 1)}), '"a-b" cannot name a block'),
        ("=f(1, 2)", define(f=(["a", "a"], 1)), 'takes "a" twice'),
        ("=f(1)", define(f=(["from"], 1)), '"from" cannot name an argument'),
        (1, "define: {f: {takes: a, let: {a: 1}, body: 1}}", '"a" is in "takes" too'),
        (1, "define: {f: {takes: a}}", 'block "f" needs "body"'),
        (1, "define: {f: {takes: a, body: a.city}}", 'looks like a rule without its "="'),
        (
            1,
            "include: lib/adresses.yaml",
            "8:10: lib/adresses.yaml cannot be included: No such file or directory. Did",
        ),
        (1, "include: {a: b}", '"include" takes a list of files'),
        (1, "include: lib", "lib cannot be included: Is a directory"),
        (1, "include: map.yaml", "map.yaml is a map"),
        (
            1,
            "include: lib/a.yaml",
            "lib/b.yaml:1:10: the files include each other: lib/a.yaml -> lib/b.yaml -> lib/a",
        ),
        (
            1,
            "include: lib/addresses.yaml\n" + define(postal=([], 1)),
            "already defined at lib/addresses.yaml:2:3",
        ),
    ],
)
def test_mistake_is_placed(space, body, top, wanted):
    space.write("lib/addresses.yaml", ADDRESSES)
    space.write("lib/a.yaml", "include: b.yaml")
    space.write("lib/b.yaml", "include: a.yaml")
    space.write("own.py", "def own(): return 1")
    [problem] = space.problems(text(body, top))
    assert wanted in problem


@pytest.mark.parametrize(
    ("count", "rule", "wanted"),
    [(19, "=[NEXT(a), NEXT(a), NEXT(a)]", "grows too large"), (30, "=NEXT(a)", "at most 20 deep")],
)
def test_expansion_is_limited(space, count, rule, wanted):
    blocks = {f"b{n}": (["a"], rule.replace("NEXT", f"b{n + 1}")) for n in range(count)}
    [problem] = space.problems(text("=b0(1)", define(**blocks, **{f"b{count}": (["a"], "=a")})))
    assert wanted in problem


def test_text_that_doubles_in_each_block_is_not_built_by_check(space):
    blocks = {f"b{n}": (["a"], f"=b{n + 1}(f'{'{a}' * 10}')") for n in range(15)}
    space.map(text("=b0('x')", define(**blocks, b15=(["a"], "=a"))))
    assert space.load().name == "map"


@pytest.mark.parametrize("call", ["=price(order.sku)", "=price_in(prices, order.sku)"])
def test_lookups_in_a_block_are_fetched_ahead(space, call):
    with closing(sqlite3.connect(space.folder / "shop.db")) as db, db:
        db.executescript(
            "create table prices (sku text primary key, cents int); insert into prices values ('A', 5)"
        )
    space.project({"db": "sqlite:///shop.db"})
    top = define(
        price=(["sku"], "=price_in(prices, sku)"),
        price_in=(["table", "sku"], "=table[upper(sku)].cents if upper(sku) in table else 0"),
    )
    orders, inputs = [{"sku": "a"}, {"sku": "b"}], ", prices: {from: 'db:prices', lookup_by: sku}"
    assert built(space, orders, {"c": call}, top, inputs=inputs) == [{"c": 5}, {"c": 0}]
    guess = space.load().plan.outputs["out"].rules.lookups["prices"]
    assert guess({"orders": orders, "prices": None}, None) == ["A", "B"]


def test_deletion_needs_only_the_key_of_a_body_that_is_a_block(space):
    with closing(sqlite3.connect(space.folder / "shop.db")) as db:
        db.executescript("create table t (id int primary key, city text); insert into t values (1, 'Lund')")
        space.project({"db": "sqlite:///shop.db"})
        top = define(outer=(["o"], "=row(o=o)"), row=(["o"], {"id": "=o.id", "city": "=o.city"}))
        card = "upsert: id\n    delete_when: has(order, 'gone')"
        space.map(text("=outer(order)", top, card).replace("local:out", "db:t"))
        space.put("local:in", [{"id": 1, "gone": True}, {"id": 2, "city": "Bonn"}, {"id": 3}])
        space.run()
        assert db.execute("select * from t").fetchall() == [(2, "Bonn")]
    [reason] = reasons(space)
    assert 'o has no field "city"' in reason and reason.endswith('"outer" is called at map.yaml:6:13.')


def test_numbers_from_a_block_have_no_gaps_and_their_counter_is_known(space):
    top = define(stamp=(["name", "o"], ["=next_number(name)", "=o.n"]))
    assert built(space, [{"n": 7}, {}, {"n": 8}], "=stamp('trace', order)", top) == [[1, 7], [2, 8]]
    assert space.load().plan.outputs["out"].rules.counters == {"trace"}


def test_meta_works_on_an_argument_and_on_a_card_that_is_one(space):
    top = define(key=(["o"], "=meta(o).key"), keys_of=(["card"], "=[key(o) for o in card]"))
    space.map(text(["=key(order)", "=keys_of(orders)"], top))
    space.put("local:in", [1], key="a")
    space.put("local:in", [1], key="b")
    space.run()
    assert space.values("local:out") == [["a", ["a", "b"]], ["b", ["a", "b"]]]


def test_rejections_can_be_an_argument(space):
    card = "\n  report: {to: 'local:report', body: '=whys(rejected(orders))'}"
    top = define(whys=(["all_of"], "=[len(all_of), [r.card for r in all_of]]"))
    space.map(text("=order.n", top, card))
    direct = space.map(
        text("=order.n", "", card.replace("whys(rejected(orders))", "len(rejected(orders))")), "b.yaml"
    )
    wanted = syncpoint.load_map(direct).plan.outputs["report"]
    assert space.load().plan.outputs["report"].cards == wanted.cards != {}


def test_xml_elements_keep_the_order_of_the_block(space):
    top = define(party=(["p"], {"z": "=p.city", "@id": 1, "a": "=p.country"}))
    space.map(text({"to": "=party(order)", "end": 1}, top, "format: xml\n    root: order"))
    space.put("local:in", [BONN])
    space.run()
    assert b'<to id="1"><z>Bonn</z><a>de</a></to><end>1</end>' in space.messages("local:out")[0].body


def test_blocks_and_params_work_in_the_rules_of_inputs(space):
    space.write("in.csv", "n\n1\n2\n")
    top = define(total=(["rows"], "=sum(int(r.n) for r in rows)"), dump=(["rows"], "=to_json(rows)"))
    whole = top + "\nparams: {sum: 3}\ninputs: {rows: {from: 'file:in.csv', verify: 'RULE'}}\n"
    whole += "outputs: {out: {to: 'local:out'}}"
    space.map(whole.replace("RULE", "total(rows) == params.sum"))
    assert "total(rows)" in space.run(params__sum=4).error
    assert space.run().error is None
    assert "to_json() cannot be used" in space.problems(whole.replace("RULE", "len(dump(rows)) > 2"))[0]


def test_decimal_stays_exact_through_blocks(space):
    top = define(add=(["a", "b"], "=a + b"))
    assert built(space, [{}], {"v": "=add(0.1, 0.20)"}, top) == [{"v": Decimal("0.30")}]


def test_shared_files_are_no_maps_even_when_broken(space):
    space.map(text(1))
    space.write("addresses.yaml", ADDRESSES)
    space.write("broken.yaml", "define:\n  a: {")
    space.write("syncpoint.prod.yaml", "params: {")
    space.write("half.yaml", "define: {}\noutputs: {")
    assert sorted(map_files(space.folder).values()) == ["half", "map"]
    with pytest.raises(syncpoint.MapError, match="Name a map that includes it"):
        space.load("addresses.yaml")


def test_crash_test_allows_for_what_varies_inside_a_block(space):
    space.write(
        "lib/ids.yaml",
        define(fresh=([], "=uuid4()"), stamp=([], "=fresh()"), serial=([], "=next_number('c')")),
    )
    space.map(text({"n": "=order.n + params.more + serial()", "id": "=stamp()"}, "include: lib/ids.yaml"))
    space.write("syncpoint.prod.yaml", "params: {more: 1}")
    space.write("map.test.yaml", "tests: {t: {given: {orders: [{n: 1}]}, expect: {filtered: {orders: 0}}}}")
    assert "after commit" in space.cli("crash-test", "map", "--env", "prod").stdout


def test_serve_follows_includes_and_secrets_in_its_environment(space, monkeypatch):
    library = space.write("shared.yaml", define(version=([], 1)))
    secret = space.write("secret", "first-secret\n")
    space.write("syncpoint.prod.yaml", "params: {s: '${file:secret}'}")
    space.map(text(["=version()", "=params.s"], "include: shared.yaml"))
    served = Served(space, ".", "--env", "prod")
    monkeypatch.setenv("SYNCPOINT_ENV", "prod")

    def answer():
        count = len(space.values("local:out"))
        space.put("local:in", [{}])
        return served.wait_for(lambda: space.values("local:out")[count:], "an output")[0]

    def sends(value):
        # The run that was waiting when the files changed may still take a message.
        served.wait_for(lambda: answer() == value, str(value))

    sends([1, "first-secret"])
    library.write_text(define(version=([], "=nothing")))
    served.wait_said("The last good version")
    sends([1, "first-secret"])
    library.write_text(define(version=([], 2)))
    served.wait_said("The map has changed")
    sends([2, "first-secret"])
    secret.write_text("second-secret")
    served.wait_for(lambda: len(served.said("The map has changed")) == 2, "the new secret")
    sends([2, "second-secret"])
    served.stop()
    assert "not served" not in served.output()
    assert not (space.folder / ".syncpoint").exists()
