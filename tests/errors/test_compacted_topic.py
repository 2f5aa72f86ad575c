"""A compacted error topic takes no record without a key."""

import uuid

from confluent_kafka.admin import NewTopic

from tests.errors.rig import add_price, broker_queue, look, orders, pricing, redrive


def test_reject_with_no_key_gets_one_of_its_own_until_its_redrive(request, space, kafka, monkeypatch):
    monkeypatch.setattr("syncpoint.admin.routes._LONGEST_SETTLING", 0)
    broker_queue(request, space, "kafka")
    name = f"compacted-{uuid.uuid4().hex}"
    kafka.admin.create_topics([NewTopic(name, 1, config={"cleanup.policy": "compact"})])[name].result(60)
    space.put("local:in", orders(1, 1) + orders(3, sku="tea"))
    space.put("local:in", orders(4), key="k")
    assert space.run(pricing(space, "shop", "local:in", errors=f"mq:{name}")).error is None
    assert (space.ns("local:shop.out"), len({m.key for m in look(space, f"mq:{name}")} - {None})) == ([3], 3)
    add_price(space)
    assert redrive(space, f"mq:{name}").count == 3
    back = space.messages("local:in")
    assert [(m.key, "syncpoint-keyless" in m.headers) for m in back] == [(None, False)] * 2 + [("k", False)]
