from tests.serving.brokers import check_deleted_source, check_restart


def test_restart_under_load_fails_readiness_and_heals_unaided(space, kafka):
    check_restart(space, kafka, **kafka.options)


def test_deleted_topic_is_reported_not_taken_for_empty(space, kafka):
    check_deleted_source(space, kafka, **kafka.options)
