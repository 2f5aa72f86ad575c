inputs:
  orders:
    from: local:orders
    listen: 0
outputs:
  held:
    call: local:reserve
    for: order in orders
  done:
    to: other:done
    for: hold in held
