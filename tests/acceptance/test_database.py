"""Maps into PostgreSQL: a row that it refuses, and a time when it is away."""

from tests.workspace import counts


def into_postgres(route):
    copying = route("rabbitmq", ["postgres"], 100, errors="rabbitmq")
    copying.settings["outputs"]["postgres"]["body"] = {"n": "=item.n"}
    copying.save()
    return copying


def test_row_37_of_100_is_rejected_alone_with_the_databases_reason(route, rabbitmq, postgres):
    copying = into_postgres(route)
    postgres.execute(f'ALTER TABLE "{copying.queue("postgres")}" ADD CONSTRAINT never_37 CHECK (n <> 37)')
    assert counts(copying.run(fetch_unit=100), "items") == (100, 99, 0, 1, 0)
    assert copying.read("postgres") == [n for n in range(1, 101) if n != 37]
    [rejected] = copying.space.messages(f"rabbitmq:{copying.error_queue}")
    assert rejected.body == b'{"n": 37}'
    assert 'violates check constraint "never_37"' in rejected.headers["syncpoint-error"]


def test_database_that_is_away_for_a_while_gets_all_100_and_nothing_is_rejected(route, rabbitmq, postgres):
    copying = into_postgres(route)
    worker = copying.start().run_to("after commit of postgres", 3)
    postgres.kill()
    try:
        worker.run_to("after commit of rabbitmq").release()
        assert not worker.has_news(within=1)
    finally:
        postgres.start()
    report = worker.finish()
    assert (report.status, counts(report, "items")) == ("ok", (100, 100, 0, 0, 0))
    assert (copying.read("postgres"), copying.read_errors()) == (list(range(1, 101)), [])
