tests:
  holds what is stocked, and refuses the rest:
    given:
      requests:
        - {sku: TEA-100, qty: 2}
        - {sku: CUP-12, qty: 6}
    expect:
      outputs:
        holds:
          - {sku: TEA-100, qty: 2, warehouse: north}
        answer:
          - {warehouse: north}
      rejected:
        requests: [CUP-12 is not stocked]
