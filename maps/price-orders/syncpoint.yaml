# This project needs no broker: `local` queues live in the state folder.
# To run it on RabbitMQ, add a resource and write rabbit: for local: in the map.
resources:
  # rabbit: amqp://guest:guest@127.0.0.1:5672
