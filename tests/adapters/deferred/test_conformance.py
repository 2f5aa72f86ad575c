"""The conformance cases that apply to a source which is filled by `submit`, and consumed by `conclude`."""

import secrets
from contextlib import closing

import pytest

from syncpoint.conformance import Harness
from syncpoint.conformance.bench import Bench, commit, numbers, records
from syncpoint.conformance.messages import MessageCases
from syncpoint.conformance.reading import ReadingCases
from syncpoint.conformance.resources import ResourceCases
from syncpoint.settings.project import Project


class SubmittingBench(Bench):
    def send(self, name, messages):
        path = self.resource.folder / "batch.jsonl"
        path.write_bytes(b"".join(message.body + b"\n" for message in messages))
        self.adapter.queue(self.resource).submit(name, path, again=True)

    def input(self, name, **settings):
        session, source = super().input(name, resume=not settings.get("keep"), **settings)
        source.claim(0)
        return session, source


@pytest.fixture
def bench(tmp_path):
    project = Project(tmp_path)
    deferred = project.connector("deferred", tmp_path)
    harness = Harness(
        adapter=deferred.adapter, resource=deferred.resource, fresh=lambda: secrets.token_hex(4)
    )
    with closing(project.database), closing(SubmittingBench(harness, deferred.capabilities)) as bench:
        yield bench


@pytest.mark.parametrize(
    "case",
    [
        ResourceCases().test_every_option_is_described,
        ResourceCases().test_idle_session_settles_and_closes_twice,
        ResourceCases().test_impossible_name_fails_review_or_raises_an_adapter_error,
        ReadingCases().test_fetch_honours_limit_and_room,
        ReadingCases().test_fetch_with_no_wait_is_empty_only_when_the_source_is,
        ReadingCases().test_one_transaction_holds_more_than_any_read_ahead,
        ReadingCases().test_rollback_gives_back_in_order_every_time,
        ReadingCases().test_close_gives_back_in_order_every_time,
        ReadingCases().test_commit_consumes_what_was_fetched_and_no_more,
        ReadingCases().test_quantity_is_fetched_over_several_commits,
        ReadingCases().test_keep_leaves_every_message,
        ReadingCases().test_identities_are_stable_and_distinct,
        MessageCases().test_records_keep_awkward_and_long_text,
    ],
    ids=lambda case: case.__name__.removeprefix("test_"),
)
def test_case(bench, case):
    case(bench)


def test_two_sessions_never_hold_the_same_file_and_its_successor_has_new_identities(bench):
    name = bench.filled(records([1]))
    bench.send(name, records([1]))
    identities = []
    for session, source in [bench.input(name), bench.input(name)]:
        messages = bench.take_all(source, 1)
        identities += source.identify(messages)
        commit(session)
        assert (numbers(messages), source.conclude(None)) == ([1], "finished")
    assert len(set(identities)) == 2
    assert bench.input(name)[1].claim(0) is None
