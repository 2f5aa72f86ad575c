resources:
  amq:
    url: ${ACTIVEMQ_URL:-stomp://127.0.0.1:61613}
    server: activemq
  db: ${DATABASE_URL:-postgresql://127.0.0.1/shop}
