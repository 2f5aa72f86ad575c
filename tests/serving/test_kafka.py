from syncpoint.admin.access import backlog_of
from tests.serving.brokers import bodies, check_deleted_source, check_restart, queues
from tests.serving.maps import write_map


def test_restart_under_load_fails_readiness_and_heals_unaided(space, kafka):
    # Kafka's client reconnects in silence, so it is the deadline that tells of an outage.
    check_restart(space, kafka, deadline="4s", **kafka.options)


def test_deleted_topic_is_reported_not_taken_for_empty(space, kafka):
    check_deleted_source(space, kafka, **kafka.options)


def test_backlog_of_a_map_that_is_not_running_starts_at_its_committed_offset(space, kafka):
    [source] = queues(space, kafka, 1, kafka.options)
    write_map(space, map=source, card={"from": f"mq:{source}", "quantity": 2})
    kafka.publish(source, bodies(range(5)))
    assert space.run().inputs["orders"].committed == 2
    assert backlog_of(space.load().plan) == (3, None)
