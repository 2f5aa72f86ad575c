# This project needs no broker: `local` queues live in the state folder.
resources:
  # amq: stomp://127.0.0.1:61613
