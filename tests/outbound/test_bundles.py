"""How entries are gathered into runs, and where they can go."""

from tests.outbound.shop import FILE
from tests.workspace import counts, warnings


def test_all_waiting_entries_make_one_run_and_one_file(shop):
    shop.install(FILE)
    shop.add(*range(100))
    shop.add(100, partner="south")
    [report] = shop.process()
    assert counts(report, "changes") == (101, 101, 0, 0, 0)
    assert shop.files() == [("north", [("insert", id, f"c{id}") for id in range(101)])]


def test_three_partners_give_three_files(shop):
    shop.install(FILE, bundle_by="partner")
    for id, partner in enumerate(["west", "north", "west", "south"]):
        shop.add(id, partner=partner)
    assert [report.work for report in shop.process()] == [
        f"the changes for {partner}" for partner in ("west", "north", "south")
    ]
    assert shop.files() == [
        ("north", [("insert", 1, "c1")]),
        ("south", [("insert", 3, "c3")]),
        ("west", [("insert", 0, "c0"), ("insert", 2, "c2")]),
    ]


def test_without_bundles_each_entry_is_a_run(shop):
    shop.install(FILE, bundle=False)
    shop.add(1, 2, 3)
    assert [report.work for report in shop.process()] == ["entry 1", "entry 2", "entry 3"]
    assert shop.files() == [("north", [("insert", id, f"c{id}")]) for id in (1, 2, 3)]


def test_one_company_is_processed_and_the_others_wait(shop):
    shop.install(company="company_id")
    shop.add(1, 3)
    shop.add(2, company_id=2)
    shop.delete(2)
    assert shop.send(inputs__changes__outbound__only_company=2) == [("insert", 2, "c2"), ("delete", 2, "c2")]
    assert shop.entries("key", "company", status="new") == [("1", "1"), ("3", "1")]
    assert shop.send() == [("insert", 1, "c1"), ("insert", 3, "c3")]


def test_bursts_of_one_bundle_extend_one_file(shop):
    shop.install(FILE, card={"card_mode": "burst", "fetch_unit": 2, "adapter_scope": "burst"})
    shop.add(*range(5))
    assert [report.bursts for report in shop.process()] == [3]
    assert shop.files() == [("north", [("insert", id, f"c{id}") for id in range(5)])]


def test_bundle_over_the_held_limit_goes_out_in_several_runs(shop):
    shop.install(FILE, top={"limits": {"held_messages": 3}})
    shop.add(*range(5))
    assert [warnings(report) for report in shop.process()] == [["left-on-queue"], []]
    assert [len(changes) for _, changes in shop.files()] == [3, 2]


def test_filtered_entries_are_processed(shop):
    shop.install(output={"where": "c.key != 2"})
    shop.add(1, 2)
    assert shop.send() == [("insert", 1, "c1")]
    assert shop.entries("status") == [("processed",)] * 2


def test_changes_go_to_a_queue_and_to_a_table_of_the_same_database(shop):
    shop.execute("CREATE TABLE audit (event text, id integer, name text)")
    shop.install("local:changes", name="to-queue")
    shop.install("db:audit", name="to-table")
    shop.add(1)
    shop.send("to-queue"), shop.send("to-table")
    assert shop.space.values("local:changes") == [{"event": "insert", "id": 1, "name": "c1"}]
    assert shop.db.rows("SELECT * FROM audit") == [("insert", 1, "c1")]


def test_party_cannot_steer_the_file_out_of_its_folder(lite_shop):
    lite_shop.install(FILE, bundle_by="partner")
    lite_shop.add(1, partner="../escaped")
    lite_shop.add(2)
    lite_shop.process()
    assert lite_shop.entries("status") == [("error",), ("processed",)]
    assert list(lite_shop.space.folder.glob("escaped*")) == []


def test_dry_run_leaves_the_entries_waiting(shop):
    shop.install(bundle_by="partner")
    shop.add(1)
    report = shop.space.load("export.yaml").run(dry_run=True)
    assert (report.error, report.inputs["changes"].read, shop.taken()) == (None, 1, [])
    assert shop.send() == [("insert", 1, "c1")]


def test_processing_ends_although_changes_keep_coming(shop):
    shop.install(bundle=False)
    shop.add(1, 2)
    shop.service.answer = lambda seen: shop.add(10 + len(shop.service.requests)) or 200
    assert [id for _, id, _ in shop.send()] == [1, 2]
    assert len(shop.entries("id", status="new")) == 2
