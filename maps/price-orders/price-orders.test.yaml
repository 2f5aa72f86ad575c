given:
  prices:
    - {sku: TEA, name: Sencha, price: 4.90}
    - {sku: POT, name: Teapot, price: 19.99}

tests:
  prices each line, and totals each day in Berlin:
    given:
      orders:
        - {id: A-1, placed: "2026-03-02T10:00:00Z", status: paid, lines: [{sku: TEA, qty: 2}, {sku: POT, qty: 1}]}
        - {id: A-2, placed: "2026-03-02T23:30:00Z", status: paid, lines: [{sku: POT, qty: 5}]}
        - {id: A-3, placed: "2026-03-03T08:00:00Z", status: paid, lines: [{sku: TEA, qty: 1}]}
    expect:
      outputs:
        priced:
          partial: true
          messages:
            - key: A-1
              body:
                day: 2026-03-02
                lines:
                  - {item: Sencha, qty: 2, amount: 9.80}
                  - {item: Teapot, qty: 1, amount: 19.99}
                total: 29.79
            - body: {id: A-2, day: 2026-03-03, total: 99.95}
            - body: {id: A-3, day: 2026-03-03, total: 4.90}
        daily:
          - {day: 2026-03-02, orders: 1, total: 29.79}
          - {day: 2026-03-03, orders: 2, total: 104.85}

  leaves unpaid and rejected orders out of the total:
    given:
      orders:
        - {id: A-1, placed: "2026-03-02T10:00:00Z", status: paid, lines: [{sku: TEA, qty: 1}]}
        - {id: A-2, placed: "2026-03-02T10:00:00Z", status: cancelled, lines: [{sku: TEA, qty: 1}]}
        - {id: A-3, placed: "2026-03-02T10:00:00Z", status: paid, lines: [{sku: TEA, qty: 0}]}
        - '{"id": "A-4", '
    expect:
      outputs:
        daily:
          - {day: 2026-03-02, orders: 1, total: 4.90}
      filtered:
        orders: 1
      rejected:
        orders: [order A-3 asks for 0 of TEA, JSON]
