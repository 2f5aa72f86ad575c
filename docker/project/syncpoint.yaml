state: ${STATE_URL}
resources:
  rabbit:
    url: ${RABBIT_URL}
    create: true
  kafka:
    url: ${KAFKA_URL}
    create: true
  amq:
    url: ${ACTIVEMQ_URL}
    server: activemq
