map: checkout
description: Reserves stock for each order. The order and its hold commit together, or neither does.
inputs:
  orders:
    from: local:orders
    transaction_timeout: 10s
    error_queue: local:orders.errors
outputs:
  held:
    call: local:reserve
    for: order in orders
    body:
      sku: =order.sku
      qty: =order.qty
  done:
    to: local:done
    for: hold in held
    body:
      order: =meta(hold).source.id
      warehouse: =hold.warehouse
