from tests.serving.brokers import check_deleted_source, check_restart


def test_restart_under_load_fails_readiness_and_heals_unaided(space, kafka):
    # Kafka's client reconnects in silence, so it is the deadline that tells of an outage.
    check_restart(space, kafka, deadline="4s", **kafka.options)


def test_deleted_topic_is_reported_not_taken_for_empty(space, kafka):
    check_deleted_source(space, kafka, **kafka.options)
