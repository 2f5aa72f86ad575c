# syncpoint put local:orders orders.jsonl
# syncpoint run price-orders.yaml
# syncpoint peek local:sales.daily
# syncpoint errors list local:orders.errors
map: price-orders
description: Price each paid order from the price list, and total each day's sales.

inputs:
  orders:
    from: local:orders
    listen: 0                      # take what is there, and do not wait for more
    error_queue: local:orders.errors
  prices:
    from: file:prices.csv
    fields:
      sku: text
      name: text
      price: decimal
    index_by: sku

outputs:
  priced:
    to: local:orders.priced
    for: order in orders
    where: order.status == "paid"  # the others are consumed, and counted as filtered
    let:
      lines:
        for: line in order.lines
        body:
          item: =prices[line.sku].name
          qty: =line.qty if line.qty > 0 else reject(f"order {order.id} asks for {line.qty} of {line.sku}")
          amount: =line.qty * prices[line.sku].price
    key: =order.id
    body:
      id: =order.id
      day: =date(astimezone(order.placed, "Europe/Berlin"))
      lines: =lines
      currency: EUR
      total: =sum(line.amount for line in lines)

  # One transaction covers both outputs and the input, so a total never counts an order twice.
  daily:
    to: local:sales.daily
    for: day, sold in group_by(priced, "day")
    body:
      day: =day
      orders: =len(sold)
      total: =sum(order.total for order in sold)
