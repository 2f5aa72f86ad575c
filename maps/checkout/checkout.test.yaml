tests:
  holds stock for each order, and sets aside one that the service refuses:
    given:
      orders: orders.jsonl
    replies:
      held:
        messages:
          - {when: {sku: TEA-100}, body: {warehouse: north}}
          - {when: {sku: POT-06}, body: {warehouse: south}}
          - {when: {sku: CUP-12}, error: CUP-12 is not stocked}
    expect:
      outputs:
        held:                      # the requests that committed
          - {sku: TEA-100, qty: 2}
          - {sku: POT-06, qty: 1}
        done:
          - {order: 1, warehouse: north}
          - {order: 3, warehouse: south}
      rejected:
        orders: [CUP-12 is not stocked]
