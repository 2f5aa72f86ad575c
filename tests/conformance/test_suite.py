import secrets
from contextlib import closing
from dataclasses import replace

import pytest

from syncpoint.adapter import Capabilities, Resource
from syncpoint.conformance import Harness, Suite
from syncpoint.conformance.bench import Bench
from syncpoint.conformance.selection import applies
from syncpoint_adapters.local import LocalOptions
from tests.conformance.broken import CLAIMS, BrokenAdapter

CAUGHT_BY = [
    ("acks on fetch", "rollback_gives_back_in_order_every_time"),
    ("acks on fetch", "killed_consumer_loses_nothing"),
    ("acks on fetch", "one_commit_covers_every_source_and_target"),
    ("reorders on rollback", "rollback_gives_back_in_order_every_time"),
    ("hides redelivery", "rollback_gives_back_in_order_every_time"),
    ("commits on close", "close_gives_back_in_order_every_time"),
    ("commits on close", "rollback_and_close_drop_the_puts"),
    ("commits what it read ahead", "commit_consumes_what_was_fetched_and_no_more"),
    ("ignores room", "fetch_honours_limit_and_room"),
    ("is empty without a wait", "fetch_with_no_wait_is_empty_only_when_the_source_is"),
    ("sleeps through its wait", "waiting_fetch_returns_when_a_message_arrives"),
    ("shares held messages", "two_sessions_never_both_own_a_message"),
    ("ignores narrow", "narrow_consumes_some_and_gives_the_rest_back_in_order"),
    ("ignores selection", "selection_by_correlation_id_takes_only_matches"),
    ("identifies by body", "identities_are_stable_and_distinct"),
    ("identifies by body", "successor_of_a_consumed_message_has_a_new_identity"),
    ("is visible before commit", "puts_are_invisible_until_the_commit"),
    ("trusts routed names", "routed_card_writes_to_each_name"),
    ("drops decimal headers", "headers_keep_their_names_values_and_types"),
    ("turns booleans into integers", "headers_keep_their_names_values_and_types"),
    ("drops a reserved header", "what_a_protocol_cannot_carry_is_never_lost_in_silence"),
    ("changes a shared message", "fetched_message_can_be_forwarded_and_is_not_changed"),
    ("empties null bodies", "bodies_survive_byte_for_byte"),
    ("drops keys", "ids_and_keys_survive"),
    ("drops properties", "every_property_survives"),
    ("writes markers outside the transaction", "markers_commit_only_with_their_puts"),
    ("never drops markers", "markers_are_added_and_dropped_and_outlive_their_session"),
    ("never locks markers", "shared_log_stays_locked_until_commit_rollback_or_close"),
    ("claims to fence", "exclusive_log_never_has_two_writers"),
    ("claims that queues can be missing", "missing_target_is_unavailable_before_any_put"),
    ("claims savepoints", "restore_undoes_the_puts_since_the_latest_savepoint"),
    ("shows the password", "unreachable_server_is_unavailable_and_shows_no_password"),
]


def run(folder, flaw, case, **misstated):
    resource = Resource("local", LocalOptions(url="local://"), folder, folder / "state")
    harness = Harness(
        adapter=BrokenAdapter(flaw),
        resource=resource,
        fresh=lambda: f"q{secrets.token_hex(4)}",
        unreachable=replace(resource, options=LocalOptions.model_construct(url="local://app:hunter2@x")),
        patience=0.1,
    )
    capabilities = replace(harness.adapter.capabilities(resource), **misstated)
    method = getattr(Suite, f"test_{case}")
    assert applies(method, capabilities)
    with closing(Bench(harness, capabilities)) as bench:
        try:
            method(Suite(), bench)
        except (AssertionError, pytest.fail.Exception):
            return "failed"
    return "passed"


@pytest.mark.parametrize(("flaw", "case"), CAUGHT_BY)
def test_flaw_fails_a_case(tmp_path, flaw, case):
    assert run(tmp_path, flaw, case) == "failed"


@pytest.mark.parametrize("case", sorted({case for flaw, case in CAUGHT_BY if flaw not in CLAIMS}))
def test_proxy_without_a_flaw_passes_the_same_case(tmp_path, case):
    assert run(tmp_path, None, case) == "passed"


def test_understating_capabilities_to_avoid_cases_fails(tmp_path):
    assert run(tmp_path, None, "stated_capabilities_are_the_adapters", markers="none") == "failed"


def test_only_capabilities_decide_what_is_collected():
    class Plain(Suite):
        capabilities = Capabilities()

    class Transactional(Plain):
        capabilities = Capabilities(transactional=True)

    assert Plain.test_puts_are_invisible_until_the_commit is None
    assert callable(Transactional.test_puts_are_invisible_until_the_commit)


def test_subclass_cannot_opt_out_of_a_case():
    with pytest.raises(TypeError, match="replaces test_killed_consumer_loses_nothing"):

        class Lossy(Suite):
            capabilities = Capabilities()
            test_killed_consumer_loses_nothing = None
