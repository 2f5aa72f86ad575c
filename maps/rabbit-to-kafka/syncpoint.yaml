resources:
  rabbit:
    url: ${RABBIT_URL:-amqp://guest:guest@127.0.0.1:5672}
    create: true
  kafka:
    url: ${KAFKA_URL:-kafka://127.0.0.1:9092}
    create: true
