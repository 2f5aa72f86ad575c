from tests.serving.brokers import check_restart


def test_activemq_restart_under_load_fails_readiness_and_heals_unaided(space, activemq):
    check_restart(space, activemq)


def test_artemis_restart_under_load_fails_readiness_and_heals_unaided(space, artemis):
    check_restart(space, artemis)
