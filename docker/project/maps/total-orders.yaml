map: total-orders
description: Add up each order from RabbitMQ, and publish it to Kafka.

inputs:
  orders:
    from: rabbit:orders
    card_mode: burst
    fetch_unit: 500
    adapter_scope: burst
    error_queue: rabbit:orders.errors

outputs:
  totalled:
    to: kafka:orders.totalled
    for: order in orders
    key: =order.id
    set:
      total: =order.qty * order.price
