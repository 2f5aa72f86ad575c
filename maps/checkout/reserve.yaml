map: reserve
description: A service that holds stock. A hold appears only if its caller commits.
inputs:
  requests:
    from: local:reserve
    caller_mode: server
  stock:
    from: file:stock.csv
    index_by: sku
outputs:
  holds:
    to: local:holds
    for: request in requests
    where: request.sku in stock or reject(f"{request.sku} is not stocked")
    body:
      sku: =request.sku
      qty: =request.qty
      warehouse: =stock[request.sku].warehouse
  answer:
    reply: true
    for: hold in holds
    body:
      warehouse: =hold.warehouse
