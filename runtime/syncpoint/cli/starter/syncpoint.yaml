# `local` (durable queues in the state folder) and `file` need no entry.
resources:
  # rabbit: ${RABBIT_URL}
  # kafka: kafka://127.0.0.1:9092
  # amq: stomp://127.0.0.1:61613
  # db: postgresql://app@127.0.0.1/shop
