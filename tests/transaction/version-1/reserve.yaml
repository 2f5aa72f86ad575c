inputs:
  requests:
    from: local:reserve
    caller_mode: server
outputs:
  holds:
    to: local:holds
    for: request in requests
    body:
      n: =request.n
      ticket: =uuid4()
  answer:
    reply: true
    for: hold in holds
